"""Which items to ask a new user to rate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairloop.errors import InputError, unknown
from fairloop.methods.clover.evaluation import Support, evaluate, serve
from fairloop.methods.clover.network import Network
from fairloop.methods.clover.scores import Scores, group_gap
from fairloop.methods.clover.settings import STRATEGIES
from fairloop.methods.clover.tasks import Problem, Rated, Tasks
from fairloop.progress import Progress
from fairloop.pytorch import Tensor, torch
from fairloop.strategies.bandits import Bandit

_ROUNDS, _EXPLORATION = 200, 0.2
_MAE_LIMIT = 0.02  # how much worse than random questions a rewarded strategy may be
_FULL_REWARD = 0.05  # the fall in GF that earns a reward of 1


@torch.no_grad()
def question_scores(
    strategy: str, network: Network, profiles: Tensor, known: Rated, candidates: Rated, random: np.random.Generator
) -> Tensor:
    """How much each candidate is worth asking about. The candidates' ratings are not read."""
    if strategy not in STRATEGIES:
        raise InputError(unknown("strategy", strategy, STRATEGIES))
    if strategy == "random":
        return torch.tensor(random.random(candidates.mask.shape), dtype=torch.float32, device=profiles.device)
    if strategy == "popular":
        return candidates.reputation[..., 1]
    output = network.predict(network.adapt(profiles, known), profiles, candidates)
    probabilities = output.logits.softmax(-1)
    if strategy == "entropy":
        return -torch.xlogy(probabilities, probabilities).sum(-1)
    # For the answer r, the last layer's gradient is the outer product of [hidden, 1] and p - onehot(r).
    misses = (probabilities.square().sum(-1, keepdim=True) - 2 * probabilities + 1).clamp(min=0).sqrt()
    return (probabilities * misses).sum(-1) * (output.hidden.square().sum(-1) + 1).sqrt()


class Interviews:
    """Replays questions one at a time. Only items in a user's support can be asked, as only they have an answer."""

    def __init__(self, network: Network, seed: int) -> None:
        self._network, self._random = network, np.random.default_rng([seed, 2])
        self._asked: dict[tuple[str, bytes], list[Tensor]] = {}

    def support(self, strategy: str, questions: int) -> Support:
        def answers(tasks: Tasks) -> Rated:
            support = tasks.support
            masks = self._asked.setdefault((strategy, tasks.users.tobytes()), [torch.zeros_like(support.mask)])
            while len(masks) <= min(questions, support.mask.shape[1]):
                asked = masks[-1]
                values = question_scores(
                    strategy, self._network, tasks.profiles, support.only(asked), support, self._random
                )
                best = values.masked_fill(support.mask == asked, -torch.inf).argmax(1, keepdim=True)
                masks.append(asked.scatter(1, best, 1.0) * support.mask)
            return support.only(masks[min(questions, len(masks) - 1)])

        return answers


def choose_strategy(validation: dict[str, Scores], random: np.random.Generator) -> dict[str, float]:
    """EXP3's probabilities. Each round resamples the validation users, and rewards a GF under random questions'."""
    bandit = Bandit.fresh(list(range(len(STRATEGIES))), normalisation=False, exploration=_EXPLORATION)
    baseline = validation["random"]
    for _ in range(_ROUNDS):
        arm, probability = bandit.draw(random.random())
        tried, weights = validation[STRATEGIES[arm]], random.dirichlet(np.ones(len(baseline.users)), size=1)
        gain = np.nan_to_num(group_gap(baseline, weights) - group_gap(tried, weights))[0]
        accurate = weights[0] @ (tried.values["mae"] - baseline.values["mae"]) <= _MAE_LIMIT
        bandit = bandit.credited(arm, probability, float(gain) / _FULL_REWARD * accurate, 1)
    return dict(zip(STRATEGIES, bandit.probabilities, strict=True))


@dataclass(frozen=True)
class Trial:
    questions: int
    scores: dict[str, Scores]  # of the test users, by strategy
    probabilities: dict[str, float]

    @property
    def chosen(self) -> str:
        return max(self.probabilities, key=self.probabilities.__getitem__)


def try_strategies(problem: Problem, network: Network, counts: Sequence[int], progress: Progress) -> list[Trial]:
    interviews = Interviews(network, problem.settings.seed)
    trials: list[Trial] = []
    for count in counts:
        validation, test = {}, {}
        for strategy in STRATEGIES:
            support = interviews.support(strategy, count)
            validation[strategy] = serve(problem, network, problem.split.validation, support)[0]
            test[strategy] = evaluate(problem, network, support)
            progress("questions", len(trials) * len(STRATEGIES) + len(test), len(counts) * len(STRATEGIES))
        trials.append(
            Trial(count, test, choose_strategy(validation, np.random.default_rng([problem.settings.seed, 3])))
        )
    return trials
