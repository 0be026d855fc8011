"""Measure a model, only ever on rows that no strategy chose."""

import math
from dataclasses import dataclass

import numpy as np

from fairloop.arrays import Array, Json, one_thread
from fairloop.campaign.dataset import MIN_STEERING_ROWS, Dataset
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.settings import Settings
from fairloop.evidence.samples import Sample
from fairloop.evidence.uses import POSTPONED, TRAINING, UNUSED
from fairloop.fairness.counts import count
from fairloop.fairness.figures import gap_figures, group_figures, rate_figure
from fairloop.fairness.intervals import growth_to_decide, weighted_rate
from fairloop.learners.base import Predictor
from fairloop.phrases import counted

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
    counts = data.pool_counts(model)
    return Tally("pool", counts, counts[:, 0, 0], data.pool_sizes)


def _on_validation(data: Dataset, ledger: Ledger, model: Predictor) -> Tally:
    sample = data.validation(ledger.labels, ledger.use)
    source = "validation table" if "validation" in data.held_out else "validation sample"
    rows = np.bincount(sample.groups, minlength=len(data.group_names))
    return _tally(data, model, sample, source, data.validation_weights(rows))


def _fairness(data: Dataset, settings: Settings, tally: Tally) -> Json:
    # A group that only the test table has is no part of the other samples' populations.
    present = np.flatnonzero((tally.rows > 0) | (data.pool_sizes > 0))
    counts, names = tally.counts[present], [data.group_names[group] for group in present]
    figures = gap_figures(names, counts, settings.metric)
    growth = growth_to_decide(counts, settings.metric, settings.max_gap, figures["gap"] or 0.0)
    return figures | {
        "measured_on": {"source": tally.source, "rows": int(counts.sum())},
        "rows_to_decide": math.ceil(growth * counts.sum()) if growth and growth > 1 else None,
    }


def _accuracy(tally: Tally) -> Json:
    found = weighted_rate(tally.correct, tally.rows, tally.weights)
    return {
        "accuracy": found[0] if found else None,
        "accuracy_interval": list(found[1]) if found else None,
        "accuracy_measured_on": {"source": tally.source, "rows": int(tally.rows.sum())},
    }


def _group_rates(data: Dataset, for_selection: Tally, labeled: Tally) -> list[Json]:
    groups = group_figures(data.group_names, for_selection.counts, labeled.counts)
    accuracies = map(rate_figure, labeled.correct.tolist(), labeled.rows.tolist())
    return [group["rates"] | {"accuracy": accuracy} for group, accuracy in zip(groups, accuracies, strict=True)]


def _scores(data: Dataset, settings: Settings, for_selection: Tally, labeled: Tally) -> Json:
    fairness = _fairness(data, settings, for_selection if settings.metric == "demographic_parity" else labeled)
    return {"fairness": fairness, **_accuracy(labeled), "rates": _group_rates(data, for_selection, labeled)}


def checkpoint(data: Dataset, ledger: Ledger, model: Predictor, spent: int) -> Json:
    """A point of the campaign's history, as counts; `history` turns them into figures when asked."""
    labeled = _on_validation(data, ledger, model)
    fairness = _on_pool(data, model) if ledger.settings.metric == "demographic_parity" else labeled
    return {
        "spent": spent,
        "counts": fairness.counts[(fairness.rows > 0) | (data.pool_sizes > 0)].tolist(),
        "correct": labeled.correct.tolist(),
        "rows": labeled.rows.tolist(),
        "weights": labeled.weights.tolist(),
    }


def measure(data: Dataset, ledger: Ledger, model: Predictor | None, first: Predictor | None) -> Json:
    """The current model's figures, beside the first model's and an unsteered model's."""
    groups = [
        {"name": name, "rows": int(rows), "steers": bool(steers)}
        for name, rows, steers in zip(data.group_names, data.pool_sizes, data.steering, strict=True)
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
    evidence: Json = {
        "revision": ledger.revision,
        "spent": ledger.spent,
        "groups": groups,
        "notes": notes,
        "models": {},
    }
    evidence["validation_table"] = len(data.held_out["validation"].labels) if "validation" in data.held_out else 0
    if model is None:
        return evidence
    with one_thread():
        measured: dict[int, Json] = {}
        for name, other in (
            ("current", model),
            ("start", first or model),
            ("unsteered", _unsteered(data, ledger, model)),
        ):
            if id(other) not in measured:
                pool, labeled = _on_pool(data, other), _on_validation(data, ledger, other)
                scores = measured[id(other)] = _scores(data, ledger.settings, pool, labeled)
                scores["positive_decisions"] = _share(pool.counts[:, :, 1].sum(axis=1), pool)
                scores["positive_labels"] = _share(labeled.counts[:, 1].sum(axis=1), labeled)
                if "test" in data.held_out:
                    test = _tally(data, other, data.held_out["test"], "test table")
                    scores["test"] = _scores(data, ledger.settings, test, test)
            evidence["models"][name] = measured[id(other)]
    notes += _cost_notes(evidence["models"]["current"], evidence["models"]["unsteered"])
    return evidence


def _cost_notes(current: Json, unsteered: Json) -> list[str]:
    if current["accuracy"] is None or unsteered["accuracy"] - current["accuracy"] < _LARGE_COST:
        return []
    commoner = max(current["positive_labels"], 1 - current["positive_labels"])
    return [
        f"Fairness is costly here: accuracy is {current['accuracy']:.3f}, against {unsteered['accuracy']:.3f} with no "
        f"steering and {commoner:.3f} for always giving one answer. "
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
    if not ledger.use_counts[POSTPONED] and ledger.settings.mitigation == "none":
        return model
    rows = np.flatnonzero((ledger.use == TRAINING) | (ledger.use == POSTPONED))
    return data.fit(rows, ledger.labels[rows], model)
