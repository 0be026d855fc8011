"""How large a sample a verdict would need."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

from fairloop.evidence.verdict import Check
from fairloop.fairness.intervals import Z

_PRECISION = 1.08  # of the search
_LIKELY = 0.45  # a little under a half, since a verdict can also come on the way and not last

ChecksAt = Callable[[float, float], Sequence[Check]]  # for a sample's size and a critical value


class Stage(NamedTuple):
    """A range of sample sizes, and the critical value of a look at each."""

    low: float
    high: float
    look: Callable[[float], float]


def chance_of_verdict(now: Sequence[Check], z_now: float, then: Sequence[Check], z_then: float) -> float:
    """The chance that a larger sample decides, given that its estimates may still move away from today's."""
    passes, fails = 1.0, 0.0
    for before, after in zip(now, then, strict=True):
        drift = math.sqrt(max(_error(before, z_now) ** 2 - _error(after, z_then) ** 2, 1e-12))
        passes *= NormalDist(after.high, drift).cdf(after.limit)
        fails = max(fails, 1 - NormalDist(after.low, drift).cdf(after.limit))
    return passes + fails


def _error(check: Check, z: float) -> float:
    return max(check.high - check.value, check.value - check.low if math.isfinite(check.low) else 0) / z


def smallest_size(suffices: Callable[[float], bool], low: float, high: float) -> int | None:
    """About the smallest size in a range that suffices, if its largest does."""
    if high < low or not suffices(high):
        return None
    low = max(low, 1)
    while high > _PRECISION * low:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return math.ceil(high)


def size_to_decide(checks_at: ChecksAt, size: int, stages: Sequence[Stage]) -> int | None:
    """The sample size at which a verdict becomes as likely as not; None if no size in the `stages` is enough."""
    now = checks_at(size, Z)

    def suffices(stage: Stage, size: float) -> bool:
        return chance_of_verdict(now, Z, checks_at(size, stage.look(size)), stage.look(size)) >= _LIKELY

    found = (smallest_size(partial(suffices, stage), stage.low, stage.high) for stage in stages)
    return next(filter(None, found), None)
