"""The `auto` learner: an additive model, with boosted trees on top that grow with the labels.

The trees start from half of the additive model's log-odds, so that they share the work and do not only chase its
noise. Cross-validation then sets the weight of each part, which calibrates their sum however the rows were picked.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from fairloop.arrays import Array, Json, Matrix, pack, remembered, take_rows, take_unchecked, unpack
from fairloop.learners.additive import Additive, AdditiveBasis, Curve
from fairloop.learners.base import BinaryScorer, Learner, Scorer
from fairloop.learners.dense_columns import BLOCK_ROWS, DenseColumns
from fairloop.learners.logistic import Logistic
from fairloop.learners.trees import MAX_LEAVES, Trees, fit_trees, tree_columns

_FOLDS = 3
_MIN_TREE_ROWS, _MAX_TREES = 100, 300
_ROWS_PER_LEAF, _MIN_LEAVES = 300, 6
_ADDITIVE_SHARE = 0.5
# The blend's scale, its tilt from the trees (-1) to the additive model (1), and its shift.
_BLEND_PRIOR, _BLEND_PRECISION, _MIN_SCALE = np.array([1.0, 0, 0]), np.diag([4.0, 10, 1]), 0.2


class OutOfFold(NamedTuple):
    """The training rows, and the log-odds of each from a fit that did not see it."""

    rows: Array
    margins: Array


@dataclass(frozen=True)
class Boosted(BinaryScorer):
    """Log-odds as `additive + tree_weight * trees`."""

    additive: Additive
    trees: Trees | None = None
    tree_weight: float = 1.0
    out_of_fold: OutOfFold | None = None

    @remembered
    def decision_function(self, matrix: Matrix) -> Array:
        return np.asarray(margins_of([self], matrix)[0])

    def to_json(self) -> Json:
        curves = [[curve.column, curve.knots.tolist(), curve.values.tolist()] for curve in self.additive.curves]
        return {
            "kind": "boosted",
            "weights": pack(self.additive.weights),
            "curves": curves,
            "trees": self.trees and {"columns": self.trees.columns.tolist(), "text": self.trees.text},
            "tree_weight": self.tree_weight,
            "out_of_fold": self.out_of_fold and [pack(part) for part in self.out_of_fold],
        }

    @classmethod
    def from_json(cls, stored: Json) -> "Boosted":
        curves = [Curve(column, np.array(knots), np.array(values)) for column, knots, values in stored["curves"]]
        trees = stored["trees"] and Trees(np.array(stored["trees"]["columns"]), stored["trees"]["text"])
        out_of_fold = stored["out_of_fold"] and OutOfFold(*map(unpack, stored["out_of_fold"]))
        return cls(Additive(unpack(stored["weights"]), curves), trees, stored["tree_weight"], out_of_fold)


def margins_of(scorers: Sequence[Boosted], matrix: Matrix) -> Array:
    """Log-odds by [scorer, row]. The scorers share the work of taking their columns out of the matrix."""
    margins = np.array([matrix @ scorer.additive.weights.astype(matrix.dtype) for scorer in scorers], dtype=np.float64)
    parts = [part for scorer in scorers for part in (scorer.additive, scorer.trees) if part]
    columns = np.bincount(np.concatenate([part.columns_read for part in parts])).nonzero()[0]
    for start in range(0, matrix.shape[0], BLOCK_ROWS):
        block = DenseColumns.of(matrix, columns, start, start + BLOCK_ROWS)
        for scorer, own in zip(scorers, margins[:, start : start + BLOCK_ROWS], strict=True):
            own += scorer.additive.curve_sums(block)
            if scorer.trees:
                own += scorer.tree_weight * scorer.trees.sums(block)
    return margins


@dataclass(frozen=True)
class BoostedLearner(Learner):
    """`cross_validates` may be turned off for rows that are many and random, which need no calibration."""

    refits_in_steps = True

    seed: int = 0
    cross_validates: bool = True
    learning_rate: float = 0.1  # a higher one makes do with fewer trees
    grows_trees: bool = True

    def fit(self, matrix: Matrix, rows: Array, labels: Array, start: Scorer | None = None) -> Boosted:
        training = take_rows(matrix, rows, matrix.dtype)
        basis, everything = AdditiveBasis(training), np.arange(len(labels))
        linear, centre, trees = self._fit_parts(training, basis, everything, labels)
        (scale, tilt, shift), out_of_fold = _BLEND_PRIOR, None
        if self.cross_validates and np.bincount(labels).min() >= _FOLDS:
            folds = np.argsort(np.argsort(labels, kind="stable")) % _FOLDS
            terms = np.ones((len(labels), 3))
            for fold in range(_FOLDS):
                seen, unseen = everything[folds != fold], everything[folds == fold]
                own, own_centre, own_trees = self._fit_parts(training, basis, seen, labels)
                additive = _ADDITIVE_SHARE * (own.decision_function(basis.matrix)[unseen] - own_centre)
                boosted = own_trees.sums(_tree_values(training, own_trees.columns, unseen)) if own_trees else additive
                terms[unseen, :2] = np.column_stack([additive + boosted, additive - boosted])
            scale, tilt, shift = blend = _fit_blend(terms, labels, centre)
            out_of_fold = OutOfFold(rows.astype(np.int32), (centre + terms @ blend).astype(np.float32))
        share = _ADDITIVE_SHARE * (scale + tilt) if trees else scale
        coefficients = share * linear.weights
        coefficients[-1] += (1 - share) * centre + shift
        return Boosted(basis.additive(coefficients), trees, float(scale - tilt), out_of_fold)

    def out_of_fold(self, scorer: Scorer, matrix: Matrix, rows: Array) -> Array | None:
        if not isinstance(scorer, Boosted) or not scorer.out_of_fold:
            return None
        margins = scorer.decision_function(take_rows(matrix, rows, matrix.dtype))  # right for rows that came since
        _, asked, seen = np.intersect1d(rows, scorer.out_of_fold.rows, assume_unique=True, return_indices=True)
        margins[asked] = scorer.out_of_fold.margins[seen]
        return margins

    def _fit_parts(
        self, training: Matrix, basis: AdditiveBasis, rows: Array, labels: Array
    ) -> tuple[Logistic, float, Trees | None]:
        """From some training rows: the model of the basis, its mean log-odds, and the trees if the labels allow."""
        linear = basis.fit(rows, labels[rows])
        margins = linear.decision_function(basis.matrix)[rows]
        centre, columns = float(margins.mean()), tree_columns(basis.filled, basis.importance(linear.weights))
        if not self.grows_trees or len(labels) < _MIN_TREE_ROWS or not len(columns):
            return linear, centre, None
        text = fit_trees(
            _tree_values(training, columns, rows).values.T,
            labels[rows],
            centre + _ADDITIVE_SHARE * (margins - centre),
            trees=math.ceil(min(_MAX_TREES, math.sqrt(len(labels))) * 0.1 / self.learning_rate),
            leaves=int(np.clip(len(labels) / _ROWS_PER_LEAF, _MIN_LEAVES, MAX_LEAVES)),
            learning_rate=self.learning_rate,
            seed=self.seed,
        )
        return linear, centre, Trees(columns, text)


def _tree_values(training: Matrix, columns: Array, rows: Array) -> DenseColumns:
    return DenseColumns(columns, take_unchecked(DenseColumns.of(training, columns).values, rows, 1))


def _fit_blend(terms: Array, labels: Array, offset: float) -> Array:
    """The logistic coefficients of the terms, by Newton's method, with neither part weighed below zero."""
    blend = _BLEND_PRIOR.copy()
    for _ in range(8):
        probabilities = expit(offset + terms @ blend)
        gradient = terms.T @ (probabilities - labels) + _BLEND_PRECISION @ (blend - _BLEND_PRIOR)
        hessian = terms.T * (probabilities * (1 - probabilities)) @ terms + _BLEND_PRECISION
        blend -= np.linalg.solve(hessian, gradient).clip(-0.5, 0.5)
        blend[0] = max(blend[0], _MIN_SCALE)
        blend[1] = np.clip(blend[1], -blend[0], blend[0])
    return blend
