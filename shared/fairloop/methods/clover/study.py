"""Train a recommender, and hold it against the baselines on users that it never saw."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from fairloop.checks import fields_of
from fairloop.docstrings import shows_settings
from fairloop.errors import InputError
from fairloop.methods.clover.evaluation import evaluate, rules_of_thumb
from fairloop.methods.clover.questions import Trial, try_strategies
from fairloop.methods.clover.ratings import read_ratings
from fairloop.methods.clover.recommender import Description, Recommender
from fairloop.methods.clover.scores import Scores, Summary, summarise
from fairloop.methods.clover.settings import QUESTIONS, STRATEGIES, Settings, baseline_settings, load_settings
from fairloop.methods.clover.tasks import Problem, split_users
from fairloop.methods.clover.training import Fitted, fit
from fairloop.progress import Progress, silent
from fairloop.pytorch import torch

if TYPE_CHECKING:
    from fairloop.report.page import Report

BASELINES = ("melu", "melu_without_attribute", "melu_improved")
_FEW_USERS = 10


class TrialResults(TypedDict):
    questions: int
    chosen: str
    probabilities: dict[str, float]  # this and `test` are by strategy
    test: dict[str, Summary]


class Results(TypedDict):
    settings: Mapping[str, object]
    users: dict[str, int]  # how many are for `training`, `validation` and `test`
    epoch: int  # the one that is kept
    validation: list[dict[str, float]]
    test: dict[str, Summary]  # by model
    questions: list[TrialResults]
    notes: list[str]


@dataclass(frozen=True)
class Study:
    """What `train` returns.

    Attributes:
        model: The recommender.
        results: Its figures and the baselines' on the test users, with 95% intervals.
        scores: Each test user's figures, by model.
        trials: The comparisons of the ways to choose questions.
    """

    model: Recommender
    results: Results
    scores: dict[str, Scores]
    trials: list[Trial]

    def report(self) -> "Report":
        """Make an HTML page of the results, with charts."""
        from fairloop.methods.clover.report import study_report

        return study_report(self.results)


@shows_settings(fields_of(Settings))
def train(
    ratings: Any,
    users: Any,
    items: Any,
    *,
    variant: str = "clover",
    baselines: bool = True,
    questions: Sequence[int] = QUESTIONS,
    progress: Progress = silent,
    **given: Any,
) -> Study:
    """Train a recommender, and score it on users that it never saw.

    Args:
        ratings: A table (a path, or one in memory) with `user_id`, `item_id` and `rating`.
        users: A table with `user_id`, the sensitive column and any others.
        items: A table with `item_id` and any others.
        variant: The key of `VARIANTS` whose settings to start from.
        baselines: Whether to train MeLU on the same split too.
        questions: The numbers of questions at which the ways to choose them are compared. The model keeps the
            way that EXP3 favours at the largest.
        progress: Called with the stage, the steps done and the steps in all.
        {settings}

    Returns:
        The model and its results.

    Example:
        >>> users = [{"user_id": user, "sex": "FM"[user % 2]} for user in range(40)]
        >>> items = [{"item_id": item} for item in "abcdef"]
        >>> ratings = [user | item | {"rating": 1 + at % 5} for user in users for at, item in enumerate(items)]
        >>> quick = {"query_size": 2, "epochs": 1, "baselines": False, "questions": ()}
        >>> study = train(ratings, users, items, sensitive="sex", **quick)
        >>> list(study.results["test"])
        ['clover', 'median', 'constant']
        >>> study.report().save("clover.html").name
        'clover.html'
    """
    settings = load_settings(given, variant)
    if not all(isinstance(count, int) and 1 <= count <= settings.most_support for count in questions):
        raise InputError(f"`questions` must be whole numbers from 1 to `most_support`, {settings.most_support}.")
    data = read_ratings(ratings, users, items, settings)
    split = split_users(data, settings)
    problem = Problem(data, split, settings)
    fitted = fit(problem, progress, variant)
    scores = {variant: evaluate(problem, fitted.network)}
    for name in [name for name in BASELINES if baselines and name != variant]:
        other = Problem(data, split, baseline_settings(settings, name))
        scores[name] = evaluate(other, fit(other, progress, name).network)
    scores |= rules_of_thumb(problem)
    trials = try_strategies(problem, fitted.network, sorted(set(questions)), progress)
    fields, strategy = (problem.user_fields, problem.item_fields), trials[-1].chosen if trials else "popular"
    about = Description(settings, data.users.column_names, *fields, data.item_ids, data.scale.tolist(), strategy)
    network = deepcopy(fitted.network).cpu()  # one user at a time is quickest there
    model = Recommender(network, torch.tensor(problem.reputations), about)
    return Study(model, _results(problem, fitted, scores, trials), scores, trials)


def _results(problem: Problem, fitted: Fitted, scores: dict[str, Scores], trials: list[Trial]) -> Results:
    return {
        "settings": asdict(problem.settings),
        "users": {part: len(users) for part, users in vars(problem.split).items()},
        "epoch": fitted.epoch,
        "validation": fitted.history,
        "test": {name: summarise([each]) for name, each in scores.items()},
        "questions": [
            {
                "questions": trial.questions,
                "chosen": trial.chosen,
                "probabilities": trial.probabilities,
                "test": {name: summarise([trial.scores[name]]) for name in STRATEGIES},
            }
            for trial in trials
        ],
        "notes": _notes(problem),
    }


def _notes(problem: Problem) -> list[str]:
    ratings, settings = problem.ratings, problem.settings
    notes = [f"Column {name!r} is left out: {why}." for name, why in problem.left_out.items()]
    if few := int((ratings.counts <= settings.query_size).sum()):
        notes.append(f"Users left out for having {settings.query_size} ratings or fewer: {few:,}.")
    if ratings.repeats:
        notes.append(f"Ratings replaced by the same user's later rating of the item: {ratings.repeats:,}.")
    sizes = np.bincount(ratings.groups.codes[problem.split.test], minlength=len(ratings.groups.names))
    notes += [
        f"Group {name!r} has {size} of the test users: too few to trust GF, the attacker's AUC or their intervals."
        for name, size in zip(ratings.groups.names, sizes.tolist(), strict=True)
        if size < _FEW_USERS
    ]
    if not settings.reads_attribute:
        notes.append(f"The model never reads {settings.sensitive!r}, so its CF is 0 by construction.")
    return notes
