"""What one more label would do to a logistic model, worked out for many rows at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from fairloop.arrays import Array, Matrix, dense
from fairloop.evidence.uses import TRAINING
from fairloop.learners.logistic import SAFE_MOVE, Anchor, InverseHessian, fast_probabilities, fit_logistic
from fairloop.strategies.base import Round

_TOLERANCE = 1e-9  # on the Newton decrement: the changes that are compared are far smaller than a fit's own error
_PIECE = 2**20  # training rows times refits, at a time


@dataclass(frozen=True)
class Surrogate:
    """A logistic model of one class against the rest. Its methods take `narrowed` rows."""

    training: Matrix
    labels: Array
    weights: Array
    columns: Array | None  # of a sparse matrix, those that can have a weight

    def narrowed(self, matrix: Matrix) -> Matrix:
        return matrix if self.columns is None else matrix[:, self.columns]

    @cached_property
    def _inverse(self) -> InverseHessian:
        return Anchor(np.arange(len(self.labels)), self.weights).inverse(self.training)

    def solved(self, columns: Array) -> Array:
        """The inverse Hessian times each column."""
        result = columns * self._inverse.diagonal[:, None]
        result[self._inverse.head] = self._inverse.block @ columns[self._inverse.head]
        return np.asarray(result)

    def predict_proba(self, points: Matrix) -> Array:
        return np.asarray(expit(points @ self.weights))

    def refitted(self, points: Matrix, steps: int) -> Array:
        """The weights after each point is added, indexed [label, feature, point].

        The closed form takes the new point's loss as it is and the old loss as quadratic. Up to `steps`
        Newton steps then lead from there to the true optimum.
        """
        columns = dense(points).T.astype(np.float64)
        directions = self.solved(columns)
        margins, leverages = self.weights @ columns, np.einsum("ij,ij->j", columns, directions)
        weights = np.array(
            [self.weights[:, None] + directions * _final_residual(margins, leverages, label) for label in (0, 1)]
        )
        if steps:
            training, size = self.training.astype(np.float64), max(8, _PIECE // len(self.labels))
            for label in (0, 1):
                for start in range(0, len(margins), size):
                    part = np.s_[:, start : start + size]
                    self._descend(training, columns[part], label, weights[label][part], steps)
        return weights

    def _descend(self, training: Matrix, columns: Array, label: int, weights: Array, steps: int) -> None:
        """Move each column of `weights` towards the optimum for the training rows and that column's point."""
        margins, own = training @ weights, np.einsum("ij,ij->j", columns, weights)
        for _ in range(steps):
            probabilities, own_probabilities = fast_probabilities(margins), expit(own)
            gradients = training.T @ (probabilities - self.labels[:, None]) + columns * (own_probabilities - label)
            gradients[:-1] += weights[:-1]
            newton = self.solved(gradients)
            decrements = np.einsum("ij,ij->j", gradients, newton)
            if decrements.max() < _TOLERANCE:
                return
            moves, own_moves = training @ newton, np.einsum("ij,ij->j", columns, newton)
            curvatures = np.einsum("ij,ij->j", probabilities * (1 - probabilities) * moves, moves)
            curvatures += (newton[:-1] ** 2).sum(axis=0)
            curvatures += own_probabilities * (1 - own_probabilities) * own_moves**2
            lengths = decrements / np.maximum(curvatures + 1e-300, decrements * np.abs(moves).max(axis=0) / SAFE_MOVE)
            weights -= lengths * newton
            margins -= lengths * moves
            own -= lengths * own_moves


def _final_residual(margins: Array, leverages: Array, label: int) -> Array:
    """Solve residual = label - expit(margin + residual * leverage), by bisection."""
    residual = np.full(len(margins), label - 0.5)
    for power in range(2, 22):
        residual += np.copysign(0.5**power, label - expit(margins + residual * leverages) - residual)
    return residual


def surrogates(context: Round, points: Matrix) -> list[Surrogate]:
    """The model itself if it is logistic; else a logistic fit to its training rows, or one a class.

    `points` are the rows that may be added.
    """
    matrix, rows = context.data.matrix, context.rows_in(TRAINING)
    training, labels = matrix[rows], context.labels[rows]
    if linear := context.model.linear:
        fits = [(labels, linear.weights)]
    else:
        classes = np.unique(labels)
        sides = [(labels == label).view(np.int8) for label in (classes if len(classes) > 2 else classes[-1:])]
        fits = [(side, fit_logistic(matrix, rows, side).weights) for side in sides]
    if isinstance(matrix, np.ndarray):
        return [Surrogate(training, side, weights, None) for side, weights in fits]
    columns = np.union1d(training.indices, points.indices)
    return [Surrogate(training[:, columns], side, weights[columns], columns) for side, weights in fits]
