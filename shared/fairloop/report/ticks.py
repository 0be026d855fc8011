"""An axis's range, and the round values to mark on it."""

import math

import numpy as np
from numpy.typing import ArrayLike

from fairloop.report.canvas import Range, Ticks

_MAX_STEPS = 5


def range_around(values: ArrayLike, margin: float, least: float = 0) -> Range:
    """It holds the values that are known, with a `margin` at each end as a share, and is at least `least` long.

    >>> range_around([0, None, 10], 0.1)
    (-1.0, 11.0)
    """
    known = np.array(values, dtype=float)
    known = known[np.isfinite(known)]
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
    length = max(high - low, least)
    if length <= 1e-9 * max(1, abs(high)) and not least:
        length = max(0.1 * abs(high), 0.1)
    return (low + high) / 2 - length * (0.5 + margin), (low + high) / 2 + length * (0.5 + margin)


def number_ticks(shown: Range, *, whole: bool = False) -> Ticks:
    """With as many decimals as their step has.

    >>> number_ticks((0.61, 0.72))
    {0.625: '0.625', 0.65: '0.650', 0.675: '0.675', 0.7: '0.700'}
    """
    step = _round_step((shown[1] - shown[0]) / _MAX_STEPS, whole)
    decimals = len(f"{step:.12f}".rstrip("0").partition(".")[2])
    return {tick: f"{tick:z,.{decimals}f}".replace("-", "\N{MINUS SIGN}") for tick in _multiples(step, shown)}


def _round_step(least: float, whole: bool) -> float:
    power = 10.0 ** math.floor(math.log10(max(least, whole)))
    steps = (power * factor for factor in (1, 2, 2.5, 5, 10))
    return next(step for step in steps if step >= least * (1 - 1e-9) and (step.is_integer() or not whole))


def _multiples(step: float, shown: Range) -> list[float]:
    counts = range(math.ceil(shown[0] / step - 1e-9), math.floor(shown[1] / step + 1e-9) + 1)
    return [round(count * step, 12) for count in counts]
