"""Boosted trees: fitted by LightGBM, stored as its model text, and scored with NumPy alone.

Scoring follows QuickScorer (Lucchese et al., 2015). It is about twice as fast as LightGBM's for trees this small,
and no native code ever parses a model file.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairloop.arrays import Array, Matrix
from fairloop.errors import FairloopError
from fairloop.learners.additive import columns_of

MAX_LEAVES = 16  # a tree's leaves are the bits of one 16-bit number
_MAX_COLUMNS = 128
_MIN_LEAF_ROWS = 10
_BLOCK_COMPARISONS = 2**19  # made at once, within the processor's cache


class _Splits(NamedTuple):
    """By [tree, split]. Smaller trees are padded with splits that rule nothing out."""

    columns: Array  # places in `Trees.columns`
    thresholds: Array
    ruled_out: Array  # the leaves that a value over the threshold cannot reach, as bits from left to right
    leaf_values: Array  # by [tree, leaf]


@dataclass(frozen=True)
class Trees:
    """A sum of trees. `text` is a LightGBM model whose features are these `columns` of the matrix."""

    columns: Array
    text: str

    def decision_function(self, matrix: Matrix) -> Array:
        splits, values = self._splits, columns_of(matrix, self.columns[self._read])
        places = self._read.searchsorted(splits.columns)
        first_leaves = np.arange(len(places))[:, None] * MAX_LEAVES - 1
        sums, step = np.empty(values.shape[1]), max(256, _BLOCK_COMPARISONS // places.size)
        for start in range(0, len(sums), step):
            goes_right = values[:, start : start + step][places] > splits.thresholds[..., None]
            ruled_out = np.bitwise_or.reduce(goes_right * splits.ruled_out[..., None], axis=1)
            leaves = first_leaves + np.bitwise_count(ruled_out ^ (ruled_out + 1))  # the leftmost that remains
            sums[start : start + step] = splits.leaf_values.take(leaves, mode="wrap").sum(axis=0)
        return sums

    @cached_property
    def _read(self) -> Array:
        return np.unique(self._splits.columns)

    @cached_property
    def _splits(self) -> _Splits:
        blocks = self.text.partition("end of trees")[0].split("\nTree=")[1:]
        trees = [dict(line.split("=") for line in block.split("\n")[1:] if line) for block in blocks]
        shape = len(trees), max(1, *(len(tree["threshold"].split()) for tree in trees))
        splits = _Splits(
            np.zeros(shape, np.intp),
            np.zeros(shape, np.float32),
            np.zeros(shape, np.uint16),
            np.zeros((len(trees), MAX_LEAVES)),
        )
        for tree, *own in zip(trees, *splits, strict=True):
            _read_tree(tree, _Splits(*own))
        return splits


def _read_tree(tree: dict[str, str], into: _Splits) -> None:
    left, right = ([int(child) for child in tree[side].split()] for side in ("left_child", "right_child"))
    leaves: list[int] = []

    def visit(node: int) -> None:
        if node < 0:
            leaves.append(~node)
            return
        first = len(leaves)
        visit(left[node])
        into.ruled_out[node] = (1 << len(leaves)) - (1 << first)
        visit(right[node])

    visit(0 if left else -1)
    into.leaf_values[: len(leaves)] = np.array(tree["leaf_value"].split(), dtype=float)[leaves]
    into.columns[: len(left)] = tree["split_feature"].split()
    into.thresholds[: len(left)] = rounded_down(np.array(tree["threshold"].split(), dtype=float))


def rounded_down(thresholds: Array) -> Array:
    """In single precision, so that values of that precision compare with them as with the exact ones."""
    with np.errstate(over="ignore"):
        rounded = thresholds.astype(np.float32)
    return np.where(rounded > thresholds, np.nextafter(rounded, -np.inf), rounded)


def tree_columns(filled_rows: Array, importance: Array) -> Array:
    """The columns that trees may split on: the most important of those that have enough rows to fill a leaf."""
    usable = np.flatnonzero(filled_rows[:-1] >= _MIN_LEAF_ROWS)
    return np.sort(usable[np.argsort(-importance[usable], kind="stable")[:_MAX_COLUMNS]])


def fit_trees(
    values: Array, labels: Array, margins: Array, *, trees: int, leaves: int, learning_rate: float, seed: int
) -> str:
    """The model text of trees that improve on the log-odds in `margins`."""
    try:
        import lightgbm
    except OSError as error:
        raise FairloopError(
            f"LightGBM needs the OpenMP library ({error}). Install it, with `brew install libomp` on macOS or "
            '`apt-get install libgomp1` on Debian, or set learner="logistic".'
        ) from error
    parameters = {
        "objective": "binary",
        "num_leaves": leaves,
        "learning_rate": learning_rate,
        "min_data_in_leaf": _MIN_LEAF_ROWS,
        "lambda_l2": 5,
        "feature_fraction": 0.7,
        "max_bin": 63,
        "use_missing": False,
        "feature_pre_filter": False,
        "seed": seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "verbosity": -1,
    }
    rows = lightgbm.Dataset(values, labels, init_score=margins)
    return lightgbm.train(parameters, rows, trees, keep_training_booster=True).model_to_string()
