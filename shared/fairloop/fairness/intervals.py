"""95% intervals for rates, and for the gap and the ratio between groups.

A goal holds only if every pair of groups passes, so the end that decides "met" needs no correction for the number of
pairs (an intersection-union test). One pair is enough to fail it, so the other end shares its level among them.
"""

from collections.abc import Callable, Sequence
from functools import cache
from statistics import NormalDist
from typing import NamedTuple, TypedDict

import numpy as np

from fairloop.arrays import Array
from fairloop.fairness.counts import METRICS, RATES, metric_gap

ALPHA = 0.05
_MAX_PAIRED_GROUPS = 100
_ALL_PAIRS = 1.4  # as a multiple of what one pair may err: 3.5%, which leaves 1.5% for all earlier looks


class Estimate(TypedDict):
    """A figure and its interval; both are None where it is undefined."""

    value: float | None
    interval: list[float] | None


class RateBounds(NamedTuple):
    """Each group's rate, and the ends of its interval. An undefined rate reads as a half, between 0 and 1."""

    values: Array
    low: Array
    high: Array
    defined: Array


class _Pairs(NamedTuple):
    """How much worse off one group is than another, for each ordered pair."""

    values: Array
    low: Array
    high: Array


BoundsAt = Callable[[float], Sequence[RateBounds]]  # of each compared rate, for a critical value


def critical_value(alpha: float = ALPHA) -> float:
    """How many standard errors an interval reaches if it is to miss with the chance `alpha`."""
    return -NormalDist().inv_cdf(alpha / 2)


def shared_among(z: float, tests: float) -> float:
    """The critical value for each of several tests that together may err as often as one at `z` (Bonferroni)."""
    from scipy.special import ndtr, ndtri

    return z if tests <= 1 else -float(ndtri(ndtr(-z) / tests))


Z = critical_value()


def score_interval(hits: Array, total: Array, z: float) -> tuple[Array, Array]:
    """Wilson's interval, reaching `z` standard errors; 0 to 1 where there are no rows."""
    rows = np.where(total > 0, total, 1)
    centre = (hits + z * z / 2) / (rows + z * z)
    half = np.where(total > 0, z * np.sqrt(hits * (total - hits) / rows + z * z / 4) / (rows + z * z), 1)
    return np.maximum(centre - half, 0), np.minimum(centre + half, 1)


def wilson(hits: Array, total: Array, alpha: float = ALPHA) -> tuple[Array, Array]:
    """Wilson's interval at the level `alpha`."""
    return score_interval(hits, total, critical_value(alpha))


def rate_bounds(hits: Array, total: Array, z: float) -> RateBounds:
    """The groups' rates, from rows that count equally."""
    values = np.divide(hits, total, out=np.full(len(total), 0.5), where=total > 0)
    return RateBounds(values, *score_interval(hits, total, z), total > 0)


def gap_interval(counts: Array, metric: str, alpha: float = ALPHA) -> tuple[float, float]:
    """An interval for a metric's gap, from a table of plain counts."""
    parts = [RATES[name].parts(counts) for name in METRICS[metric]]
    return gap_bounds(cache(lambda z: [rate_bounds(*part, z) for part in parts]), critical_value(alpha))


def gap_bounds(bounds_at: BoundsAt, z: float, *, tuned: bool = False) -> tuple[float, float]:
    """An interval for the widest difference between two groups' rates.

    With `tuned`, the decisions were chosen to look fair on this very evidence. Then any pair may have been flattered,
    and the upper end holds for all of them at once.
    """
    return _widest(_differences, bounds_at, z, tuned=tuned)


def ratio_bounds(bounds_at: BoundsAt, z: float, *, tuned: bool = False) -> tuple[float, float]:
    """An interval for the lowest group's rate over the highest's; otherwise as `gap_bounds`."""
    low, high = _widest(_shortfalls, bounds_at, z, tuned=tuned)
    return 1 - high, 1 - low


def _widest(
    compare: Callable[[RateBounds], _Pairs], bounds_at: BoundsAt, z: float, *, tuned: bool
) -> tuple[float, float]:
    def pairs_at(reach: float) -> _Pairs:
        found = np.array([compare(rates) for rates in bounds_at(reach)])  # by [rate, part, group, group]
        return _Pairs(*found[:, :, ~np.eye(found.shape[-1], dtype=bool)].swapaxes(0, 1).reshape(3, -1))

    if (groups := len(bounds_at(z)[0].values)) > _MAX_PAIRED_GROUPS:
        return _between_extremes(compare, bounds_at, z, shared_among(z, groups * len(bounds_at(z))), tuned=tuned)
    pairs = pairs_at(z)
    if not len(pairs.values):
        return 0.0, 0.0
    shared = pairs if len(pairs.values) == 2 else pairs_at(shared_among(z, len(pairs.values) / 2))
    high = _for_all(pairs, z) if tuned else float(pairs.high.max())
    return max(0.0, float(shared.low.max())), min(max(high, 0.0), 1.0)


def _between_extremes(
    compare: Callable[[RateBounds], _Pairs], bounds_at: BoundsAt, z: float, shared: float, *, tuned: bool
) -> tuple[float, float]:
    """A wider interval, from the ends of the groups' own, where the pairs are too many to go through."""

    def first_against_second(low: list[float], high: list[float]) -> _Pairs:
        return compare(RateBounds(np.full(2, 0.5), np.array(low), np.array(high), np.zeros(2, dtype=bool)))

    lows = [first_against_second([rates.low.max(), 0], [1, rates.high.min()]).low.max() for rates in bounds_at(shared)]
    highs = [
        first_against_second([rates.low.min()] * 2, [rates.high.max()] * 2).high.max()
        for rates in bounds_at(shared if tuned else z)
    ]
    return max(0.0, *map(float, lows)), min(1.0, float(max(highs)))


def _for_all(pairs: _Pairs, z: float) -> float:
    """The upper end at which the chances that some pair exceeds it add up to no more than is allowed."""
    from scipy.optimize import brentq
    from scipy.special import ndtr

    errors, start = (pairs.high - pairs.values) / z + 1e-9, float(pairs.high.max())

    def excess(end: float) -> float:
        return float(ndtr((pairs.values - end) / errors).sum() - _ALL_PAIRS * ndtr(-z))

    return float(brentq(excess, start, start + 10 * errors.max(), xtol=1e-5)) if excess(start) > 0 else start


def _differences(rates: RateBounds) -> _Pairs:
    """Newcombe's intervals. A group with no rate may have any."""
    values = rates.values[:, None] - rates.values
    high = values + np.hypot((rates.high - rates.values)[:, None], rates.values - rates.low)
    high = np.where(rates.defined[:, None] & rates.defined, high, rates.high[:, None] - rates.low)
    return _Pairs(values, -high.T, high)


def _shortfalls(rates: RateBounds) -> _Pairs:
    """One less the ratio of each pair's rates, with the intervals of Donner and Zou (2012)."""
    values, low, high, defined = rates
    products = values[:, None] * values
    above, below = (low * (2 * values - low))[:, None], high * (2 * values - high)
    least = above / np.maximum(products + np.sqrt(np.maximum(products**2 - above * below, 0)), 1e-12)
    # That form is 0 / 0 where the divisor's rate is zero.
    least = np.where(defined[:, None] & defined & (values > 0), least, low[:, None] / np.maximum(high, 1e-12))
    ratios = np.maximum(values[:, None] / np.maximum(values, 1e-12), least)
    return _Pairs(1 - ratios, 1 - 1 / np.maximum(least.T, 1e-12), 1 - least)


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


def paired_interval(first: Array, second: Array, weights: Array) -> list[float]:
    """A 95% interval for the difference between two rates on the same weighted rows.

    As in Bonett and Price (2012), it adds a row on which they differ each way, since a small sample may show none.

    >>> np.round(paired_interval(np.arange(100) < 90, np.arange(100) < 80, np.ones(100)), 2).tolist()
    [0.03, 0.17]
    """
    shares, differences = weights / weights.sum(), first.astype(float) - second
    mean = float(shares @ differences)
    reach = Z * float(shares**2 @ (differences - mean) ** 2 + 2 * (shares @ shares) ** 2) ** 0.5
    return [max(mean - reach, -1.0), min(mean + reach, 1.0)]
