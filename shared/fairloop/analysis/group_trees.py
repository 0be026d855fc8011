"""Boosted trees that tell the group from several columns at once."""

from collections.abc import Sequence

import numpy as np

from fairloop.arrays import Array
from fairloop.learners.trees import load_lightgbm
from fairloop.tables.threads import parallel_map

_TREES, _LEARNING_RATE, _MAX_CODE = 30, 0.2, 254
_PARAMETERS = {
    "num_leaves": 16,
    "lambda_l2": 5,
    # Each code is a bin.
    "max_bin": _MAX_CODE + 2,
    "min_data_in_bin": 1,
    "use_missing": False,
    "feature_pre_filter": False,
    "is_enable_sparse": False,
    "enable_bundle": False,
    # Categories are split by their order in the residuals, as freely as numbers are.
    "max_cat_to_onehot": 1,
    "max_cat_threshold": _MAX_CODE,
    "min_data_per_group": 1,
    "cat_l2": 0,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,  # on so few rows, threads only wait for each other
    "verbosity": -1,
}


def group_probabilities(
    columns: Sequence[Array], categories: list[int], known: Array, subsets: Sequence[Sequence[bool]]
) -> list[Array]:
    """For each subset of the columns, the later rows' probabilities of each group.

    Args:
        columns: Codes from 0: bins in order, or categories from the commonest down.
        categories: The places of the columns of categories.
        known: The groups of the first rows, to learn from.
        subsets: Each marks the columns that one model may read.
    """
    lightgbm, count = load_lightgbm("audit without proxies"), int(known.max()) + 1
    codes = np.array([np.minimum(column, _MAX_CODE).astype(np.uint8) for column in columns])
    first, later = (np.ascontiguousarray(half).astype(np.float32) for half in np.split(codes.T, [len(known)]))
    parameters = _PARAMETERS | (
        {"objective": "binary", "learning_rate": _LEARNING_RATE}
        if count == 2
        # LightGBM shortens the steps by this factor.
        else {"objective": "multiclass", "num_class": count, "learning_rate": _LEARNING_RATE * count / (count - 1)}
    )
    # Given every code once, LightGBM need not sort the rows to find its bins.
    every_code = np.arange(int(codes.max()) + 1)[:, None] % (codes.max(axis=1).astype(int) + 1)
    bins = lightgbm.Dataset(every_code.astype(np.float32), categorical_feature=categories, params=parameters)
    rows = lightgbm.Dataset(first, known, reference=bins, categorical_feature=categories, params=parameters)
    rows.construct()

    def fitted(read: Sequence[bool]) -> Array:
        # Made on the thread that trains it, since each thread has its own `verbosity`.
        booster = lightgbm.Booster(parameters | {"feature_contri": list(map(int, read))}, rows)
        for _ in range(_TREES):
            booster.update()
        scores = booster.predict(later, num_threads=1)
        return np.column_stack([1 - scores, scores]) if count == 2 else np.asarray(scores)

    return parallel_map(fitted, subsets, _TREES * count * first.size)
