"""When an alert is raised and when it clears.

Each closed window is tested alone, with the one before it, and with the seven before it. The three
tests' levels add up to less than 1 in 100. An alert clears when, over two later windows, the very
figure that raised it is back within its limit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fairloop.analysis.monitor.state import AlertKind, Cause, Window, summed_bins, totals
from fairloop.analysis.monitor.watch import Watch
from fairloop.arrays import Array
from fairloop.fairness.counts import METRICS, RATES, widest_spread
from fairloop.fairness.figures import RateFigure, counts_for, rate_figure
from fairloop.fairness.intervals import gap_interval, wilson

SPANS = {1: 0.002, 2: 0.006, 8: 0.0015}  # windows: level
CLEARING_WINDOWS = 2


@dataclass(frozen=True)
class Breach:
    value: float
    interval: list[float]
    message: str
    cause: Cause


class Signal(Protocol):
    @property
    def limit(self) -> float: ...

    def breach(self, windows: Sequence[Window], alpha: float) -> Breach | None: ...

    def has_recovered(self, windows: Sequence[Window], cause: Cause) -> bool: ...


@dataclass(frozen=True)
class Gap:
    limit: float
    metric: str
    names: list[str]

    def _counts(self, windows: Sequence[Window]) -> Array:
        return counts_for(self.metric, *totals(windows, len(self.names))[:2])

    def breach(self, windows: Sequence[Window], alpha: float) -> Breach | None:
        counts = self._counts(windows)
        present = counts[counts.any(axis=(1, 2))]
        if len(present) < 2 or (interval := gap_interval(present, self.metric, alpha))[0] <= self.limit:
            return None
        pairs = []  # the surest pair, not the widest, which may be a tiny group's noise
        for rate in METRICS[self.metric]:
            low, high = wilson(*RATES[rate].parts(counts), alpha)
            pairs.append((low.max() - high.min(), rate, int(high.argmin()), int(low.argmax())))
        _, rate, lowest, highest = max(pairs)
        low, high = RATES[rate].values(counts)[[lowest, highest]].tolist()
        message = (
            f"The {rate.replace('_', ' ')} is {high:.3f} for {self.names[highest]!r} and {low:.3f} for "
            f"{self.names[lowest]!r}. The gap is at least {interval[0]:.3f}, over the limit of {self.limit:g}."
        )
        return Breach(high - low, list(interval), message, Cause(rate, [lowest, highest]))

    def has_recovered(self, windows: Sequence[Window], cause: Cause) -> bool:
        counts = self._counts(windows)
        low, high = RATES[cause.name].values(counts)[cause.places]
        if np.isnan(high - low):  # one of the two groups no longer comes
            spread = widest_spread(counts, self.metric)
            return spread is not None and spread.gap <= self.limit
        return bool(high - low <= self.limit)


@dataclass(frozen=True)
class Accuracy:
    limit: float
    groups: int

    def _measure(self, windows: Sequence[Window], alpha: float) -> RateFigure:
        _, labeled, right = totals(windows, self.groups)
        return rate_figure(right, int(labeled.sum()), alpha)

    def breach(self, windows: Sequence[Window], alpha: float) -> Breach | None:
        found = self._measure(windows, alpha)
        value, interval = found["value"], found["interval"]
        if value is None or interval is None or interval[1] >= self.limit:
            return None
        message = f"Accuracy is {value:.3f}, and at most {interval[1]:.3f}: under {self.limit:g}."
        return Breach(value, interval, message, Cause())

    def has_recovered(self, windows: Sequence[Window], cause: Cause) -> bool:
        return bool((self._measure(windows, SPANS[1])["value"] or 0) >= self.limit)


@dataclass(frozen=True)
class Drift:
    limit: float
    watch: Watch

    def breach(self, windows: Sequence[Window], alpha: float) -> Breach | None:
        bins, breaches = summed_bins(windows), []
        for name, counts in bins.items():
            shape = self.watch.pool[name]
            value, error = shape.distance(counts), shape.error(counts, alpha / len(bins))
            if value - error > self.limit:
                message = f"Column {name!r} is {value:.3f} from the pool, over the limit of {self.limit:g}."
                grown = np.flatnonzero(shape.surplus(counts) > 0).tolist()
                breaches.append(Breach(value, [value - error, min(value + error, 1.0)], message, Cause(name, grown)))
        return max(breaches, key=lambda breach: breach.value, default=None)

    def has_recovered(self, windows: Sequence[Window], cause: Cause) -> bool:
        counts = summed_bins(windows).get(cause.name)
        return counts is None or bool(self.watch.pool[cause.name].surplus(counts)[cause.places].sum() <= self.limit)


def signals(watch: Watch, names: list[str], *, of_outcomes: bool) -> dict[AlertKind, Signal]:
    """The signals that windows of outcomes feed, or those that windows of decisions do, by kind of alert."""
    goal, max_drift = watch.goal, watch.settings.max_drift
    found: dict[AlertKind, Signal] = {}
    if of_outcomes == goal.needs_labels:
        found["gap"] = Gap(goal.max_gap, goal.metric, names)
    if of_outcomes and goal.min_accuracy is not None:
        found["accuracy"] = Accuracy(goal.min_accuracy, len(names))
    if not of_outcomes and max_drift is not None and watch.pool:
        found["drift"] = Drift(max_drift, watch)
    return found


def first_breach(signal: Signal, windows: Sequence[Window]) -> Breach | None:
    shorter = 0
    for span, alpha in SPANS.items():
        if len(windows) > shorter and (breach := signal.breach(windows[-span:], alpha)):
            return breach
        shorter = span
    return None


def has_cleared(signal: Signal, windows: Sequence[Window], cause: Cause) -> bool:
    """`windows` are those since the alert was raised."""
    recent = windows[-CLEARING_WINDOWS:]
    return len(recent) == CLEARING_WINDOWS and signal.has_recovered(recent, cause) and not first_breach(signal, recent)
