"""L2 logistic regression (C = 1, free intercept) that refits in a few steps after a small change.

The solver is conjugate gradients, preconditioned by the inverse Hessian at an anchor: an earlier
fit's rows and weights. The anchor is stored with the model, so every process rebuilds the same
inverse and reaches the same weights, bit for bit.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack
from scipy.special import expit

from fairloop.arrays import Array, Json, Matrix, dense, pack, take_rows, take_unchecked, transposed, unpack
from fairloop.errors import FairloopError
from fairloop.learners.base import BinaryScorer

TOLERANCE = 2e-4  # on the Newton decrement, which is about twice the loss still to gain
ROUGH_TOLERANCE = 1e-2  # for fits that only guide
_DENSE_COLUMNS = 256  # columns of least curvature are nearly diagonal, and are treated so
_STEPS_PER_ANCHOR = 12
_LONG_ROW = 48  # entries
_SPARSE_FROM = 12  # columns for each entry of a row, from which a sparse product is the faster
_BLOCK_ROWS = 1024  # of a dense product, so that its scaled copy stays in the cache
_MAX_ANCHORS = 100
_UNSOLVED = "The logistic model did not converge. Look for extreme values in the number columns."
SAFE_MOVE = 1.5  # a Newton step that moves no log-odds further than this cannot raise the loss


def exact_probabilities(margins: Array) -> Array:
    return np.asarray(expit(margins.astype(np.float64)))


def fast_probabilities(margins: Array) -> Array:
    """For single precision, where it is the faster, but with no relative precision near 0."""
    predicted: Array = margins * 0.5
    np.tanh(predicted, out=predicted)
    predicted *= 0.5
    predicted += 0.5
    return predicted


@dataclass(frozen=True)
class InverseHessian:
    """Diagonal, but for the `head` columns, where it is `root @ root.T`."""

    diagonal: Array
    head: Array
    root: Array  # upper triangular

    def __call__(self, vector: Array) -> Array:
        is_whole = len(self.head) == len(vector)
        block = blas.dtrmv(self.root, blas.dtrmv(self.root, vector if is_whole else vector[self.head], trans=1))
        if is_whole:
            return np.asarray(block)
        result = vector * self.diagonal
        result[self.head] = block
        return np.asarray(result)

    @cached_property
    def block(self) -> Array:
        return np.asarray(self.root @ self.root.T)

    def variances(self) -> Array:
        """The diagonal."""
        variances = self.diagonal.copy()
        variances[self.head] = np.einsum("ij,ij->i", self.root, self.root)
        return variances


@dataclass(frozen=True)
class Anchor:
    rows: Array
    weights: Array
    _inverse: list[InverseHessian] = field(default_factory=list, repr=False, compare=False)

    def inverse(self, matrix: Matrix, training: Matrix | None = None) -> InverseHessian:
        """`training` is `matrix[self.rows]`, if the caller has that."""
        if not self._inverse:
            training = take_rows(matrix, self.rows) if training is None else training
            self._inverse.append(_invert_hessian(training, self.weights))
        return self._inverse[0]


@dataclass(frozen=True)
class Logistic(BinaryScorer):
    weights: Array  # the last is the intercept
    anchor: Anchor

    @classmethod
    def of(cls, weights: Array) -> "Logistic":
        """For weights that another solver found."""
        return cls(weights, Anchor(np.zeros(0, dtype=np.int32), weights))

    @property
    def linear(self) -> "Logistic":
        return self

    def decision_function(self, matrix: Matrix) -> Array:
        return np.asarray(matrix @ self.weights.astype(matrix.dtype))

    def to_json(self) -> Json:
        anchor = {"rows": pack(self.anchor.rows.astype(np.int32)), "weights": pack(self.anchor.weights)}
        return {"kind": "logistic", "weights": pack(self.weights), "anchor": anchor}

    @classmethod
    def from_json(cls, stored: Json) -> "Logistic":
        return cls(
            unpack(stored["weights"]), Anchor(unpack(stored["anchor"]["rows"]), unpack(stored["anchor"]["weights"]))
        )

    def adopt(self, earlier: "Logistic | None") -> None:
        """Take over the inverse that an earlier copy has built for the same anchor."""
        if (
            earlier
            and not self.anchor._inverse
            and np.array_equal(earlier.anchor.rows, self.anchor.rows)
            and np.array_equal(earlier.anchor.weights, self.anchor.weights)
        ):
            self.anchor._inverse.extend(earlier.anchor._inverse)


def fit_logistic(
    matrix: Matrix, rows: Array, labels: Array, start: Logistic | None = None, tolerance: float = TOLERANCE
) -> Logistic:
    """Fit on `matrix[rows]`, whose last column is ones. `labels` must hold both 0 and 1."""
    is_whole = len(rows) == matrix.shape[0] and matrix.dtype == np.float64 and (rows == np.arange(len(rows))).all()
    training, targets = matrix if is_whole else take_rows(matrix, rows), labels.astype(np.float64)
    weights = start.weights if start else np.zeros(matrix.shape[1])
    stale = start is None or abs(len(rows) - len(start.anchor.rows)) > 0.2 * len(rows)
    anchor = start.anchor if start and not stale else Anchor(rows, weights)
    # With long sparse rows, as of text, an anchor costs as much as many steps and saves few.
    patience = _STEPS_PER_ANCHOR * (8 if getattr(training, "nnz", 0) > _LONG_ROW * len(rows) else 1)
    steps = patience if start else patience // 3
    for _ in range(_MAX_ANCHORS):
        inverse = anchor.inverse(matrix, training if anchor.rows is rows else None)
        weights, converged = _descend(training, targets, weights, inverse, steps, tolerance)
        if converged:
            return Logistic(weights, anchor)
        anchor, steps = Anchor(rows, weights), patience
    raise FairloopError(_UNSOLVED)


def _descend(
    training: Matrix, labels: Array, weights: Array, inverse: InverseHessian, steps: int, tolerance: float
) -> tuple[Array, bool]:
    by_column = transposed(training)
    margins = training @ weights
    direction = last_gradient = np.zeros(len(weights))
    last_decrement, length = np.inf, 0.0
    for _ in range(steps):
        predicted = expit(margins)
        gradient = by_column @ (predicted - labels)
        gradient[:-1] += weights[:-1]
        newton = inverse(gradient)
        decrement = blas.ddot(gradient, newton)  # at a third of the cost of calling `@`
        if decrement < tolerance:
            return weights - min(1.0, length) * newton, True  # this last step costs no pass over the rows
        carried = (decrement - blas.ddot(last_gradient, newton)) / last_decrement
        direction = carried * direction - newton if carried > 0 else -newton
        if (slope := blas.ddot(gradient, direction)) >= 0:
            direction, slope = -newton, -decrement
        moves = training @ direction
        penalty = blas.ddot(direction, direction, n=len(direction) - 1)
        length = -slope / (blas.ddot(predicted * moves, (1 - predicted) * moves) + penalty + 1e-12)
        furthest = abs(moves.item(blas.idamax(moves)))
        if length * furthest > SAFE_MOVE:
            loss = _loss(margins, labels, weights)
            while length * furthest > SAFE_MOVE and (
                _loss(margins + length * moves, labels, weights + length * direction) > loss + 0.1 * length * slope
            ):
                length /= 2
        weights = weights + length * direction
        margins = blas.daxpy(moves, margins, a=length)
        last_gradient, last_decrement = gradient, decrement
    return weights, False


def _loss(margins: Array, labels: Array, weights: Array) -> float:
    return float(np.logaddexp(0, margins).sum() - labels @ margins + weights[:-1] @ weights[:-1] / 2)


def _invert_hessian(training: Matrix, weights: Array) -> InverseHessian:
    predicted = expit(training @ weights)
    curvature = np.maximum(predicted * (1 - predicted), 1e-6)
    penalty = np.append(np.ones(len(weights) - 1), 1e-6)
    from_rows = _weighted_squares(training, curvature)
    ranked = np.argsort(-from_rows[:-1], kind="stable")[: _DENSE_COLUMNS - 1]
    head = np.append(np.sort(ranked[from_rows[ranked] > 0]), len(weights) - 1)
    hessian = _upper_products(training, head, np.sqrt(curvature))
    hessian[np.diag_indices(len(head))] += penalty[head]
    factor, failed = lapack.dpotrf(hessian, overwrite_a=True)
    if failed or not np.isfinite(from_rows).all():
        raise FairloopError(_UNSOLVED)
    return InverseHessian(1 / (from_rows + penalty), head, lapack.dtrtri(factor, overwrite_c=True)[0])


def _weighted_squares(training: Matrix, curvature: Array) -> Array:
    """Summed by column."""
    if isinstance(training, np.ndarray):
        return np.asarray(sum(curvature[rows] @ np.square(training[rows]) for rows in _blocks(len(curvature))))
    squares = np.square(training.data) * curvature.repeat(np.diff(training.indptr))
    return np.bincount(training.indices, squares, training.shape[1])


def _upper_products(training: Matrix, columns: Array, scales: Array) -> Array:
    """Of each two of the columns, with each row scaled. Only the upper triangle is to be read."""
    own = training if len(columns) == training.shape[1] or isinstance(training, np.ndarray) else training[:, columns]
    if not isinstance(own, np.ndarray) and _SPARSE_FROM * own.nnz <= len(columns) * len(scales):
        scaled = type(own)((own.data * scales.repeat(np.diff(own.indptr)), own.indices, own.indptr), own.shape)
        return dense(scaled.T @ scaled)
    products = np.zeros((len(columns), len(columns)), order="F")
    for rows in _blocks(len(scales)):
        block = dense(own[rows]) if own.shape[1] == len(columns) else take_unchecked(own[rows], columns, 1)
        products = blas.dsyrk(1.0, (block * scales[rows, None]).T, beta=1.0, c=products, overwrite_c=True)
    return products


def _blocks(rows: int) -> list[slice]:
    return [slice(start, start + _BLOCK_ROWS) for start in range(0, max(rows, 1), _BLOCK_ROWS)]
