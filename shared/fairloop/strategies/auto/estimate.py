"""The pool's table of counts, with unknown labels filled in by a second model.

These figures steer. They are sharper than the validation sample's but may be biased, so the
status never reports them.
"""

import weakref
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairloop.arrays import Array, Json, pack, take_rows, take_unchecked, unpack, with_groups
from fairloop.evidence.samples import PoolSample, Sample
from fairloop.evidence.uses import POSTPONED, TRAINING
from fairloop.learners.logistic import ROUGH_TOLERANCE, Logistic, chances_of, fit_logistic
from fairloop.learners.shrinkage import fit_shrunk
from fairloop.strategies.base import Round, Study
from fairloop.strategies.view import DataView

# How far off the second model is expected to be, as standard deviations in log-odds: among all rows
# with one decision, and further among one group's rows with that decision.
_DECISION_BIAS, _CELL_BIAS = 0.5, 0.25


def labeled_rows(context: Round) -> Array:
    """The rows that may be trained on."""
    return np.flatnonzero((context.use == TRAINING) | (context.use == POSTPONED))


def fit_surrogate(context: Round, start: Logistic | None) -> Logistic:
    """A logistic model of the training set, whose Hessian stands in for a learner that has none."""
    rows = context.rows_in(TRAINING)
    return fit_logistic(context.data.matrix, rows, context.labels[rows] == 1, start, ROUGH_TOLERANCE)


def fit_outcomes(context: Round, earlier: Json | None) -> Json:
    """The second model, which always reads the group."""
    rows, groups = labeled_rows(context), len(context.data.group_names)
    design = with_groups(take_rows(context.data.matrix, rows), context.data.groups[rows], groups)
    start = (unpack(earlier["weights"]), earlier["next_scale"]) if earlier else None
    fits = start is not None and len(start[0]) == design.shape[1]
    weights, scale = fit_shrunk(design, context.labels[rows] == 1, groups, start if fits else None)
    return {"weights": pack(weights), "next_scale": scale}


@dataclass(frozen=True)
class Outcomes:
    """The second model: it has seen every label but the validation ones, postponed labels included."""

    data: DataView  # held weakly, or the cache would keep it alive
    weights: Array

    @classmethod
    def of(cls, context: Round, study: Study) -> "Outcomes":
        stored = study.notes["outcomes"]["weights"]
        if context.data not in _LATEST or _LATEST[context.data][0] != stored["bytes"]:
            _LATEST[context.data] = stored["bytes"], cls(weakref.proxy(context.data), unpack(stored))
        return _LATEST[context.data][1]

    def chances_in(self, sample: Sample) -> Array:
        width, matrix = sample.matrix.shape[1], sample.for_linear
        by_group = np.zeros(len(self.data.group_names), dtype=np.float32)
        known = self.weights[:-width][: len(by_group)]  # added rows may have brought new groups
        by_group[: len(known)] = known
        margins = matrix @ self.weights[-width:].astype(matrix.dtype)
        return chances_of(margins + take_unchecked(by_group, sample.groups))

    @cached_property
    def chances(self) -> Array:
        """Of a positive label, for each row of the population."""
        return self.chances_in(self.data.design.measured)

    @cached_property
    def on_guide(self) -> Array:
        return self.chances_in(self.data.design.tuning)

    @cached_property
    def positives(self) -> Array:
        """Expected in each group of the population."""
        return np.array([self.chances[part].sum(dtype=np.float64) for part in self.data.design.measured.slices])

    @cached_property
    def on_validation_table(self) -> Array:
        assert self.data.design.validation_table
        return self.chances_in(self.data.design.validation_table)

    @cached_property
    def best_accuracy(self) -> float:
        return float(np.abs(self.chances - 0.5).mean()) + 0.5


_LATEST = weakref.WeakKeyDictionary[DataView, tuple[str, Outcomes]]()


def margins_on(context: Round, model: Logistic, sample: PoolSample) -> Array:
    name = sample, model.weights.tobytes()
    if name not in context.cache:
        shares_product = model is context.model and context.data.design.is_mostly_measured
        context.cache[name] = (
            take_unchecked(context.margins(), sample.rows)
            if shares_product
            else model.decision_function(sample.for_linear)
        )
    margins: Array = context.cache[name]
    return margins


def decisions_on(context: Round, sample: PoolSample) -> Array:
    if isinstance(context.model, Logistic):
        return margins_on(context, context.model, sample) > 0
    if sample not in context.cache:
        context.cache[sample] = context.model.predict(sample.matrix) == 1
    decisions: Array = context.cache[sample]
    return decisions


def expected_counts(context: Round, outcomes: Outcomes) -> tuple[Array, float]:
    """Counts over the pool, and the error rate as the second model alone sees it.

    Choosing among models by an error that had seen the validation labels would flatter the accuracy
    that is measured on them.
    """
    data, decisions = context.data, decisions_on(context, context.data.design.measured)
    rows = data.design.measured.count(decisions)
    accepted = np.array([outcomes.chances[part] @ decisions[part] for part in data.design.measured.slices])
    share = (np.column_stack([outcomes.positives - accepted, accepted]) / np.maximum(rows, 1)).clip(0, 1)
    pool_rows = rows * data.design.measured.weights[:, None]
    error = float((pool_rows * np.abs(share - (0, 1))).sum() / pool_rows.sum())
    counts = np.empty((len(rows), 2, 2))
    counts[:, 1] = pool_rows * _corrected(context, outcomes, share)
    counts[:, 0] = pool_rows - counts[:, 1]
    return counts, error


def _corrected(context: Round, outcomes: Outcomes, share: Array) -> Array:
    """The share of positives by group and decision, corrected by validation labels as in prediction-powered inference.

    The correction is shrunk where a cell has few validation rows, since it is then mostly noise.
    """
    sample = context.validation
    if not len(sample.labels):
        return share
    chances = outcomes.on_validation_table if context.data.design.validation_table else outcomes.chances_in(sample)
    cells = 2 * sample.groups + (context.validation_decisions == 1)
    surprise = np.bincount(cells, (sample.labels == 1) - chances, share.size).reshape(-1, 2)
    variance = share * (1 - share)
    weight = np.bincount(cells, minlength=share.size).reshape(-1, 2) * variance
    shared = surprise.sum(axis=0) / (weight.sum(axis=0) + _DECISION_BIAS**-2)
    own = (surprise - weight * shared) / (weight + _CELL_BIAS**-2)
    return np.asarray(share + variance * (shared + own).clip(-1, 1))
