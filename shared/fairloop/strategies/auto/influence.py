"""How one more training row would move the gap and the error, to first order.

With H the logistic Hessian and g the gradient of a smoothed figure, training on (x, y) moves that
figure by about (y - p) x'H^-1 g.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from fairloop.arrays import Array, take_rows, transposed
from fairloop.fairness.goal import Goal
from fairloop.learners.logistic import Logistic, fast_probabilities
from fairloop.strategies.base import Round
from fairloop.strategies.expected_labels import ExpectedLabels

_SMOOTHING = 0.35  # width of the smoothed decision, in log-odds
_BOUNDARY_ROWS = 2000
_NOISY_SUPPORT = 3  # a column with so many rows near the boundary gets half its weight


@dataclass(frozen=True)
class GapGradient:
    """A smooth stand-in for the gap: the mean rate of the groups that are too high, less that of those too low."""

    by_cell: Array  # its derivative by each count, [group, label, decision]
    excess: float  # how far it must fall


def gap_gradient(counts: Array, goal: Goal, usable: Array, width: float) -> GapGradient | None:
    """The way to bring the `usable` groups' rates into one window of this width; None if they are in one."""
    by_cell, squares, total = np.zeros((len(counts), 4)), 0.0, 0.0
    for rate in goal.rates:
        hits, rows = rate.parts(counts)
        groups = np.flatnonzero(usable & (rows > 1))
        values = hits[groups] / rows[groups]
        if len(groups) < 2 or np.ptp(values) <= width:
            continue
        outside = _outside_window(values, width)
        slopes = (rate.numerator - values[:, None] * rate.denominator) / rows[groups, None]
        by_cell[groups] += outside[:, None] * slopes
        squares, total = squares + outside @ outside, total + outside.clip(0).sum()
    return GapGradient(by_cell.reshape(-1, 2, 2) / total, float(squares / total)) if total else None


def _outside_window(values: Array, width: float) -> Array:
    """How far each value lies above or below the window that leaves as much above as below."""
    edges = np.sort(np.concatenate([values, values - width]))
    above = values - edges[:, None]
    balance = (above - above.clip(0, width)).sum(axis=1)
    above = values - np.interp(0, -balance, edges)
    return np.asarray(above - above.clip(0, width))


@dataclass(frozen=True)
class Influence:
    """Influence functions (Koh and Liang, 2017) of a logistic model, for the gap and the error."""

    model: Logistic
    on_gap: Array  # H^-1 g for the gap
    on_error: Array
    price: float  # error that a unit of the gap costs, moving the cheapest way

    @classmethod
    def of(cls, context: Round, model: Logistic, expected: ExpectedLabels, gradient: GapGradient) -> "Influence":
        data, tuning = context.data, context.data.design.tuning
        distance = np.abs(context.sample_margins(model, tuning))
        width = _SMOOTHING * max(1.0, float(distance[:: 1 + len(distance) // 1000].mean()) / 2)
        near = np.flatnonzero(distance < 4 * width)
        stride = 1 + len(near) // _BOUNDARY_ROWS
        near = near[::stride]
        groups, probabilities = tuning.groups[near], expected.tuning[near]
        soft = expit(distance[near] / width)
        density = soft * (1 - soft) * (stride / width) * tuning.weights[groups]
        flips = gradient.by_cell[:, :, 1] - gradient.by_cell[:, :, 0]
        rows = transposed(take_rows(tuning.matrix, near))
        gap = rows @ (density * (probabilities * flips[groups, 1] + (1 - probabilities) * flips[groups, 0]))
        error = rows @ (density * (1 - 2 * probabilities) / data.design.pool_sizes.sum())
        if not isinstance(rows, np.ndarray):  # what a rare category says about the groups is mostly chance
            support = np.bincount(rows.indices, minlength=len(gap))
            gap *= support / (support + _NOISY_SUPPORT)
        inverse = model.anchor.inverse(data.matrix)
        on_gap = inverse(gap)
        return cls(model, on_gap, inverse(error), max(0.0, -float(error @ on_gap) / max(float(gap @ on_gap), 1e-300)))

    def of_toggling(self, context: Round, rows: Array, is_training: Array) -> tuple[Array, Array]:
        """The change in the gap and in the error from postponing each training row or recalling each other."""
        matrix = take_rows(context.data.matrix, rows)
        margins, on_gap, on_error = (matrix @ np.column_stack([self.model.weights, self.on_gap, self.on_error])).T
        probabilities, direction = fast_probabilities(margins), np.where(is_training, -1, 1)
        surprise = ((context.labels[rows] == 1) - probabilities) * direction
        return surprise * on_gap, surprise * on_error

    def of_buying(self, context: Round, expected: ExpectedLabels) -> tuple[Array, Array]:
        """For each tuning row, the expected fall in the gap, and whether the positive label brings it.

        The other label costs nothing, since it is postponed.
        """
        matrix = context.data.design.tuning.for_linear
        slope = matrix @ self.on_gap.astype(matrix.dtype)
        own = fast_probabilities(context.sample_margins(self.model, context.data.design.tuning))
        by_positive = slope < 0
        return np.where(by_positive, (own - 1) * expected.tuning, own * (1 - expected.tuning)) * slope, by_positive
