"""A regularised linear model in which each number column has a curve of its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fairloop.arrays import Array, Matrix, dense, take_unchecked
from fairloop.learners.dense_columns import DenseColumns
from fairloop.learners.logistic import ROUGH_TOLERANCE, Logistic, fit_logistic

_MAX_CURVES = 64  # more number columns than this are embeddings or the like, and stay linear
_KNOT_QUANTILES = np.array([0, 0.02, *np.arange(1, 8) / 8, 0.98, 1])
_MAX_DEVIATIONS = 3.0  # a curve is flat beyond, so that an outlier cannot decide alone
# Prior standard deviations, in log-odds: of a slope in standard scores, of a slope in ranks, and of a step at a knot.
_SLOPE_PRIOR, _RANK_PRIOR, _STEP_PRIOR = 0.27, 0.95, 0.38


@dataclass(frozen=True)
class Curve:
    """A piecewise linear function of one column, flat beyond its outer knots."""

    column: int
    knots: Array
    values: Array

    def lines(self) -> tuple[Array, Array]:
        """The intercepts and slopes of its pieces, by the number of knots that a value has reached."""
        knots, values = self.knots, self.values
        slopes = np.zeros((*values.shape[:-1], len(knots) + 1))
        slopes[..., 1:-1] = (values[..., 1:] - values[..., :-1]) / (knots[1:] - knots[:-1])
        return np.concatenate([values[..., :1], values - slopes[..., 1:] * knots], axis=-1), slopes


@dataclass(frozen=True)
class Additive:
    """Log-odds as `matrix @ weights` plus the curves."""

    weights: Array
    curves: list[Curve]

    @cached_property
    def columns_read(self) -> Array:
        return np.array([curve.column for curve in self.curves], dtype=np.intp)

    def curve_sums(self, block: DenseColumns) -> Array:
        """For the rows of a block that has the `columns_read`. Counting knots is five times as fast as `np.interp`."""
        knots, intercepts, slopes = self._pieces
        sums, firsts = np.zeros(block.rows), np.arange(0, slopes.size, slopes.shape[1])[:, None]
        for part in block.in_parts(len(knots)):
            values = block.take(self.columns_read[part])
            pieces = (values[:, None] >= knots[part]).view(np.uint8).sum(axis=1, dtype=np.uint8) + firsts[part]
            heights = take_unchecked(slopes.ravel(), pieces)
            heights *= values
            heights += take_unchecked(intercepts.ravel(), pieces)
            sums += heights.sum(axis=0)
        return sums

    @cached_property
    def _pieces(self) -> tuple[Array, Array, Array]:
        """Knots, intercepts and slopes by curve, padded with knots that no value reaches."""
        most = max((len(curve.knots) for curve in self.curves), default=0)
        knots = np.full((len(self.curves), most, 1), np.inf, dtype=np.float32)
        lines = np.zeros((2, len(self.curves), most + 1))
        for place, curve in enumerate(self.curves):
            knots[place, : len(curve.knots), 0] = curve.knots
            lines[:, place, : len(curve.knots) + 1] = curve.lines()
        return knots, lines[0], lines[1]


class AdditiveBasis:
    """Training rows, expanded so that a logistic regression with C = 1 fits an additive model to them."""

    def __init__(self, matrix: Matrix) -> None:
        rows = matrix.shape[0]
        self.filled = _filled_rows(matrix)
        filled = np.flatnonzero(self.filled > rows / 2)
        values = DenseColumns.of(matrix, filled).values
        is_number = ((values > values.min(axis=1)[:, None]) & (values < values.max(axis=1)[:, None])).any(axis=1)
        numbers = filled[is_number]
        self._scales = np.ones(matrix.shape[1])
        self._bases: list[Curve] = []  # each has a row of `values` for each of its basis functions
        if len(numbers) > _MAX_CURVES:
            self._scales[numbers] = min(1.0, 4 / np.sqrt(np.square(values).mean(axis=1)[is_number].sum()))
        else:
            self._scales[numbers] = 0
            self._bases = list(map(_basis, numbers.tolist(), np.sort(values[is_number])))
        self._used = np.flatnonzero((self.filled > 0) & (self._scales > 0))
        self._ends = np.cumsum([0, *(len(basis.values) for basis in self._bases)])
        is_wide = sparse.issparse(matrix) and len(self._used) > 2 * _MAX_CURVES
        expanded = np.empty((rows, self._ends[-1] + (0 if is_wide else len(self._used))))
        for basis, place, end in zip(self._bases, np.flatnonzero(is_number), self._ends[1:], strict=False):
            pieces = basis.knots.searchsorted(values[place], "right")
            intercepts, slopes = (take_unchecked(part.T, pieces) for part in basis.lines())
            np.add(slopes * values[place, :, None], intercepts, out=expanded[:, end - len(basis.values) : end])
        self.matrix: Matrix = expanded
        if is_wide:
            plain = matrix[:, self._used].astype(np.float64)
            plain.data *= self._scales[self._used][plain.indices]
            self.matrix = sparse.hstack([sparse.csr_array(expanded), plain], format="csr")
        else:
            np.multiply(dense(matrix[:, self._used]), self._scales[self._used], out=expanded[:, self._ends[-1] :])

    def fit(self, rows: Array, labels: Array) -> Logistic:
        """A model of `self.matrix`, from some of its rows."""
        return fit_logistic(self.matrix, rows, labels, tolerance=ROUGH_TOLERANCE)

    def importance(self, coefficients: Array) -> Array:
        """About how much each original column moves the log-odds. Those with a curve come first."""
        return np.where(self._scales > 0, np.abs(self._weights(coefficients)) * np.sqrt(self.filled), np.inf)

    def additive(self, coefficients: Array) -> Additive:
        """The model of the original columns that has these coefficients for `self.matrix`."""
        pairs = zip(self._bases, np.split(coefficients, self._ends[1:]), strict=False)
        curves = [Curve(basis.column, basis.knots, own @ basis.values) for basis, own in pairs]
        return Additive(self._weights(coefficients), curves)

    def _weights(self, coefficients: Array) -> Array:
        weights = np.zeros(len(self._scales), dtype=np.float32)
        weights[self._used] = coefficients[self._ends[-1] :] * self._scales[self._used]
        return weights


def _filled_rows(matrix: Matrix) -> Array:
    """Each column's rows with a value other than 0."""
    if isinstance(matrix, np.ndarray):
        return np.asarray(np.count_nonzero(matrix, axis=0))
    return np.asarray((matrix != 0).sum(axis=0)).ravel()


def _basis(column: int, ordered: Array) -> Curve:
    quantiles = ordered[(_KNOT_QUANTILES * (len(ordered) - 1)).astype(int)]
    knots = np.unique(quantiles.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)).astype(np.float64)
    ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / (2 * len(ordered))
    steps = knots > knots[:-1, None]
    return Curve(
        column, knots, np.vstack([_SLOPE_PRIOR * knots, _RANK_PRIOR * (ranks - 0.5), _STEP_PRIOR * (steps - 0.5)])
    )
