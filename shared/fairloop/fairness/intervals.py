"""95% intervals for rates and gaps."""

from statistics import NormalDist
from typing import TypedDict

import numpy as np

from fairloop.arrays import Array
from fairloop.fairness.counts import METRICS, RATES, metric_gap

ALPHA = 0.05


class Estimate(TypedDict):
    """A figure and its interval; both are None where it is undefined."""

    value: float | None
    interval: list[float] | None


def wilson(hits: Array, total: Array, alpha: float = ALPHA) -> tuple[Array, Array]:
    """Wilson's score interval; 0 to 1 where there are no rows."""
    z = NormalDist().inv_cdf(1 - alpha / 2)
    centre = (hits + z * z / 2) / (total + z * z)
    half = z * np.sqrt(hits * (total - hits) / np.where(total > 0, total, 1) + z * z / 4) / (total + z * z)
    return np.clip(centre - half, 0, 1), np.clip(centre + half, 0, 1)


def gap_interval(counts: Array, metric: str, alpha: float = ALPHA) -> tuple[float, float]:
    """An interval for the gap, from Newcombe's intervals for the difference of each pair of groups.

    The gap is the largest of many differences, so the level is shared among them (Bonferroni).
    A group with no denominator may have any rate, which keeps the upper end high.
    """
    groups = len(counts)
    comparisons = max(1, len(METRICS[metric]) * groups * (groups - 1) // 2)
    lower = upper = 0.0
    for name in METRICS[metric]:
        hits, total = RATES[name].parts(counts)
        low, high = wilson(hits, total, alpha / comparisons)
        rates = np.where(total > 0, hits / np.where(total > 0, total, 1), 0.5)
        difference = rates[:, None] - rates
        reach = np.hypot((high - rates)[:, None], rates - low)
        unknown = (total == 0)[:, None] | (total == 0)
        most = np.where(unknown, high[:, None] - low, difference + reach)
        np.fill_diagonal(most, 0)
        lower, upper = max(lower, -float((most + np.eye(groups)).min())), max(upper, float(most.max()))
    return lower, min(upper, 1.0)


def growth_to_decide(counts: Array, metric: str, goal: float, true_gap: float) -> float | None:
    """About how many times as large a sample must be for its interval to lie under the goal; None if none would."""
    gap = metric_gap(counts, metric)
    if gap is None or true_gap >= goal:
        return None
    upper = gap_interval(counts, metric)[1]
    return 1.0 if upper <= goal else max(1.1, ((upper - gap) / (goal - true_gap)) ** 2)


def weighted_rate(hits: Array, total: Array, weights: Array) -> tuple[float, tuple[float, float]] | None:
    """A population's rate from a sample stratified by group, with `weights` the groups' sizes.

    Groups that the sample missed widen the interval by their whole share.
    """
    seen = (total > 0) & (weights > 0)
    if not seen.any():
        return None
    shares = weights[seen] / weights[seen].sum()
    rate = float(shares @ (hits[seen] / total[seen]))
    rows = 1 / float(shares**2 @ (1 / total[seen]))  # Kish's effective sample size
    low, high = wilson(np.array(min(rate, 1.0) * rows), np.array(rows))
    covered = float(weights[seen].sum() / weights.sum())
    return rate, (float(low) * covered, float(high) * covered + 1 - covered)


def mean_figure(values: Array, least: float = 0, most: float = 1) -> Estimate:
    """The mean of those of some runs' figures that are defined, with Student's interval."""
    from scipy.special import stdtrit

    values = values[~np.isnan(values)]
    if len(values) < 2:
        return {"value": float(values[0]) if len(values) else None, "interval": None}
    mean, reach = (
        float(values.mean()),
        stdtrit(len(values) - 1, 1 - ALPHA / 2) * values.std(ddof=1) / len(values) ** 0.5,
    )
    return {"value": mean, "interval": [max(least, mean - float(reach)), min(most, mean + float(reach))]}
