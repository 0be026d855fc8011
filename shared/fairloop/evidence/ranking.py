"""How well scores rank people, and how far they can be read as probabilities."""

from typing import TypedDict

import numpy as np

from fairloop.arrays import Array

_MAX_BINS, _MIN_BIN_ROWS = 10, 50


class Ranking(TypedDict):
    """Each figure is None until the sample has labels of both kinds."""

    auc: float | None
    average_precision: float | None
    calibration_error: float | None  # between the mean score and the share of positives, in bins of equal weight


UNRANKED: Ranking = {"auc": None, "average_precision": None, "calibration_error": None}


def ranking(scores: Array, positive: Array, weights: Array) -> Ranking:
    """The figures of a weighted sample.

    >>> ranking(np.array([0.1, 0.4, 0.35, 0.8]), np.array([False, False, True, True]), np.ones(4))["auc"]
    0.75
    """
    levels, places = np.unique(-scores, return_inverse=True)  # from the highest score down, with ties together
    positives, negatives = (np.bincount(places, weights * kind, len(levels)) for kind in (positive, ~positive))
    if not (positives.any() and negatives.any()):
        return UNRANKED
    rows, found = positives + negatives, positives.cumsum()
    bins = int(np.clip(len(scores) // _MIN_BIN_ROWS, 2, _MAX_BINS)) * (rows.cumsum() - rows / 2) / rows.sum()
    return {
        "auc": float(negatives @ (found - positives / 2) / found[-1] / negatives.sum()),
        "average_precision": float(positives @ (found / np.maximum(rows.cumsum(), 1e-300)) / found[-1]),
        "calibration_error": float(np.abs(np.bincount(bins.astype(int), positives + levels * rows)).sum() / rows.sum()),
    }
