"""A window is JSON: its number, its times, and `cells`, a line of counts for each group."""

from collections.abc import Sequence

import numpy as np

from fairloop.analysis.monitor.watch import UNKNOWN
from fairloop.arrays import Array, Json

# A line holds the decisions (no, yes), the rows with an outcome (TN, FP, FN, TP), and those that were right.
_WIDTH = 7


def new_window(number: int, at: str) -> Json:
    return {"number": number, "opened_at": at, "closed_at": None, "rows": 0, "cells": [], "bins": {}}


def _padded(window: Json, groups: int) -> Array:
    cells = np.zeros((max(groups, len(window["cells"])), _WIDTH), dtype=np.int64)
    cells[: len(window["cells"])] = np.reshape(window["cells"], (-1, _WIDTH))
    return cells


def _add(window: Json, groups: Array, places: Array, sign: int = 1) -> None:
    cells = _padded(window, int(groups.max(initial=-1)) + 1)
    np.add.at(cells, (groups, places), sign)
    window["cells"] = cells.tolist()


def add_decisions(window: Json, groups: Array, decisions: Array) -> None:
    _add(window, groups, (decisions == 1).astype(int))


def add_outcomes(window: Json, groups: Array, decisions: Array, outcomes: Array, sign: int = 1) -> None:
    known, right = outcomes != UNKNOWN, outcomes == decisions
    _add(window, groups[known], 2 + 2 * (outcomes[known] == 1) + (decisions[known] == 1), sign)
    _add(window, groups[right], np.full(right.sum(), _WIDTH - 1), sign)


def totals(windows: Sequence[Json], groups: int) -> tuple[Array, Array, int]:
    """The tables of counts for all decisions and for those with an outcome, and how many were right."""
    cells = np.sum([_padded(window, groups) for window in windows], axis=0)
    decided = np.zeros((groups, 2, 2), dtype=np.int64)
    decided[:, 0] = cells[:, :2]
    return decided, cells[:, 2:6].reshape(groups, 2, 2), int(cells[:, 6].sum())


def summed_bins(windows: Sequence[Json]) -> dict[str, Array]:
    bins: dict[str, Array] = {}
    for window in windows:
        for name, counts in window["bins"].items():
            bins[name] = bins.get(name, 0) + np.array(counts)
    return bins
