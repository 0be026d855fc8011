"""The label model: each row's probability of a positive label, which fills in the labels that were not bought.

Its figures guide postponing and the mitigations. They are sharper than a random sample's but may be biased,
so the status never reports them.
"""

import msgspec
import numpy as np

from fairloop.arrays import Array, Matrix, take_unchecked, with_groups
from fairloop.learners.logistic import fast_probabilities
from fairloop.learners.shrinkage import fit_shrunk

# How far off the model is expected to be, as standard deviations in log-odds: among all rows with one
# decision, and further among one group's rows with that decision.
_DECISION_BIAS, _CELL_BIAS = 0.5, 0.25


class LabelModel(msgspec.Struct, frozen=True):
    """A logistic model that always reads the group, and never decides about anyone."""

    weights: bytes  # little-endian doubles: an intercept for each group, then the features' weights
    scale: float  # of the penalty, for the next fit to start from

    @classmethod
    def fit(
        cls, matrix: Matrix, groups: Array, positive: Array, group_count: int, start: "LabelModel | None" = None
    ) -> "LabelModel":
        design = with_groups(matrix, groups, group_count)
        warm = (start.coefficients, start.scale) if start and len(start.coefficients) == design.shape[1] else None
        weights, scale = fit_shrunk(design, positive, group_count, warm)
        return cls(weights.astype("<f8").tobytes(), float(scale))

    @property
    def coefficients(self) -> Array:
        return np.frombuffer(self.weights, "<f8")

    def probabilities(self, matrix: Matrix, groups: Array) -> Array:
        weights, width = self.coefficients.astype(matrix.dtype), matrix.shape[1]
        intercepts = np.zeros(max(len(weights) - width, groups.max(initial=0) + 1), dtype=np.float32)
        intercepts[: len(weights) - width] = weights[:-width]  # added rows may have brought new groups
        return fast_probabilities(matrix @ weights[-width:] + take_unchecked(intercepts, groups))


def calibration_shifts(shares: Array, groups: Array, decisions: Array, residuals: Array) -> Array:
    """By how many log-odds a random sample shows the model to be off, by [group, decision].

    `shares` are the positives that the model expects in those cells, and `residuals` the sample's labels less its
    probabilities. As in prediction-powered inference, but shrunk where a cell has few rows.
    """
    cells = 2 * groups + decisions
    surprise = np.bincount(cells, residuals, shares.size).reshape(-1, 2)
    weight = np.bincount(cells, minlength=shares.size).reshape(-1, 2) * shares * (1 - shares)
    shared = surprise.sum(axis=0) / (weight.sum(axis=0) + _DECISION_BIAS**-2)
    own = (surprise - weight * shared) / (weight + _CELL_BIAS**-2)
    return np.asarray((shared + own).clip(-1, 1))


def shifted(probabilities: Array, shifts: Array) -> Array:
    """The probabilities, moved by so many log-odds, to first order."""
    return np.asarray(probabilities + probabilities * (1 - probabilities) * shifts)
