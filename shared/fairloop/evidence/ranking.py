"""How well scores rank people, and how far they can be read as probabilities.

Evidence is drawn mostly where the model is in doubt, so the rare sure mistakes that cost most of the AUC are often
missing from a small sample, whose figure is then too good. The intervals therefore rest on how many rows the sample is
worth, and not on the mistakes that it happens to show.
"""

from typing import TypedDict

import numpy as np

from fairloop.arrays import Array
from fairloop.fairness.intervals import Z, wilson

MIN_LABELS = 10  # of each kind
_MAX_BINS, _MIN_BIN_ROWS = 10, 50


class Ranking(TypedDict):
    """Each figure and its 95% interval; all are None until the sample has `MIN_LABELS` of each kind."""

    auc: float | None
    auc_interval: list[float] | None
    average_precision: float | None
    average_precision_interval: list[float] | None
    calibration_error: float | None  # between the mean score and the share of positives, in bins of equal weight
    calibration_error_interval: list[float] | None


UNRANKED = Ranking(
    auc=None,
    auc_interval=None,
    average_precision=None,
    average_precision_interval=None,
    calibration_error=None,
    calibration_error_interval=None,
)


def ranking(scores: Array, positive: Array, weights: Array) -> Ranking:
    """The figures of a weighted sample.

    >>> found = ranking(np.repeat([0.1, 0.4, 0.35, 0.8], 10), np.arange(40) >= 20, np.ones(40))
    >>> found["auc"], np.round(found["auc_interval"], 2).tolist()
    (0.75, [0.58, 0.87])
    """
    if min(np.count_nonzero(weights * kind) for kind in (positive, ~positive)) < MIN_LABELS:
        return UNRANKED
    levels, places = np.unique(-scores, return_inverse=True)  # from the highest score down, with ties together
    positives, negatives = (np.bincount(places, weights * kind, len(levels)) for kind in (positive, ~positive))
    rows, found = positives + negatives, positives.cumsum()
    auc = float(negatives @ (found - positives / 2) / found[-1] / negatives.sum())
    precision = float(positives @ (found / np.maximum(rows.cumsum(), 1e-300)) / found[-1])
    bins = int(np.clip(len(scores) // _MIN_BIN_ROWS, 2, _MAX_BINS)) * (rows.cumsum() - rows / 2) / rows.sum()
    error, error_interval = _calibration_error(scores, positive, weights / weights.sum(), bins.astype(int)[places])
    fewer, more = sorted(_effective_rows(weights[kind]) for kind in (positive, ~positive))
    # As many rows as give Hanley and McNeil's variance, with its larger term for the rarer class.
    low, high = sorted([(1 - auc) / (2 - auc), auc / (1 + auc)])
    return {
        "auc": auc,
        "auc_interval": _as_rate(auc, fewer * more / (1 + (fewer - 1) * low + (more - 1) * high)),
        "average_precision": precision,
        "average_precision_interval": _as_rate(precision, 1 / (1 / fewer + 1 / more)),
        "calibration_error": error,
        "calibration_error_interval": error_interval,
    }


def _effective_rows(weights: Array) -> float:
    """How many rows of equal weight would tell as much (Kish)."""
    return float(weights.sum() ** 2 / (weights @ weights))


def _as_rate(value: float, rows: float) -> list[float]:
    return [float(end) for end in wilson(np.array(min(value, 1) * rows), np.array(rows))]


def _calibration_error(scores: Array, positive: Array, shares: Array, bins: Array) -> tuple[float, list[float]]:
    """Chance adds to each bin's error on average, which the interval's lower end takes off."""
    misses = positive - scores
    error = float(np.abs(np.bincount(bins, shares * misses)).sum())
    seen, foreseen = (np.bincount(bins, shares**2 * spread) for spread in (misses**2, scores * (1 - scores)))
    variances = np.maximum(seen, foreseen)
    reach, by_chance = Z * float(variances.sum()) ** 0.5, float(np.sqrt(2 / np.pi * variances).sum())
    unseen = Z**2 / 2 * float(shares @ shares)  # as in Wilson's interval, for mistakes that the sample missed
    return error, [max(error - by_chance - reach, 0.0), min(error + reach + unseen, 1.0)]
