"""Pickers that need only the model's probabilities, or nothing."""

from collections.abc import Callable

import numpy as np
from scipy.special import entr

from fairloop.arrays import Array, Matrix
from fairloop.strategies.base import Round
from fairloop.strategies.boundary import MIN_CELLS
from fairloop.strategies.picking import best_rows


def entropy_scores(probabilities: Array) -> Array:
    return np.asarray(entr(probabilities).sum(axis=1))


def margin_scores(probabilities: Array) -> Array:
    """One less the lead of the likeliest class over the next."""
    likeliest = np.partition(probabilities, -2, axis=1)[:, -2:] if probabilities.shape[1] > 2 else probabilities
    return np.asarray(1 - np.abs(likeliest[:, 1] - likeliest[:, 0]))


def least_confidence_scores(probabilities: Array) -> Array:
    return np.asarray(1 - probabilities.max(axis=1))


def expected_gradient_scores(probabilities: Array, matrix: Matrix) -> Array:
    """The length of the gradient that a row would give a softmax layer, averaged over its possible labels."""
    by_class = np.ascontiguousarray(probabilities.T)
    residuals = np.sqrt(np.maximum((by_class**2).sum(axis=0) + 1 - 2 * by_class, 0))
    return np.asarray((by_class * residuals).sum(axis=0) * np.sqrt(squared_lengths(matrix)))


def squared_lengths(matrix: Matrix) -> Array:
    if isinstance(matrix, np.ndarray):
        return np.asarray(np.einsum("ij,ij->i", matrix, matrix))
    return np.asarray(matrix.power(2) @ np.ones(matrix.shape[1], matrix.dtype))


def _most_uncertain(context: Round, size: int, scores_of: Callable[[Array], Array]) -> Array:
    data, linear = context.data, context.model.linear
    if linear and isinstance(data.matrix, np.ndarray) and data.matrix.size >= MIN_CELLS:
        return data.boundary.nearest(linear.weights, context.free, size)
    if context.data.n_classes == 2:  # all three measures give this order
        scores = np.copysign(context.margins(), -1)
    else:
        scores = scores_of(context.model.predict_proba(context.data.matrix))
    return best_rows(context.data, scores, context.free, size)


def entropy(context: Round, size: int) -> Array:
    return _most_uncertain(context, size, entropy_scores)


def margin(context: Round, size: int) -> Array:
    return _most_uncertain(context, size, margin_scores)


def least_confidence(context: Round, size: int) -> Array:
    return _most_uncertain(context, size, least_confidence_scores)


def expected_gradient(context: Round, size: int) -> Array:
    scores = expected_gradient_scores(context.model.predict_proba(context.data.matrix), context.data.matrix)
    return best_rows(context.data, scores, context.free, size)


def at_random(context: Round, size: int) -> Array:
    return best_rows(context.data, context.random.random(len(context.free), dtype=np.float32), context.free, size)
