"""A regularised linear model in which each number column has a curve of its own."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fairloop.arrays import Array, Matrix, dense
from fairloop.learners.logistic import ROUGH_TOLERANCE, Logistic, fit_logistic

_MAX_CURVES = 64  # more number columns than this are embeddings or the like, and stay linear
_KNOT_QUANTILES = (0, 0.02, *np.arange(1, 8) / 8, 0.98, 1)
_MAX_DEVIATIONS = 3.0  # a curve is flat beyond, so that an outlier cannot decide alone
# Prior standard deviations, in log-odds: of a slope in standard scores, of a slope in ranks, and of a step at a knot.
_SLOPE_PRIOR, _RANK_PRIOR, _STEP_PRIOR = 0.27, 0.95, 0.38


@dataclass(frozen=True)
class Curve:
    """A piecewise linear function of one column, flat beyond its outer knots."""

    column: int
    knots: Array
    values: Array


@dataclass(frozen=True)
class Additive:
    """Log-odds as `matrix @ weights` plus the curves."""

    weights: Array
    curves: list[Curve]

    def decision_function(self, matrix: Matrix) -> Array:
        margins = np.asarray(matrix @ self.weights.astype(matrix.dtype), dtype=np.float64)
        for curve, values in zip(self.curves, columns_of(matrix, [one.column for one in self.curves]), strict=True):
            margins += np.interp(values, curve.knots, curve.values)
        return margins


def columns_of(matrix: Matrix, columns: Array | list[int]) -> Array:
    """Some columns as a dense array of single precision, by [column, row]."""
    return np.ascontiguousarray(dense(matrix[:, columns].T), dtype=np.float32)


class AdditiveBasis:
    """Training rows, expanded so that a logistic regression with C = 1 fits an additive model to them."""

    def __init__(self, matrix: Matrix) -> None:
        rows = matrix.shape[0]
        self.filled = np.asarray((matrix != 0).sum(axis=0)).ravel()  # each column's rows with a value other than 0
        filled = np.flatnonzero(self.filled > rows / 2)
        numbers = {
            int(column): values
            for column, values in zip(filled, np.sort(columns_of(matrix, filled)), strict=True)
            if np.count_nonzero(np.diff(values)) > 1
        }
        self._scales = np.ones(matrix.shape[1])
        self._bases: list[Curve] = []  # each has a row of `values` for each of its basis functions
        if len(numbers) > _MAX_CURVES:
            self._scales[list(numbers)] = min(1.0, 4 / np.sqrt(np.square(list(numbers.values())).mean(axis=1).sum()))
        else:
            self._scales[list(numbers)] = 0
            self._bases = [_basis(column, values) for column, values in numbers.items()]
        expanded = [
            np.interp(values, basis.knots, function)
            for basis, values in zip(self._bases, columns_of(matrix, [one.column for one in self._bases]), strict=True)
            for function in basis.values
        ]
        self._used = np.flatnonzero((self.filled > 0) & (self._scales > 0))
        curved, plain = np.reshape(expanded, (-1, rows)).T, matrix[:, self._used] * self._scales[self._used]
        is_wide = sparse.issparse(plain) and len(self._used) > 2 * _MAX_CURVES
        self.matrix: Matrix = (
            sparse.hstack([sparse.csr_array(curved), plain], format="csr")
            if is_wide
            else np.hstack([curved, dense(plain)])
        )

    def fit(self, rows: Array, labels: Array) -> Logistic:
        """A model of `self.matrix`, from some of its rows."""
        return fit_logistic(self.matrix, rows, labels, tolerance=ROUGH_TOLERANCE)

    def importance(self, coefficients: Array) -> Array:
        """About how much each original column moves the log-odds. Those with a curve come first."""
        moves = np.abs(self.additive(coefficients).weights) * np.sqrt(self.filled)
        return np.where(self._scales > 0, moves, np.inf)

    def additive(self, coefficients: Array) -> Additive:
        """The model of the original columns that has these coefficients for `self.matrix`."""
        *by_curve, plain = np.split(coefficients, np.cumsum([len(basis.values) for basis in self._bases], dtype=int))
        weights = np.zeros(len(self._scales), dtype=np.float32)
        weights[self._used] = plain * self._scales[self._used]
        pairs = zip(self._bases, by_curve, strict=True)
        return Additive(weights, [Curve(basis.column, basis.knots, own @ basis.values) for basis, own in pairs])


def _basis(column: int, ordered: Array) -> Curve:
    quantiles = ordered[(np.array(_KNOT_QUANTILES) * (len(ordered) - 1)).astype(int)]
    knots = np.unique(quantiles.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)).astype(np.float64)
    ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / (2 * len(ordered))
    steps = np.triu(np.ones((len(knots) - 1, len(knots))), 1)
    return Curve(
        column, knots, np.vstack([_SLOPE_PRIOR * knots, _RANK_PRIOR * (ranks - 0.5), _STEP_PRIOR * (steps - 0.5)])
    )
