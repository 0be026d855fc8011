"""Boosted trees: fitted by LightGBM, stored as its model text, and scored with NumPy alone.

Each distinct comparison is made once, and its results are packed into bits, so that one operation sends eight rows a
byte down a split. That is many times as fast as LightGBM's own scoring, and no native code ever parses a model file.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import NamedTuple

import numpy as np

from fairloop.arrays import Array, take_unchecked
from fairloop.errors import FairloopError
from fairloop.learners.dense_columns import DenseColumns

MAX_LEAVES = 16  # so the leaves that a row reaches in two trees make one byte
_MAX_COLUMNS = 128
_MIN_LEAF_ROWS = 10
_LEAVES_WITH_BIT = np.array([[leaf for leaf in range(MAX_LEAVES) if leaf >> bit & 1] for bit in range(4)])
_BIT_SHIFTS = np.arange(8, dtype=np.uint64)[:, None, None]


class _Splits(NamedTuple):
    """An even number of equally large trees. LightGBM's split k divides a leaf, and its right side is leaf k + 1."""

    columns: Array  # of the matrix, for each distinct comparison
    thresholds: Array
    comparisons: Array  # by [split, tree]; padding has the one after the last, which no row passes
    divided: Array  # by [split, tree]: the place of its leaf among all [leaf, tree]
    pair_values: Array  # by [pair of trees, both leaves]


@dataclass(frozen=True)
class Trees:
    """A sum of trees. `text` is a LightGBM model whose features are these `columns` of the matrix."""

    columns: Array
    text: str

    @property
    def columns_read(self) -> Array:
        return self._splits.columns

    def sums(self, block: DenseColumns) -> Array:
        """For the rows of a block that has the `columns_read`."""
        planes, values = self._leaf_bits(block), self._splits.pair_values
        sums, firsts = np.zeros(block.rows), np.arange(0, values.size, MAX_LEAVES**2)[:, None]
        for pairs in block.in_parts(len(values)):
            bits = np.unpackbits(planes[:, pairs], axis=2).view(np.uint64)  # eight rows are shifted at once
            bits <<= _BIT_SHIFTS
            leaves = np.bitwise_or.reduce(bits).view(np.uint8)[:, : block.rows]
            sums += take_unchecked(values.ravel(), leaves + firsts[pairs]).sum(axis=0)
        return sums

    def _leaf_bits(self, block: DenseColumns) -> Array:
        """By [bit, pair of trees, row], with the rows packed: the numbers of the two leaves that a row reaches."""
        splits, width = self._splits, (block.rows + 7) // 8
        passed = np.zeros((len(splits.columns) + 1, width), dtype=np.uint8)
        for part in block.in_parts(len(splits.columns)):
            passed[:-1][part] = np.packbits(block.take(splits.columns[part]) > splits.thresholds[part, None], axis=1)
        trees = splits.divided.shape[1]
        in_leaf = np.zeros((MAX_LEAVES, trees, width), dtype=np.uint8)
        in_leaf[0], in_any = 255, in_leaf.reshape(MAX_LEAVES * trees, width)
        for divided, passes, right in zip(splits.divided, passed[splits.comparisons], in_leaf[1:], strict=False):
            rows = take_unchecked(in_any, divided)
            in_any[divided] = rows ^ np.bitwise_and(rows, passes, out=right)
        by_tree = np.bitwise_or.reduce(in_leaf[_LEAVES_WITH_BIT], axis=1)
        return np.concatenate([by_tree[:, 1::2], by_tree[:, ::2]])

    @cached_property
    def _splits(self) -> _Splits:
        leaves = np.array(re.findall(r"\nnum_leaves=(\d+)", self.text), dtype=int)
        leaves = np.append(leaves, np.zeros(len(leaves) % 2, dtype=int))
        is_leaf = np.arange(MAX_LEAVES) < leaves[:, None]
        is_split, trees = is_leaf[:, 1 : max(2, leaves.max())], np.arange(len(leaves))[:, None]

        def read(field: str, where: Array, padding: float) -> Array:
            found = np.full(where.shape, padding)
            found[where] = np.array(" ".join(re.findall(f"\n{field}=(.*)", self.text)).split(), dtype=found.dtype)
            return found

        divided = left = read("left_child", is_split, -1)
        for _ in range(left.shape[1]):  # down to each split's leftmost leaf, which LightGBM writes as ~leaf
            divided = np.where(divided < 0, divided, left[trees, np.maximum(divided, 0)])
        features, thresholds = read("split_feature", is_split, 0), rounded_down(read("threshold", is_split, 0.0))
        distinct, places = np.unique((features + 1j * thresholds)[is_split], return_inverse=True)
        comparisons, values = np.full(is_split.shape, len(distinct)), read("leaf_value", is_leaf, 0.0)
        comparisons[is_split] = places
        return _Splits(
            self.columns[distinct.real.astype(np.intp)],
            distinct.imag.astype(np.float32),
            comparisons.T,
            (~divided * len(leaves) + trees).T,
            (values[::2, :, None] + values[1::2, None]).reshape(-1, MAX_LEAVES**2),
        )


def rounded_down(thresholds: Array) -> Array:
    """In single precision, so that values of that precision compare with them as with the exact ones."""
    with np.errstate(over="ignore"):
        rounded = thresholds.astype(np.float32)
    return np.where(rounded > thresholds, np.nextafter(rounded, -np.inf), rounded)


def tree_columns(filled_rows: Array, importance: Array) -> Array:
    """The columns that trees may split on: the most important of those that have enough rows to fill a leaf."""
    usable = np.flatnonzero(filled_rows[:-1] >= _MIN_LEAF_ROWS)
    return np.sort(usable[np.argsort(-importance[usable], kind="stable")[:_MAX_COLUMNS]])


def load_lightgbm(other_remedy: str) -> ModuleType:
    """The library, or an error that says what the machine lacks for it."""
    try:
        import lightgbm
    except OSError as error:
        raise FairloopError(
            f"LightGBM needs the OpenMP library ({error}). Install it, with `brew install libomp` on macOS or "
            f"`apt-get install libgomp1` on Debian, or {other_remedy}."
        ) from error
    return lightgbm


def fit_trees(
    values: Array, labels: Array, margins: Array, *, trees: int, leaves: int, learning_rate: float, seed: int
) -> str:
    """The model text of trees that improve on the log-odds in `margins`."""
    lightgbm = load_lightgbm('set learner="logistic"')
    parameters = {
        "objective": "binary",
        "num_iterations": trees,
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
    booster = lightgbm.Booster(parameters, lightgbm.Dataset(values, labels, init_score=margins, params=parameters))
    for _ in range(trees):
        booster.update()
    return str(booster.model_to_string())
