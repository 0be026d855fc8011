"""What a model would make of its own training rows, had it not seen them.

A learner may know its training rows by heart, so its decisions on them say nothing about new people. Leaving those rows
out would be as wrong, since strategies choose the hard ones. Each is therefore scored by a fit without it.
"""

from dataclasses import dataclass

import numpy as np

from fairloop.arrays import Array, Json, Matrix, dense, take_rows
from fairloop.learners.base import BinaryScorer, Learner, Scorer
from fairloop.learners.logistic import Anchor, Logistic, exact_probabilities

_FOLDS = 3


@dataclass(frozen=True, eq=False)
class KnownMargins(BinaryScorer):
    """Stands in for a scorer on one set of rows, so that a decision rule can be applied to them."""

    margins: Array

    def decision_function(self, matrix: Matrix) -> Array:
        return self.margins

    def to_json(self) -> Json:
        raise TypeError("These scores are of certain rows only, and cannot be stored as a model.")


def held_out_margins(learner: Learner, scorer: Scorer, matrix: Matrix, rows: Array, labels: Array) -> Array:
    """The log-odds of each of the training `rows`, by a fit that leaves it out."""
    if learner.is_linear and scorer.linear:
        return _leave_one_out(scorer.linear, matrix, rows, labels == 1)
    if (known := learner.out_of_fold(scorer, matrix, rows)) is not None:
        return known
    margins, folds = np.zeros(len(rows)), np.arange(len(rows)) % _FOLDS
    for fold in range(min(_FOLDS, len(rows))):
        others = labels[folds != fold]
        if np.ptp(others):
            fitted = learner.fit(matrix, rows[folds != fold], others)
            margins[folds == fold] = fitted.decision_function(take_rows(matrix, rows[folds == fold], matrix.dtype))
        else:
            margins[folds == fold] = 1 if others[0] == 1 else -1
    return margins


def _leave_one_out(model: Logistic, matrix: Matrix, rows: Array, positive: Array) -> Array:
    """One Newton step away from each row, which needs no refit (Rad and Maleki, 2020)."""
    training, inverse = take_rows(matrix, rows), Anchor(rows, model.weights).inverse(matrix)
    margins, head, tail = model.decision_function(training), dense(training[:, inverse.head]), inverse.diagonal.copy()
    tail[inverse.head] = 0
    reach = ((head @ inverse.block) * head).sum(axis=1) + (training * training) @ tail
    predicted = exact_probabilities(margins)
    return np.asarray(margins - reach * (positive - predicted) / (1 - reach * predicted * (1 - predicted)).clip(0.05))
