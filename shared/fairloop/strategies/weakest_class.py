"""A picker that sends labels to the classes that the model serves worst."""

from typing import Protocol, runtime_checkable

import numpy as np

from fairloop.arrays import Array, Matrix
from fairloop.evidence.uses import TRAINING
from fairloop.strategies.base import Round
from fairloop.strategies.picking import best_rows

_TINY = 1e-12


@runtime_checkable
class RobustScorer(Protocol):
    def robust_hits(self, matrix: Matrix, labels: Array) -> Array:
        """How many rows of each class are classified correctly under attack."""


def class_accuracies(context: Round) -> Array:
    """On the validation sample or, until there is one, the training rows. Under attack, for a robust model."""
    matrix, labels = context.validation.matrix, context.validation.labels
    if not len(labels):
        rows = context.rows_in(TRAINING)
        matrix, labels = context.data.matrix[rows], context.labels[rows]
    classes = context.data.n_classes
    if isinstance(context.model.scorer, RobustScorer):
        hits = context.model.scorer.robust_hits(matrix, labels)
    else:
        hits = np.bincount(labels[context.model.predict(matrix) == labels], minlength=classes)
    return np.asarray((hits + 1) / (np.bincount(labels, minlength=classes) + 2))  # a row or two prove little


def weakest_class(context: Round, size: int) -> Array:
    """Each class gets labels by the square of its error rate, from rows that it may own and the model doubts."""
    probabilities = context.model.predict_proba(context.data.matrix)
    shares = (1 - class_accuracies(context)) ** 2 / (probabilities.mean(axis=0) + _TINY)
    need = np.log((probabilities @ shares) * (1 - probabilities.max(axis=1)) + _TINY)
    # Gumbel noise makes this a weighted draw. The neediest rows alone are so alike that they harm the model.
    return best_rows(context.data, need + context.random.gumbel(size=len(need)), context.free, size)
