"""Pickers that ask what the model would be after one more label."""

import numpy as np

from fairloop.arrays import Array, Matrix, dense
from fairloop.evidence.uses import VALIDATION
from fairloop.strategies.base import Round
from fairloop.strategies.candidates import best_of, filled, reference_rows, uncertain_rows
from fairloop.strategies.refits import AddedLabel
from fairloop.strategies.surrogate import Surrogate, surrogates

_ERROR_SHORTLIST, _VARIANCE_SHORTLIST, _REFERENCE = 128, 512, 1000
_FAL_SHORTLIST, _FAL_SHORTLIST_FOR_REFITS = 64, 16
_NEWTON_STEPS = 6
_FEW_ROWS = 500  # with more training rows than this, FAL makes do with the closed form


def expected_error_scores(model: Surrogate, points: Matrix, reference: Matrix) -> Array:
    """The mean entropy over the reference rows that is expected once each point is labeled (Roy and McCallum, 2001)."""
    points, reference, losses = model.narrowed(points), model.narrowed(reference).astype(np.float64), []
    for weights in model.refitted(points, _NEWTON_STEPS):
        distances = np.abs(reference @ weights)
        odds = np.exp(-distances)
        losses.append((np.log1p(odds) + distances * odds / (1 + odds)).mean(axis=0))
    probabilities = model.predict_proba(points)
    return np.asarray((1 - probabilities) * losses[0] + probabilities * losses[1])


def expected_error(context: Round, size: int) -> Array:
    def choose(size: int) -> Array:
        rows = uncertain_rows(context, size, _ERROR_SHORTLIST)
        points, reference = context.data.matrix[rows], context.data.matrix[reference_rows(context, _REFERENCE)]
        losses = [expected_error_scores(model, points, reference) for model in surrogates(context, points)]
        return best_of(context, rows, -np.sum(losses, axis=0), size)

    return filled(context, size, choose)


class Variances:
    """How far each point would lower the variance of the predictions on the reference rows (Schein and Ungar, 2007).

    A point's Fisher information does not depend on its label, so picks are taken into account at once.
    """

    def __init__(self, model: Surrogate, points: Matrix, reference: Matrix) -> None:
        points, reference = model.narrowed(points), model.narrowed(reference)
        probabilities, theirs = model.predict_proba(points), model.predict_proba(reference)
        self._columns = dense(points).T * np.sqrt(probabilities * (1 - probabilities))
        self._solved = model.solved(self._columns)
        self._leverages = np.einsum("ij,ij->j", self._columns, self._solved)
        slopes = reference * (theirs * (1 - theirs) / np.sqrt(len(theirs)))[:, None]
        if isinstance(slopes, np.ndarray):  # the same sums of squares, from as few rows as there are columns
            slopes = np.linalg.qr(slopes, mode="r")
        self._effects = slopes @ self._solved

    def falls(self) -> Array:
        return np.asarray(np.einsum("ij,ij->j", self._effects, self._effects) / (1 + self._leverages))

    def take(self, place: int) -> None:
        """Update the inverse Hessian by Sherman and Morrison's formula."""
        overlaps = self._solved[:, place] @ self._columns
        shares = overlaps / (1 + self._leverages[place])
        self._solved -= np.outer(self._solved[:, place], shares)
        self._effects -= np.outer(self._effects[:, place], shares)
        self._leverages -= overlaps * shares


def variance_reduction(context: Round, size: int) -> Array:
    def choose(size: int) -> Array:
        rows = uncertain_rows(context, size, _VARIANCE_SHORTLIST)
        points, reference = context.data.matrix[rows], context.data.matrix[reference_rows(context, _REFERENCE)]
        classes = [Variances(model, points, reference) for model in surrogates(context, points)]
        places: list[int] = []
        for _ in range(min(size, len(rows))):
            for variances in classes if places else ():
                variances.take(places[-1])
            falls = np.sum([variances.falls() for variances in classes], axis=0)
            falls[places] = -1
            places.append(int(falls.argmax()))
        return np.asarray(rows[places])

    return filled(context, size, choose)


def _gaps(context: Round, decisions: Array) -> Array:
    """The validation gap for each line of positive decisions, over the groups that steer and have the rate."""
    sample, groups = context.validation, len(context.data.group_names)
    cells = sample.groups * 2 + (sample.labels == 1)
    positive = np.array([np.bincount(cells[line], minlength=2 * groups) for line in decisions])
    counts = np.stack([np.bincount(cells, minlength=2 * groups) - positive, positive], axis=-1)
    counts = counts.reshape(-1, groups, 2, 2)[:, context.data.design.large_groups]
    gaps = np.zeros(len(decisions))
    for rate in context.settings.goal.rates:
        rates = rate.values(counts)
        gaps = np.fmax(gaps, np.fmax.reduce(rates, axis=1, initial=0) - np.fmin.reduce(rates, axis=1, initial=1))
    return gaps


def expected_gaps(context: Round, rows: Array) -> Array:
    """The validation gap that is expected once each row is labeled, over its two likeliest labels."""
    points = context.data.matrix[rows]
    probabilities = context.model.predict_proba(points)
    if context.data.learner.is_linear:
        (model,) = surrogates(context, points)
        refitted = model.refitted(model.narrowed(points), _NEWTON_STEPS if len(model.labels) <= _FEW_ROWS else 0)
        judged = model.narrowed(context.validation.matrix)
        decisions = np.concatenate([(judged @ weights > 0).T for weights in refitted])
    else:
        labels = np.argsort(-probabilities, axis=1, kind="stable")[:, :2]
        probabilities = np.take_along_axis(probabilities, labels, axis=1)
        changes = [
            AddedLabel(row, label) for side in labels.T.tolist() for row, label in zip(rows.tolist(), side, strict=True)
        ]
        decisions = (
            context.refit(changes, None if context.data.design.validation_table else context.rows_in(VALIDATION)) == 1
        )
    return np.asarray(
        (_gaps(context, decisions).reshape(2, -1).T * probabilities).sum(axis=1) / probabilities.sum(axis=1)
    )


def fal(context: Round, size: int) -> Array:
    """FAL (Anahideh, Asudeh and Thirumuruganathan, 2022): of the most uncertain rows, those that promise fairness."""

    def choose(size: int) -> Array:
        if context.data.learner.is_linear:
            rows = uncertain_rows(context, size, _FAL_SHORTLIST)
        else:  # each row costs two fits
            size = min(size, max(_FAL_SHORTLIST, context.settings.shortlist or 0) // 2)
            rows = uncertain_rows(context, size, _FAL_SHORTLIST_FOR_REFITS)
        gaps = expected_gaps(context, rows) if len(context.validation.labels) else np.zeros(len(rows))
        return np.asarray(rows[np.argsort(gaps.round(12), kind="stable")[:size]])

    return filled(context, size, choose)
