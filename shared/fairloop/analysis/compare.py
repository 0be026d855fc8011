"""Try every way to mitigate bias on a labeled table, and score each on rows that none of them saw."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from fairloop.analysis.proxies import find_proxies
from fairloop.analysis.settings import BASELINES, COMPARE_FIELDS
from fairloop.arrays import Array, Json, one_thread
from fairloop.campaign.plan import NO_LABEL, Plan, make_plan
from fairloop.campaign.rows import groups_of
from fairloop.campaign.settings import load_settings
from fairloop.checks import checked
from fairloop.errors import InputError, field_errors, listing
from fairloop.evidence.samples import Sample
from fairloop.fairness.counts import count
from fairloop.fairness.figures import accuracy_figures, gap_figures
from fairloop.fairness.goal import MIN_STEERING_ROWS, gives_one_answer
from fairloop.fairness.groups import Groups, check_comparable
from fairloop.features.encoder import Encoder
from fairloop.formats import FORMAT
from fairloop.rules import METHODS, MITIGATIONS, Mitigation
from fairloop.rules.problem import Problem, fit_scorer, labeled_problem, stratified_share
from fairloop.rules.rules import Predictor
from fairloop.rules.thresholds import read_group_weights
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
_FIGURES = ("gap", "interval", "accuracy", "accuracy_interval", "seconds")


@dataclass(frozen=True)
class _Bench:
    """The labeled rows, with a plan whose encoder reads the sensitive columns too."""

    plan: Plan
    table: pa.Table
    groups: Groups
    labels: Array
    group_aware: bool

    @cached_property
    def is_test(self) -> Array:
        return stratified_share(self.groups.codes, self.labels, TEST_SHARE, self.plan.settings.seed)

    @cached_property
    def proxies(self) -> list[str]:
        settings = self.plan.settings
        features = self.plan.encoder.without(settings.sensitive).columns
        training = self.table.filter(~self.is_test)
        entries, _ = find_proxies(training, settings.sensitive, features, settings.categorical, settings.seed)
        return list(dict.fromkeys(item["name"] for entry in entries for item in entry["features"] if item["is_proxy"]))

    def dropped_by(self, method: str) -> list[str]:
        if method == "none" or (method in METHODS and self.group_aware):
            return []
        return [*self.plan.settings.sensitive, *(self.proxies if method == "drop_proxies" else [])]

    def sample(self, encoder: Encoder, chosen: Array) -> Sample:
        return Sample(encoder.transform(self.table.filter(chosen)), self.groups.codes[chosen], self.labels[chosen])

    def problem(self, encoder: Encoder, training: Sample) -> Problem:
        settings, groups = self.plan.settings, len(self.groups.names)
        return labeled_problem(
            training,
            groups,
            goal=settings.goal,
            learner=self.plan.learner,
            seed=settings.seed,
            group_weights=read_group_weights(encoder, settings.sensitive, self.groups.keys, groups),
        )

    def why_not(self, method: str, encoder: Encoder) -> str | None:
        settings = self.plan.settings
        if not encoder.features:
            return "No feature would be left."
        return _mitigation(method).refusal(settings.metric, self.plan.learner, len(self.groups.names))


def _mitigation(method: str) -> Mitigation:
    """A baseline only drops columns."""
    return MITIGATIONS.get(method, MITIGATIONS["none"])


def compare(table: Any, on_method: Callable[[str], None] | None = None, /, **given: Any) -> Json:
    """Each method's accuracy, gap and time on a path's or a DataFrame's rows. `docs/mitigation.md` has the settings."""
    table = read_table(table)
    bench, methods, notes = _prepare(table, given, MAX_ROWS)
    results = []
    for method in methods:
        results.append({"name": method, "title": TITLES[method]} | _try(bench, method))
        if on_method:
            on_method(method)
    recommended = _mark_best(results)
    public = bench.plan.settings.public() | {"group_aware": bench.group_aware, "methods": methods}
    return {
        "format": FORMAT,
        "settings": {name: public[name] for name in COMPARE_FIELDS},
        "rows": {
            "training": int((~bench.is_test).sum()),
            "test": int(bench.is_test.sum()),
            "unlabeled": int((bench.plan.labels_of(table) == NO_LABEL).sum()),
        },
        "methods": results,
        "recommended": recommended,
        "notes": notes + _notes(bench, results, recommended),
    }


def row_weights(table: Any, /, **given: Any) -> pa.Table:
    """The table's labeled rows, each with the weight that `reweighing` gives it when fitted on them all."""
    table = read_table(table)
    bench, _, _ = _prepare(table, given, table.num_rows)
    encoder = bench.plan.encoder.without(bench.dropped_by("reweighing"))
    if why := bench.why_not("reweighing", encoder):
        raise InputError(why)
    with one_thread():
        rule = MITIGATIONS["reweighing"].fit(
            bench.problem(encoder, bench.sample(encoder, np.ones(len(bench.labels), bool)))
        )
    assert rule.cell_weights is not None
    name = unused_name("weight", table.column_names, "fair")
    return bench.table.append_column(name, pa.array(rule.cell_weights[bench.groups.codes, bench.labels]))


def _prepare(table: pa.Table, given: Json, most_rows: int) -> tuple[_Bench, list[str], list[str]]:
    own_learner = {"learner": given["learner"]} if hasattr(given.get("learner"), "fit") else {}
    settings = checked({name: value for name, value in given.items() if name not in own_learner}, COMPARE_FIELDS)
    wanted, group_aware = settings.pop("methods", None), settings.pop("group_aware", False)
    plan, _ = make_plan(load_settings(settings | own_learner | {"budget": 1, "group_aware": True}), table, [])
    labels, notes = plan.labels_of(table), []
    rows = np.flatnonzero(labels != NO_LABEL)
    if len(rows) > most_rows:
        notes.append(f"A random {most_rows:,} of the {len(rows):,} labeled rows were used.")
        rows = np.sort(np.random.default_rng([plan.settings.seed, 7]).choice(rows, most_rows, replace=False))
    with field_errors("label"):
        if len(plan.classes) > 2:
            raise InputError(f"A mitigation needs a label with two values, not {listing(plan.choices)}.")
        if len(rows) < MIN_ROWS or np.bincount(labels[rows], minlength=2).min() < 5:
            raise InputError(f"A comparison needs {MIN_ROWS} labeled rows or more, with at least 5 of each class.")
    groups = groups_of(plan, table := table.take(rows))
    check_comparable(groups)
    methods = [method for method in (*BASELINES, *METHODS) if wanted is None or method in wanted]
    return _Bench(plan, table, groups, labels[rows], group_aware), methods, notes


def _try(bench: _Bench, method: str) -> Json:
    settings, dropped = bench.plan.settings, bench.dropped_by(method)
    encoder = bench.plan.encoder.without(dropped)
    result = {"dropped": dropped, "within_goal": False, "best": False, "one_answer": False}
    if why := bench.why_not(method, encoder):
        return result | dict.fromkeys(_FIGURES) | {"skipped": why}
    training, test = bench.sample(encoder, ~bench.is_test), bench.sample(encoder, bench.is_test)
    mitigation = _mitigation(method)
    mitigation.preload()
    started = time.perf_counter()
    with one_thread():
        if mitigation.enforces_goal:
            problem = bench.problem(encoder, training)
            model = Predictor(problem.scorer, mitigation.fit(problem))
        else:
            model = Predictor(fit_scorer(bench.plan.learner, training))
    seconds, decisions = time.perf_counter() - started, model.predict(test.matrix) == 1
    counts = count(test.groups, test.labels == 1, decisions, len(bench.groups.names))
    present = np.flatnonzero(counts.any(axis=(1, 2)))
    fairness = gap_figures([bench.groups.names[group] for group in present], counts[present], settings.metric)
    one_answer = bool(gives_one_answer(float(decisions.mean()), float(test.labels.mean())))
    return (
        result
        | {name: fairness[name] for name in ("gap", "interval", "partial_gap", "undefined")}
        | accuracy_figures(int((decisions == test.labels).sum()), len(decisions))
        | {
            "seconds": seconds,
            "within_goal": fairness["gap"] is not None and fairness["gap"] <= settings.max_gap and not one_answer,
            "one_answer": one_answer,
            "skipped": None,
        }
    )


def _mark_best(results: list[Json]) -> str | None:
    """Mark the methods that no other beats on both counts. Returns the most accurate one within the goal."""
    points = {
        place: (result["partial_gap"], -result["accuracy"])
        for place, result in enumerate(results)
        if result.get("partial_gap") is not None and not result["one_answer"]
    }
    for place, own in points.items():
        results[place]["best"] = not any(
            other != own and other[0] <= own[0] and other[1] <= own[1] for other in points.values()
        )
    within = [result for result in results if result["within_goal"] and result["best"]]
    return max(within, key=lambda result: result["accuracy"])["name"] if within else None


def _notes(bench: _Bench, results: list[Json], recommended: str | None) -> list[str]:
    notes = bench.plan.encoder.notes()
    notes += list(dict.fromkeys(why for result in results for why in result.get("undefined", ())))[:5]
    sizes = [
        np.bincount(bench.groups.codes[part], minlength=len(bench.groups.names))
        for part in (~bench.is_test, bench.is_test)
    ]
    if small := [name for name, rows in zip(bench.groups.names, sizes[0], strict=True) if rows < MIN_STEERING_ROWS]:
        notes.append(f"No method steers by a group of under {MIN_STEERING_ROWS} training rows: {listing(small)}.")
    if unseen := [name for name, rows in zip(bench.groups.names, sizes[1], strict=True) if not rows]:
        notes.append(f"The gaps leave out the groups with no test row: {listing(unseen)}.")
    if not recommended:
        notes.append(f"No method is within the goal of {bench.plan.settings.max_gap:g} on the test rows.")
    return [*notes, "The figures hold for others only if the labeled rows are a random sample of them."]
