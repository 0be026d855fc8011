"""Measure a model, only ever on rows that no strategy chose."""

import math
from dataclasses import dataclass

import numpy as np

from fairloop.arrays import Array, one_thread
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.ledger import Ledger
from fairloop.evidence.measurement import Checkpoint, Evidence, Fairness, Figures, ModelFigures, PoolGroup
from fairloop.evidence.samples import Sample
from fairloop.evidence.uses import POSTPONED, TRAINING, UNUSED
from fairloop.fairness.counts import count
from fairloop.fairness.figures import gap_figures, group_figures, rate_figure
from fairloop.fairness.goal import MIN_STEERING_ROWS, Goal
from fairloop.fairness.intervals import growth_to_decide, weighted_rate
from fairloop.phrases import counted
from fairloop.rules.rules import Predictor

_LARGE_COST = 0.05  # in accuracy


@dataclass(frozen=True)
class Tally:
    """A model's counts on one sample."""

    source: str
    counts: Array
    correct: Array
    weights: Array  # the groups' sizes in the population that the sample stands for

    @property
    def rows(self) -> Array:
        return np.asarray(self.counts.sum(axis=(1, 2)))


def _tally(data: Dataset, model: Predictor, sample: Sample, source: str, weights: Array | None = None) -> Tally:
    decisions, groups = model.predict(sample.matrix), len(data.group_names)
    counts = count(sample.groups, sample.labels == 1, decisions == 1, groups)
    correct = (
        counts[:, 0, 0] + counts[:, 1, 1]
        if len(data.plan.classes) == 2
        else np.bincount(sample.groups[decisions == sample.labels], minlength=groups)
    )
    return Tally(source, counts, correct, counts.sum(axis=(1, 2)) if weights is None else weights)


def _on_pool(data: Dataset, model: Predictor) -> Tally:
    """With no labels, it tells only of decisions."""
    counts = data.design.pool_counts(model)
    return Tally("pool", counts, counts[:, 0, 0], data.design.pool_sizes)


def _on_validation(data: Dataset, ledger: Ledger, model: Predictor) -> Tally:
    sample = data.design.validation(ledger.labels, ledger.use)
    source = "validation table" if data.design.validation_table else "validation sample"
    rows = np.bincount(sample.groups, minlength=len(data.group_names))
    return _tally(data, model, sample, source, data.design.validation_weights(rows))


def _fairness(data: Dataset, goal: Goal, tally: Tally) -> Fairness:
    # A group that only the test table has is no part of the other samples' populations.
    present = np.flatnonzero((tally.rows > 0) | (data.design.pool_sizes > 0))
    counts, names = tally.counts[present], [data.group_names[group] for group in present]
    figures = gap_figures(names, counts, goal.metric)
    growth = growth_to_decide(counts, goal.metric, goal.max_gap, figures["gap"] or 0.0)
    return {
        **figures,
        "measured_on": {"source": tally.source, "rows": int(counts.sum())},
        "rows_to_decide": math.ceil(growth * counts.sum()) if growth and growth > 1 else None,
    }


def _figures(data: Dataset, goal: Goal, decided: Tally, labeled: Tally) -> Figures:
    accuracy = weighted_rate(labeled.correct, labeled.rows, labeled.weights)
    groups = group_figures(data.group_names, decided.counts, labeled.counts)
    accuracies = map(rate_figure, labeled.correct.tolist(), labeled.rows.tolist())
    return {
        "fairness": _fairness(data, goal, labeled if goal.needs_labels else decided),
        "accuracy": accuracy[0] if accuracy else None,
        "accuracy_interval": list(accuracy[1]) if accuracy else None,
        "accuracy_measured_on": {"source": labeled.source, "rows": int(labeled.rows.sum())},
        "rates": [group["rates"] | {"accuracy": own} for group, own in zip(groups, accuracies, strict=True)],
    }


def _model_figures(data: Dataset, ledger: Ledger, model: Predictor) -> ModelFigures:
    pool, labeled, goal = _on_pool(data, model), _on_validation(data, ledger, model), ledger.settings.goal
    test = _tally(data, model, data.test, "test table") if data.test else None
    return {
        **_figures(data, goal, pool, labeled),
        "positive_decisions": _share(pool.counts[:, :, 1].sum(axis=1), pool) or 0.0,
        "positive_labels": _share(labeled.counts[:, 1].sum(axis=1), labeled),
        "test": _figures(data, goal, test, test) if test else None,
    }


def checkpoint(data: Dataset, ledger: Ledger, model: Predictor, spent: int) -> Checkpoint:
    labeled = _on_validation(data, ledger, model)
    fairness = labeled if ledger.settings.goal.needs_labels else _on_pool(data, model)
    counts = fairness.counts[(fairness.rows > 0) | (data.design.pool_sizes > 0)]
    return Checkpoint(spent, *(part.tolist() for part in (counts, labeled.correct, labeled.rows, labeled.weights)))


def measure(data: Dataset, ledger: Ledger, model: Predictor | None, first: Predictor | None) -> Evidence:
    """The current model's figures, beside the first model's and an unsteered model's."""
    design = data.design
    groups: list[PoolGroup] = [
        {"name": name, "rows": int(rows), "steers": bool(steers)}
        for name, rows, steers in zip(data.group_names, design.pool_sizes, design.large_groups, strict=True)
    ]
    notes = [
        f"Group {group['name']!r} has fewer than {MIN_STEERING_ROWS} pool rows, so it does not steer the campaign."
        for group in groups
        if not group["steers"]
    ]
    if lost := _lost_from_validation(ledger):
        notes.append(
            f"The validation sample lost {counted(lost, 'row')} to skips, withdrawals or ties. "
            "If they are the harder rows, the figures are too good."
        )
    figures = {}
    if model:
        with one_thread():
            models = {"current": model, "start": first or model, "unsteered": _unsteered(data, ledger, model)}
            distinct = {each: _model_figures(data, ledger, each) for each in dict.fromkeys(models.values())}
        figures = {name: distinct[each] for name, each in models.items()}
        notes += _cost_notes(figures["current"], figures["unsteered"])
    return {
        "revision": ledger.revision,
        "spent": ledger.spent,
        "groups": groups,
        "notes": notes,
        "validation_table": len(design.validation_table.labels) if design.validation_table else 0,
        "models": figures,
    }


def _cost_notes(current: ModelFigures, unsteered: ModelFigures) -> list[str]:
    accuracy, best, positives = current["accuracy"], unsteered["accuracy"], current["positive_labels"]
    if accuracy is None or best is None or positives is None or best - accuracy < _LARGE_COST:
        return []
    return [
        f"Fairness is costly here: accuracy is {accuracy:.3f}, against {best:.3f} with no "
        f"steering and {max(positives, 1 - positives):.3f} for always giving one answer. "
        "To give up less, raise `max_gap` or set `min_accuracy`."
    ]


def _lost_from_validation(ledger: Ledger) -> int:
    unlabeled = np.flatnonzero((ledger.use == UNUSED) & ~ledger.free).tolist()
    settled = (row for row in unlabeled if row not in ledger.holders and row not in ledger.awaiting)
    return sum(row in ledger.picks and ledger.picks[row][1].keep == "validation" for row in settled)


def _share(hits: Array, tally: Tally) -> float | None:
    found = weighted_rate(hits, tally.rows, tally.weights)
    return found[0] if found else None


def _unsteered(data: Dataset, ledger: Ledger, model: Predictor) -> Predictor:
    """The same learner, trained on the postponed labels too, and with no mitigation."""
    if not ledger.use_counts[POSTPONED]:
        return Predictor(model.scorer) if data.plan.mitigation.enforces_goal else model
    rows = np.flatnonzero((ledger.use == TRAINING) | (ledger.use == POSTPONED))
    return Predictor(data.plan.learner.fit(data.matrix, rows, ledger.labels[rows], model.scorer))
