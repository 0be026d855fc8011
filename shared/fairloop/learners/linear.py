"""The logistic learner, and its refits with weights on the rows or a further term in the loss."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from fairloop.arrays import Array, Matrix
from fairloop.learners.base import Learner, Scorer, WeightedFit
from fairloop.learners.logistic import Logistic, fit_logistic

Term = Callable[[Array], tuple[float, Array]]  # from the coefficients to a loss and its gradient
_MAX_STEPS = 60


class LinearLearner(Learner):
    is_linear = takes_weights = True
    hidden_layers = ()

    def fit(self, matrix: Matrix, rows: Array, labels: Array, start: Scorer | None = None) -> Logistic:
        return fit_logistic(matrix, rows, labels, start.linear if start else None)

    def weighted_fit(self, matrix: Matrix, labels: Array) -> WeightedFit:
        refits = LinearRefits(matrix, labels)
        return lambda labels, weights: Logistic.of(refits.fit(labels, weights))


class LinearRefits:
    """Logistic regressions (C = 1) on one matrix, by L-BFGS in coordinates where the plain fit's loss is round."""

    def __init__(self, matrix: Matrix, labels: Array) -> None:
        self._matrix: Matrix = matrix.astype(np.float64)
        plain = fit_logistic(self._matrix, np.arange(len(labels)), labels)
        inverse = plain.anchor.inverse(self._matrix)
        self.plain_weights = plain.weights
        self._head, self._scale, self._root = inverse.head, np.sqrt(inverse.diagonal), np.linalg.cholesky(inverse.block)

    def _times(self, root: Array, vector: Array) -> Array:
        result = vector * self._scale
        result[self._head] = root @ vector[self._head]
        return np.asarray(result)

    def fit(self, labels: Array, row_weights: Array, term: Term | None = None, start: Array | None = None) -> Array:
        from scipy import optimize

        origin = self.plain_weights if start is None else start

        def loss(position: Array) -> tuple[float, Array]:
            weights = origin + self._times(self._root, position)
            margins = self._matrix @ weights
            value = row_weights @ (np.logaddexp(0, margins) - labels * margins) + weights[:-1] @ weights[:-1] / 2
            gradient = self._matrix.T @ (row_weights * (expit(margins) - labels)) + np.append(weights[:-1], 0)
            more, slope = term(weights) if term else (0.0, 0.0)
            return value + more, self._times(self._root.T, gradient + slope)

        options = {"maxiter": _MAX_STEPS, "gtol": 1e-3, "ftol": 1e-8}
        found = optimize.minimize(loss, np.zeros_like(origin), jac=True, method="L-BFGS-B", options=options)
        return np.asarray(origin + self._times(self._root, found.x))
