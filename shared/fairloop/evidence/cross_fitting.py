"""A model of the label, which says where labels tell most and fills in the rows that have none.

It only saves labels: estimates are unbiased however wrong it is. That needs each row's probability to come from a fit
that never saw the row's own label, so rows are split into folds (cross-fitting).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, log_expit, logit, ndtri, softmax

from fairloop.arrays import Array, Matrix, take_rows

FOLDS = 5
_MAX_MARGIN = 7.0
_KNOTS = (-2.0, 2.0)
_OWN_TERMS = 30  # the largest groups get terms of their own
# Precisions of the priors that nothing needs correcting, for a guess that may be anything and for a calibrated one.
_SHARED_PRECISIONS = (0.3, 1, 3, 10, 10), (8, 30, 30, 50, 50)  # the level, the decision's effect, the slope, its bends
_OWN_PRECISIONS = (1, 6, 40), (8, 60, 300)  # the first three, for each group
_COVARIATE_PRECISIONS = (0.5,), (4,)
_MIN_FEATURE_LABELS = 80
_FEATURE_PRECISIONS = (3.0, 15.0, 100.0)
_STEPS = 12
_UNTRIED_TRUST = 0.7  # the weight of the first guess, before any label has tested it


@dataclass(frozen=True, eq=False)
class CrossFittedModel:
    """Recalibrates a first guess for each decision and group, and adds what the features tell beyond it."""

    margins: Array  # a first guess at each row's log-odds
    decisions: Array
    groups: Array  # codes from 0
    features: Matrix | None = None
    covariates: Array | None = None  # a few columns of about unit size, which are expected to matter

    @cached_property
    def _terms(self) -> Array:
        """The columns that recalibrate the guess."""
        margins = np.clip(self.margins, -_MAX_MARGIN, _MAX_MARGIN)
        signs = self.decisions - 0.5
        bends = [np.minimum(margins - _KNOTS[0], 0), np.maximum(margins - _KNOTS[1], 0)]
        covariates = [] if self.covariates is None else [self.covariates]
        return np.column_stack([np.ones(len(signs)), signs, margins, *bends, *covariates]).astype(np.float32)

    @cached_property
    def _own(self) -> Array:
        sizes = np.bincount(self.groups)
        ranks = np.argsort(np.argsort(-sizes, kind="stable"))
        return np.minimum(ranks, _OWN_TERMS)[self.groups]

    def probabilities(self, rows: Array, labels: Array) -> Array:
        """Each row's probability of a positive label, learned from the `labels` of `rows`, less its own."""
        shared = self._terms
        margins = shared[:, 2].astype(float)
        if not len(rows):
            return np.asarray(expit(_UNTRIED_TRUST * margins))
        folds, count = np.arange(len(margins)) % FOLDS, int(self._own.max()) + 1
        teaches = (folds[rows, None] != np.arange(FOLDS)).astype(float)
        terms, own_terms = shared.shape[1], len(_OWN_PRECISIONS[0])
        own = np.eye(count)[self._own[rows], :, None] * shared[rows, None, :own_terms]
        design = np.hstack([shared[rows], own.reshape(len(rows), -1)])
        priors = zip(_SHARED_PRECISIONS, _COVARIATE_PRECISIONS, _OWN_PRECISIONS, strict=True)
        fits = [
            _newton(
                design, margins[rows], labels, teaches, np.array(first + more * (terms - len(first)) + each * count)
            )
            for first, more, each in priors
        ]
        beliefs = softmax([evidence for _, evidence in fits], axis=0)
        weights = np.einsum("pf,pfc->fc", beliefs, [fit for fit, _ in fits])
        fitted = margins[rows, None] + design @ weights.T
        slopes = np.repeat(weights[:, None, :terms], count, axis=1)  # by [fold, group, term]
        slopes[:, :, :own_terms] += weights[:, terms:].reshape(FOLDS, count, own_terms)
        margins += np.einsum("ij,ij->i", shared, slopes.reshape(-1, terms)[folds * count + self._own])
        if (
            self.features is not None
            and len(rows) >= _MIN_FEATURE_LABELS
            and (found := _feature_weights(take_rows(self.features, rows), fitted, labels, teaches))
        ):
            by_fold = self.features @ found[0].astype(self.features.dtype) - found[1]
            margins += by_fold[np.arange(len(folds)), folds]
        return np.asarray(expit(np.clip(margins, -_MAX_MARGIN, _MAX_MARGIN)))


def _newton(design: Array, offsets: Array, labels: Array, teaches: Array, precisions: Array) -> tuple[Array, Array]:
    """Penalised logistic weights by [fold, column], and each fold's log evidence for the prior (Laplace's method)."""
    signs = 2.0 * labels[:, None] - 1

    def losses(weights: Array) -> Array:
        fit = log_expit(signs * (offsets[:, None] + design @ weights.T)) * teaches
        return np.asarray(weights**2 @ precisions / 2 - fit.sum(axis=0))

    weights = np.zeros((teaches.shape[1], len(precisions)))
    loss = losses(weights)
    for _ in range(_STEPS):
        predicted = expit(offsets[:, None] + design @ weights.T)
        gradients = ((labels[:, None] - predicted) * teaches).T @ design - weights * precisions
        hessians = (design.T * (predicted * (1 - predicted) * teaches).T[:, None]) @ design + np.diag(precisions)
        steps = np.linalg.solve(hessians, gradients[..., None])[..., 0]
        while ((tried := losses(weights + steps)) > loss + 1e-6).any():
            steps[tried > loss + 1e-6] /= 2
        weights += steps
        if (loss - tried).max() < 0.05:
            break
        loss = tried
    return weights, (np.log(precisions).sum() - np.linalg.slogdet(hessians)[1]) / 2 - tried


def _feature_weights(features: Matrix, margins: Array, labels: Array, teaches: Array) -> tuple[Array, Array] | None:
    """What the features add to each fold's `margins`, as weights and an offset; None if they add nothing.

    One Newton step of a ridge fit, by conjugate gradients, for all folds and penalties at once.
    """
    predicted = expit(margins)
    tries = len(_FEATURE_PRECISIONS)
    curvature = np.tile(predicted * (1 - predicted) * teaches, tries)
    precisions = np.repeat(_FEATURE_PRECISIONS, FOLDS)
    means = features.T @ curvature / (curvature.sum(axis=0) + 1e-9)

    def moves(weights: Array) -> Array:
        return np.asarray(features @ weights - (means * weights).sum(axis=0))

    errors = np.tile((labels[:, None] - predicted) * teaches, tries)
    residual = features.T @ errors - means * errors.sum(axis=0)
    weights, direction, size = np.zeros_like(residual), residual.copy(), (residual**2).sum(axis=0) + 1e-30
    for _ in range(_STEPS):
        image = features.T @ (curvature * moves(direction)) + precisions * direction
        step = size / ((direction * image).sum(axis=0) + 1e-30)
        weights += step * direction
        residual -= step * image
        size, before = (residual**2).sum(axis=0) + 1e-30, size
        direction = residual + size / before * direction
    tried = np.hstack([margins, np.tile(margins, tries) + moves(weights)]).reshape(len(labels), tries + 1, FOLDS)
    held_out = (tried * (1 - teaches)[:, None]).sum(axis=2)
    best = int(((labels[:, None] - expit(held_out)) ** 2).sum(axis=0).argmin())
    chosen = slice((best - 1) * FOLDS, best * FOLDS)
    return (weights[:, chosen], (means * weights).sum(axis=0)[chosen]) if best else None


def margins_from(scores: Array, decisions: Array) -> Array:
    """Any score as rough log-odds, whatever its scale or direction. Where it is missing, the decision stands in."""
    margins, given = 2.0 * decisions - 1, np.isfinite(scores)
    values, yes = scores[given].astype(float), decisions[given] == 1
    if not len(values) or not np.ptp(values):
        return margins
    if values.min() >= 0 and values.max() <= 1:
        guesses = logit(values.clip(1e-6, 1 - 1e-6))
    else:
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        guesses = 2 * ndtri((counts.cumsum() - counts / 2) / len(values))[places]
    if 0 < yes.sum() < len(yes) and guesses[yes].mean() < guesses[~yes].mean():
        guesses = -guesses
    if values.min() < 0 or values.max() > 1:  # ranks do not say where the odds are even, but the decisions do
        guesses -= np.quantile(guesses, 1 - yes.mean())
    margins[given] = guesses
    return margins
