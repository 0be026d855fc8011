"""L2 logistic regression (C = 1, free intercept) that refits in a few steps after a small change.

The solver is conjugate gradients, preconditioned by the inverse Hessian at an anchor: an earlier
fit's rows and weights. The anchor is stored with the model, so every process rebuilds the same
inverse and reaches the same weights, bit for bit.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import linalg
from scipy.special import expit

from fairloop.arrays import Array, Json, Matrix, dense, pack, take_rows, transposed, unpack
from fairloop.errors import FairloopError
from fairloop.learners.base import BinaryScorer

TOLERANCE = 2e-4  # on the Newton decrement, which is about twice the loss still to gain
ROUGH_TOLERANCE = 1e-2  # for fits that only guide
_DENSE_COLUMNS = 256  # columns of least curvature are nearly diagonal, and are treated so
_STEPS_PER_ANCHOR = 12
_LONG_ROW = 48  # entries
_DENSE_ROW = 24  # entries in the head, from which a dense product is the faster
_MAX_ANCHORS = 100
SAFE_MOVE = 1.5  # a Newton step that moves no log-odds further than this cannot raise the loss


def exact_probabilities(margins: Array) -> Array:
    return np.asarray(expit(margins.astype(np.float64)))


def fast_probabilities(margins: Array) -> Array:
    """Several times as fast as `exact_probabilities`, but with no relative precision near 0."""
    predicted: Array = margins * 0.5
    np.tanh(predicted, out=predicted)
    predicted *= 0.5
    predicted += 0.5
    return predicted


@dataclass(frozen=True)
class InverseHessian:
    diagonal: Array
    head: Array
    block: Array

    def __call__(self, vector: Array) -> Array:
        if len(self.head) == len(vector):
            return np.asarray(self.block @ vector)
        result = vector * self.diagonal
        result[self.head] = self.block @ vector[self.head]
        return np.asarray(result)

    def variances(self) -> Array:
        """The diagonal."""
        variances = self.diagonal.copy()
        variances[self.head] = self.block.diagonal()
        return variances


@dataclass(frozen=True)
class Anchor:
    rows: Array
    weights: Array
    _inverse: list[InverseHessian] = field(default_factory=list, repr=False, compare=False)

    def inverse(self, matrix: Matrix) -> InverseHessian:
        if not self._inverse:
            self._inverse.append(_invert_hessian(take_rows(matrix, self.rows), self.weights))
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
    training = take_rows(matrix, rows)
    weights = start.weights if start else np.zeros(matrix.shape[1])
    stale = start is None or abs(len(rows) - len(start.anchor.rows)) > 0.2 * len(rows)
    anchor = start.anchor if start and not stale else Anchor(rows, weights)
    # With long sparse rows, as of text, an anchor costs as much as many steps and saves few.
    patience = _STEPS_PER_ANCHOR * (8 if getattr(training, "nnz", 0) > _LONG_ROW * len(rows) else 1)
    steps = patience if start else patience // 3
    for _ in range(_MAX_ANCHORS):
        weights, converged = _descend(
            training, labels.astype(np.float64), weights, anchor.inverse(matrix), steps, tolerance
        )
        if converged:
            return Logistic(weights, anchor)
        anchor, steps = Anchor(rows, weights), patience
    raise FairloopError("The logistic model did not converge. Look for extreme values in the number columns.")


def _descend(
    training: Matrix, labels: Array, weights: Array, inverse: InverseHessian, steps: int, tolerance: float
) -> tuple[Array, bool]:
    by_column = transposed(training)
    margins = training @ weights
    direction = last_gradient = np.zeros(len(weights))
    last_decrement, length = np.inf, 0.0
    for _ in range(steps):
        predicted = fast_probabilities(margins)
        gradient = by_column @ (predicted - labels)
        gradient[:-1] += weights[:-1]
        newton = inverse(gradient)
        decrement = gradient @ newton
        if decrement < tolerance:
            return weights - min(1.0, length) * newton, True  # this last step costs no pass over the rows
        direction = max(0.0, (decrement - last_gradient @ newton) / last_decrement) * direction - newton
        slope = gradient @ direction
        if slope >= 0:
            direction, slope = -newton, -decrement
        moves = training @ direction
        squares = moves * moves
        length = -slope / ((predicted - predicted * predicted) @ squares + direction[:-1] @ direction[:-1] + 1e-12)
        furthest = math.sqrt(squares.max())
        if length * furthest > SAFE_MOVE:
            loss = _loss(margins, labels, weights)
            while length * furthest > SAFE_MOVE and (
                _loss(margins + length * moves, labels, weights + length * direction) > loss + 0.1 * length * slope
            ):
                length /= 2
        weights = weights + length * direction
        margins += length * moves
        last_gradient, last_decrement = gradient, decrement
    return weights, False


def _loss(margins: Array, labels: Array, weights: Array) -> float:
    return float(np.logaddexp(0, margins).sum() - labels @ margins + weights[:-1] @ weights[:-1] / 2)


def _invert_hessian(training: Matrix, weights: Array) -> InverseHessian:
    predicted = expit(training @ weights)
    curvature = np.maximum(predicted * (1 - predicted), 1e-6)
    penalty = np.append(np.ones(len(weights) - 1), 1e-6)
    from_rows = (training**2).T @ curvature
    ranked = np.argsort(-from_rows[:-1], kind="stable")[: _DENSE_COLUMNS - 1]
    head = np.append(np.sort(ranked[from_rows[ranked] > 0]), len(weights) - 1)
    own = training[:, head]
    scaled = (dense(own) if getattr(own, "nnz", 0) > _DENSE_ROW * len(predicted) else own) * np.sqrt(curvature)[:, None]
    hessian = dense(scaled.T @ scaled) + np.diag(penalty[head])
    block = linalg.cho_solve(linalg.cho_factor(hessian), np.eye(len(head)))
    return InverseHessian(1 / (from_rows + penalty), head, block)
