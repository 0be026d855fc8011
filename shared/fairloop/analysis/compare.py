"""Try every way to mitigate bias on a labeled table, and score each on rows that none of them saw."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NotRequired, TypedDict

import numpy as np
import pyarrow as pa

from fairloop.analysis.proxies import find_proxies
from fairloop.analysis.settings import COMPARE_FIELDS, COMPARED
from fairloop.analysis.trade_off import GapAndAccuracy, pareto_front
from fairloop.arrays import Array, Json, many_rows, one_thread
from fairloop.campaign.plan import NO_LABEL, Plan, make_plan
from fairloop.campaign.rows import groups_of
from fairloop.campaign.settings import load_settings
from fairloop.checks import checked
from fairloop.docstrings import shows_settings
from fairloop.errors import InputError, field_errors, listing
from fairloop.evidence.samples import Sample
from fairloop.fairness.counts import count
from fairloop.fairness.figures import accuracy_figures, gap_figures
from fairloop.fairness.goal import MIN_STEERING_ROWS, gives_one_answer
from fairloop.fairness.groups import Family, Groups, check_comparable
from fairloop.features.encoder import Encoder, ParsedColumns
from fairloop.formats import FORMAT
from fairloop.rules import METHODS, MITIGATIONS, Mitigation
from fairloop.rules.group_model import read_group_model
from fairloop.rules.problem import Problem, fit_scorer, labeled_problem, stratified_share
from fairloop.rules.rules import Predictor
from fairloop.seeds import Stream
from fairloop.tables.cells import Categories
from fairloop.tables.names import unused_name
from fairloop.tables.read import read_table

TEST_SHARE = 0.3
MAX_ROWS, MIN_ROWS = 200_000, 30
TITLES = {
    "none": "No mitigation",
    "drop_sensitive": "Drop the sensitive columns",
    "drop_proxies": "Drop them and their proxies",
    "reweighing": "Reweighing",
    "penalty": "Fairness penalty",
    "reductions": "Reductions",
    "adversarial": "Adversarial debiasing",
    "thresholds": "Thresholds",
}


class MethodResult(GapAndAccuracy):
    """One method on the held-out rows. `best` means that no other beats it on both gap and accuracy."""

    name: str
    title: str
    dropped: list[str]
    skipped: str | None  # why; it then has no figures
    seconds: float | None
    within_goal: bool
    best: bool
    one_answer: bool
    ratio: NotRequired[float | None]  # the lowest rate over the highest
    partial_gap: NotRequired[float | None]
    undefined: NotRequired[list[str]]


class SplitSizes(TypedDict):
    training: int
    test: int
    unlabeled: int


class ComparisonResult(TypedDict):
    format: int
    settings: Json
    rows: SplitSizes
    methods: list[MethodResult]
    recommended: str | None
    notes: list[str]


@dataclass(frozen=True)
class _Split:
    """The labeled rows, with a plan whose encoder reads the sensitive columns too."""

    plan: Plan
    table: pa.Table
    groups: Groups
    labels: Array
    group_aware: bool
    parsed: ParsedColumns  # of the table's rows

    @cached_property
    def is_test(self) -> Array:
        return stratified_share(self.groups.codes, self.labels, TEST_SHARE, self.plan.settings.seed)

    @cached_property
    def families(self) -> list[Family]:
        return self.groups.families(intersect=self.plan.settings.intersect)

    @cached_property
    def proxies(self) -> list[str]:
        settings = self.plan.settings
        features = self.plan.encoder.without([*settings.sensitive, *self.plan.copies]).columns
        training = self.table.filter(~self.is_test)
        entries, _ = find_proxies(
            training, settings.sensitive, features, settings.categorical, settings.seed, text=settings.text
        )
        return list(dict.fromkeys(item["name"] for entry in entries for item in entry["features"] if item["is_proxy"]))

    def dropped_by(self, method: str) -> list[str]:
        if method == "none" or (method in METHODS and self.group_aware):
            return []
        return [*self.plan.settings.sensitive, *self.plan.copies, *(self.proxies if method == "drop_proxies" else [])]

    def samples(self, encoder: Encoder, *parts: Array) -> list[Sample]:
        """The rows that each part marks."""
        matrix = encoder.transform(self.table, self.parsed)
        return [
            Sample(many_rows(matrix, np.flatnonzero(part)), self.groups.codes[part], self.labels[part])
            for part in parts
        ]

    def problem(self, encoder: Encoder, training: Sample) -> Problem:
        settings, groups = self.plan.settings, len(self.groups.names)
        return labeled_problem(
            training,
            self.groups,
            goal=settings.goal,
            learner=self.plan.learner,
            seed=settings.seed,
            group_model=read_group_model(encoder, settings.sensitive, self.groups.keys, groups),
        )

    def refusal(self, method: str, encoder: Encoder) -> str | None:
        settings = self.plan.settings
        if not encoder.features:
            return "No feature would be left."
        groups = sum(len(family.names) for family in self.families)
        return _mitigation(method).refusal(settings.goal, self.plan.learner, groups)


def _mitigation(method: str) -> Mitigation:
    """A baseline only drops columns."""
    return MITIGATIONS.get(method, MITIGATIONS["none"])


@shows_settings(COMPARE_FIELDS)
def compare(table: Any, on_method: Callable[[str], None] | None = None, /, **given: Any) -> ComparisonResult:
    """Fit each way to mitigate bias on 70% of a table's labeled rows, and score it on the rest.

    Args:
        table: A path, a DataFrame or records, with a label of two values.
        on_method: Called with each method's name when it is done.
        {settings}

    Returns:
        Each method's gap, accuracy and time in `methods`, with 95% intervals. `recommended` names the most accurate
        one within the goal, or is None.

    Example:
        >>> from fairloop.tables.read import ADULT
        >>> columns = {"label": "income", "positive": ">50K", "sensitive": "sex"}
        >>> result = fairloop.compare(ADULT, **columns, methods=["none", "thresholds"])
        >>> [(method["name"], method["within_goal"]) for method in result["methods"]]
        [('none', False), ('thresholds', True)]
    """
    table = read_table(table)
    split, methods, notes = _prepare(table, given, MAX_ROWS)
    results = []
    for method in methods:
        results.append(_evaluate(split, method))
        if on_method:
            on_method(method)
    recommended = _mark_best(results)
    public = split.plan.settings.public() | {"group_aware": split.group_aware, "methods": methods}
    return {
        "format": FORMAT,
        "settings": {name: public[name] for name in COMPARE_FIELDS},
        "rows": {
            "training": int((~split.is_test).sum()),
            "test": int(split.is_test.sum()),
            "unlabeled": int((split.plan.labels_of(table) == NO_LABEL).sum()),
        },
        "methods": results,
        "recommended": recommended,
        "notes": notes + _notes(split, results, recommended),
    }


def row_weights(table: Any, /, **given: Any) -> pa.Table:
    """The table's labeled rows, each with the weight that `reweighing` gives it when fitted on them all."""
    table = read_table(table)
    split, _, _ = _prepare(table, given, table.num_rows)
    encoder = split.plan.encoder.without(split.dropped_by("reweighing"))
    if why := split.refusal("reweighing", encoder):
        raise InputError(why)
    with one_thread():
        rule = MITIGATIONS["reweighing"].fit(
            split.problem(encoder, *split.samples(encoder, np.ones(len(split.labels), bool)))
        )
    assert rule.cell_weights is not None
    name = unused_name("weight", table.column_names, "fair")
    return split.table.append_column(name, pa.array(rule.cell_weights[split.groups.codes, split.labels]))


def _prepare(table: pa.Table, given: dict[str, object], max_rows: int) -> tuple[_Split, list[str], list[str]]:
    own_learner = {"learner": given["learner"]} if hasattr(given.get("learner"), "fit") else {}
    settings = checked({name: value for name, value in given.items() if name not in own_learner}, COMPARE_FIELDS)
    wanted, group_aware = settings.pop("methods", None), settings.pop("group_aware", False)
    plan, parsed = make_plan(
        load_settings({"learner": "logistic"} | settings | own_learner | {"budget": 1, "group_aware": True}), table, []
    )
    labels, notes = plan.labels_of(table), []
    rows = np.flatnonzero(labels != NO_LABEL)
    if len(rows) > max_rows:
        notes.append(f"A random {max_rows:,} of the {len(rows):,} labeled rows were used.")
        rows = np.sort(Stream.COMPARISON_SAMPLE.generator(plan.settings.seed).choice(rows, max_rows, replace=False))
    with field_errors("label"):
        if len(plan.classes) > 2:
            raise InputError(f"A mitigation needs a label with two values, not {listing(plan.choices)}.")
        if len(rows) < MIN_ROWS or np.bincount(labels[rows], minlength=2).min() < 5:
            raise InputError(f"A comparison needs {MIN_ROWS} labeled rows or more, with at least 5 of each class.")
    if len(rows) < table.num_rows:
        table = table.take(rows)
        parsed = {
            name: replace(cells, codes=cells.codes[rows]) if isinstance(cells, Categories) else cells[rows]
            for name, cells in parsed.items()
        }
    groups = groups_of(plan, table)
    check_comparable(groups)
    methods = [method for method in COMPARED if wanted is None or method in wanted]
    return _Split(plan, table, groups, labels[rows], group_aware, parsed), methods, notes


def _evaluate(split: _Split, method: str) -> MethodResult:
    settings, dropped = split.plan.settings, split.dropped_by(method)
    encoder = split.plan.encoder.without(dropped)
    result = MethodResult(
        name=method, title=TITLES[method], dropped=dropped, skipped=split.refusal(method, encoder), seconds=None,
        gap=None, interval=None, accuracy=None, accuracy_interval=None, within_goal=False, best=False, one_answer=False,
    )  # fmt: skip
    if result["skipped"]:
        return result
    training, test = split.samples(encoder, ~split.is_test, split.is_test)
    mitigation = _mitigation(method)
    mitigation.preload()
    started = time.perf_counter()
    with one_thread():
        if mitigation.enforces_goal or settings.goal.moves_threshold:
            problem = split.problem(encoder, training)
            model = Predictor(problem.scorer, mitigation.fit(problem))
        else:
            model = Predictor(fit_scorer(split.plan.learner, training))
    seconds, decisions = time.perf_counter() - started, model.predict(test.matrix) == 1
    counts = count(test.groups, test.labels == 1, decisions, len(split.groups.names))
    tables = [_merged(family, counts) for family in split.families]
    fairness = max((gap_figures(*table, settings.metric) for table in tables), key=lambda one: one["partial_gap"] or 0)
    ratios = [ratio for _, merged in tables if (ratio := settings.goal.ratio(merged)) is not None]
    ratio, goal = min(ratios, default=None), settings.goal
    one_answer = not goal.moves_threshold and gives_one_answer(float(decisions.mean()), float(test.labels.mean()))
    is_within = (
        fairness["gap"] is not None and fairness["gap"] <= goal.max_gap and (ratio or 0) >= (goal.min_ratio or 0)
    )
    return {
        **result,
        **accuracy_figures(int((decisions == test.labels).sum()), len(decisions)),
        "gap": fairness["gap"],
        "interval": fairness["interval"],
        "partial_gap": fairness["partial_gap"],
        "undefined": fairness["undefined"],
        "seconds": seconds,
        "ratio": ratio,
        "within_goal": is_within and not one_answer,
        "one_answer": one_answer,
    }


def _merged(family: Family, counts: Array) -> tuple[list[str], Array]:
    """The names and the table of counts of those of the family's groups that have test rows."""
    merged = np.tensordot(np.arange(len(family.names))[:, None] == family.codes, counts, 1)
    present = np.flatnonzero(merged.any(axis=(1, 2)))
    return [family.names[group] for group in present], merged[present]


def _mark_best(results: list[MethodResult]) -> str | None:
    """Mark the methods that no other beats on both counts. Returns the most accurate one within the goal."""
    points = [(None if each["one_answer"] else each.get("partial_gap"), each["accuracy"]) for each in results]
    for result, is_best in zip(results, pareto_front(points), strict=True):
        result["best"] = is_best
    within = [result for result in results if result["within_goal"] and result["best"]]
    return max(within, key=lambda result: result["accuracy"] or 0)["name"] if within else None


def _notes(split: _Split, results: list[MethodResult], recommended: str | None) -> list[str]:
    notes = split.plan.encoder.notes()
    notes += list(dict.fromkeys(why for result in results for why in result.get("undefined", ())))[:5]
    sizes = [
        np.bincount(split.groups.codes[part], minlength=len(split.groups.names))
        for part in (~split.is_test, split.is_test)
    ]
    if small := [name for name, rows in zip(split.groups.names, sizes[0], strict=True) if rows < MIN_STEERING_ROWS]:
        notes.append(f"No method steers by a group of under {MIN_STEERING_ROWS} training rows: {listing(small)}.")
    if unseen := [name for name, rows in zip(split.groups.names, sizes[1], strict=True) if not rows]:
        notes.append(f"The gaps leave out the groups with no test row: {listing(unseen)}.")
    if not recommended:
        notes.append(f"No method is within the goal of {split.plan.settings.goal.limits} on the test rows.")
    return [*notes, "The figures hold for others only if the labeled rows are a random sample of them."]
