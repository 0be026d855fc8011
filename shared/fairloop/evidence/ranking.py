"""How well scores rank people, and how far they can be read as probabilities."""

from typing import TypedDict

import numpy as np

from fairloop.arrays import Array
from fairloop.fairness.intervals import wilson

_MAX_BINS, _MIN_BIN_ROWS = 10, 50


class Ranking(TypedDict):
    """Each figure is None until the sample has labels of both kinds."""

    auc: float | None
    auc_interval: list[float] | None
    average_precision: float | None
    calibration_error: float | None  # between the mean score and the share of positives, in bins of equal weight


UNRANKED: Ranking = {"auc": None, "auc_interval": None, "average_precision": None, "calibration_error": None}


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
    auc = float(negatives @ (found - positives / 2) / found[-1] / negatives.sum())
    return {
        "auc": auc,
        "auc_interval": _auc_interval(auc, weights[positive], weights[~positive]),
        "average_precision": float(positives @ (found / np.maximum(rows.cumsum(), 1e-300)) / found[-1]),
        "calibration_error": float(np.abs(np.bincount(bins.astype(int), positives + levels * rows)).sum() / rows.sum()),
    }


def _auc_interval(auc: float, *weights_by_class: Array) -> list[float]:
    """Wilson's interval on as many rows as give Hanley and McNeil's variance, with Kish's size for each class."""
    sizes = [weights.sum() ** 2 / (weights @ weights) for weights in weights_by_class]
    rows = np.prod(sizes) / (1 + (np.mean(sizes) - 1) * ((1 - auc) / (2 - auc) + auc / (1 + auc)))
    return [float(end[0]) for end in wilson(np.array([min(auc, 1) * rows]), np.array([rows]))]
