"""A picker that sends labels to the classes that the model serves worst."""

import numpy as np

from fairloop.arrays import Array
from fairloop.evidence.uses import TRAINING
from fairloop.strategies.base import Round
from fairloop.strategies.picking import best_rows

_TINY = 1e-12


def class_accuracies(context: Round) -> Array:
    """On the validation sample or, until there is one, the training rows. Under attack, for a robust model."""
    matrix, labels = context.validation.matrix, context.validation.labels
    if not len(labels):
        rows = context.rows_in(TRAINING)
        matrix, labels = context.data.matrix[rows], context.labels[rows]
    classes = context.data.n_classes
    if hasattr(context.model, "robust_hits"):
        hits = context.model.robust_hits(matrix, labels)
    else:
        hits = np.bincount(labels[context.model.predict(matrix) == labels], minlength=classes)
    return np.asarray((hits + 1) / (np.bincount(labels, minlength=classes) + 2))  # a row or two prove little


def weakest_class(context: Round, size: int) -> Array:
    """Each class gets labels by the square of its error rate, from rows that it may own and the model doubts."""
    chances = context.model.predict_proba(context.data.matrix)
    shares = (1 - class_accuracies(context)) ** 2 / (chances.mean(axis=0) + _TINY)
    need = np.log((chances @ shares) * (1 - chances.max(axis=1)) + _TINY)
    # Gumbel noise makes this a weighted draw. The neediest rows alone are so alike that they harm the model.
    return best_rows(context.data, need + context.random.gumbel(size=len(need)), context.free, size)
