"""Which columns say the same as another: a copy of a sensitive column, or the label under another name.

A column must give the target nearly without error, in a way that chance or a merely strong feature does not:
by a few categories, by a few cut points, or by whether it is empty.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np

from fairloop.arrays import Array

SAMPLE_ROWS = 1000
_DRAWN_ROWS = 20_000
_MIN_ROWS, _MIN_OTHERS, _ROWS_PER_VALUE = 30, 5, 10
_MAX_VALUES = 60
_FULL_WEIGHT = 100  # rows; larger groups weigh alike, and smaller ones by their size
_EXACT = 0.01  # of a guess's errors. Cut points get no more, or a strong feature would pass for a copy.


@dataclass(frozen=True)
class Dependence:
    """`same`: one is a recoding of the other. `gives`: the column settles the target. `follows`: the reverse."""

    kind: Literal["same", "emptiness", "gives", "follows"]
    rows: int
    is_exact: bool


def balanced_rows(target: Array) -> Array:
    """A fixed random sample of the rows whose target is known, with small groups whole."""
    rows = np.flatnonzero(target >= 0)
    if len(rows) <= SAMPLE_ROWS:
        return rows
    rows = rows[np.random.default_rng(0).choice(len(rows), min(len(rows), _DRAWN_ROWS), replace=False)]
    rows = rows[np.argsort(target[rows], kind="stable")]
    places = np.arange(len(rows)) - np.searchsorted(target[rows], target[rows])
    return np.sort(rows[np.argsort(places, kind="stable")[:SAMPLE_ROWS]])


def find_dependent(
    numbers: Mapping[str, Array], codes: Mapping[str, Array], target: Array, tolerance: float
) -> dict[str, Dependence]:
    """Among columns of numbers (NaN where missing) and of category codes (-1 there).

    `tolerance` is the share of a plain guess's errors that a recoding may still make.
    """
    target = np.unique(target, return_inverse=True)[1]
    if len(target) < _MIN_ROWS or not target.any():
        return {}
    weights = 1 / np.maximum(np.bincount(target), _FULL_WEIGHT)[target]
    found = {name: _of_codes(column, target, weights, tolerance) for name, column in codes.items()}
    for name in _candidates(numbers, target):
        values = numbers[name]
        distinct, ranks = np.unique(values, return_inverse=True)
        by_value = _of_codes(np.where(np.isnan(values), -1, ranks), target, weights, tolerance)
        is_unordered = by_value and by_value.kind == "gives" and len(distinct) > target.max() + 1
        found[name] = by_value if by_value and not is_unordered else by_cut_points(values, target)
    return {name: each for name, each in found.items() if each}


def _candidates(numbers: Mapping[str, Array], target: Array) -> list[str]:
    """A quick screen of all number columns at once: in their order, or in the target's, little changes."""
    if not numbers:
        return []
    order = np.argsort(target, kind="stable")
    values, target = np.stack(list(numbers.values()))[:, order], target[order].astype(np.int16)
    others, empty = len(target) - np.bincount(target).max(), np.isnan(values).sum(axis=1)
    is_steady = (values[:, 1:] == values[:, :-1]).sum(axis=1) >= 0.85 * (len(target) - empty) - target.max() - 1
    by_value = target[np.argsort(np.nan_to_num(values, copy=False, nan=np.inf), axis=1)]
    is_ordered = (by_value[:, 1:] != by_value[:, :-1]).sum(axis=1) <= 0.4 * others + target.max()
    return list(compress(numbers, is_ordered | is_steady | (empty >= max(_MIN_OTHERS, 0.2 * others))))


def _of_codes(column: Array, target: Array, weights: Array, tolerance: float) -> Dependence | None:
    known = column >= 0
    if not known.all():
        errors = _error_share(known.astype(np.intp), target, weights)
        if errors <= tolerance:
            return Dependence("emptiness", len(target), errors == 0)
        column, target, weights = column[known], target[known], weights[known]
    if len(target) < _MIN_ROWS:
        return None
    gives, follows = _error_share(column, target, weights), _error_share(target, column, weights)
    if max(gives, follows) <= tolerance:
        return Dependence("same", len(target), gives == 0)
    if gives <= tolerance / 2:
        return Dependence("gives", len(target), gives == 0)
    return Dependence("follows", len(target), follows == 0) if follows <= tolerance / 2 else None


def _error_share(given: Array, wanted: Array, weights: Array) -> float:
    """Errors in telling `wanted` from `given`, over those of always guessing the commonest; 1 if rows are too few."""
    sizes, totals = np.bincount(given), np.bincount(wanted)
    values = np.count_nonzero(sizes)
    if values > min(_MAX_VALUES, len(given) / _ROWS_PER_VALUE) or len(wanted) - totals.max() < _MIN_OTHERS:
        return 1.0
    given = (np.cumsum(sizes > 0) - 1)[given]
    table = np.bincount(given * len(totals) + wanted, weights, values * len(totals)).reshape(values, len(totals))
    errors = np.sort(table, axis=1)[:, :-1].sum() + table[sizes[sizes > 0] == 1].sum()  # one row shows no rule
    return float(errors / (table.sum() - table.sum(axis=0).max()))


def by_cut_points(values: Array, target: Array) -> Dependence | None:
    """Whether ranges of the numbers give the target, as ages give age groups. One group may lie at both ends."""
    known = ~np.isnan(values) & (target >= 0)
    values, target = values[known], np.unique(target[known], return_inverse=True)[1]
    if len(target) < 3 * _MIN_ROWS or (groups := target.max() + 1) > len(target) / _ROWS_PER_VALUE:
        return None
    ranks, others = np.unique(values, return_inverse=True)[1], len(target) - np.bincount(target).max()
    table = np.bincount(ranks * groups + target, minlength=(ranks.max() + 1) * groups).reshape(-1, groups)
    errors, cuts = len(target) - table.max(axis=1).sum(), np.count_nonzero(np.diff(table.argmax(axis=1)))
    if others >= 4 * _MIN_OTHERS and errors <= _EXACT * others and cuts <= groups:
        return Dependence("gives", len(target), errors == 0)
    return None
