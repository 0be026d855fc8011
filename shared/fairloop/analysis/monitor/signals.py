"""When an alert is raised and when it clears.

Each closed window is tested alone, with the one before it, and with the seven before it. The three
tests' levels add up to less than 1 in 100. An alert clears when, over two later windows, the very
figure that raised it is back within its limit.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from fairloop.analysis.coverage import narrowed, sizes_in
from fairloop.analysis.monitor.state import AlertKind, Cause, Window, summed_bins, totals
from fairloop.analysis.monitor.watch import Watch
from fairloop.evidence.assessment import compare_groups
from fairloop.evidence.tally import Tally
from fairloop.evidence.verdict import NOT_MET, fairness_checks
from fairloop.fairness.count_table import CountTable
from fairloop.fairness.counts import METRICS, RATES
from fairloop.fairness.figures import counts_for, rate_figure
from fairloop.fairness.goal import Goal
from fairloop.fairness.groups import Family, Groups
from fairloop.fairness.intervals import ALPHA, Estimate, critical_value

SPANS = {1: 0.002, 2: 0.006, 8: 0.0015}  # windows: level
CLEARING_WINDOWS = 2
_SELECTION_SLACK = 0.2  # of `selection_rate`


class Breach(NamedTuple):
    """`message` is in the past tense, as it stays with the alert."""

    measure: str
    limit: float
    value: float
    interval: list[float]
    message: str
    cause: Cause


class Signal(Protocol):
    def breach(self, windows: Sequence[Window], alpha: float) -> Breach | None: ...

    def has_recovered(self, windows: Sequence[Window], cause: Cause) -> bool: ...

    def present(self, window: Window) -> tuple[str, str]:
        """How the figure stands in this window, and what would clear its alert."""


class _Pair(NamedTuple):
    """Two groups' rates. Each group is named by one of the monitor's own that is part of it."""

    rate: str
    low: float
    high: float
    names: list[str]
    family: int
    places: list[int]

    def told(self, verb: str) -> str:
        rates = f"{self.high:.3f} for {self.names[1]!r} and {self.low:.3f} for {self.names[0]!r}"
        return f"{self.rate.replace('_', ' ')} {verb} {rates}"


@dataclass(frozen=True)
class Gap:
    """The goal's gap and ratio, between the known groups."""

    goal: Goal
    groups: Groups

    def _counted(self, windows: Sequence[Window]) -> tuple[CountTable, list[Family]]:
        counts = counts_for(self.goal.metric, *totals(windows, len(self.groups.names))[:2])
        families = self.groups.families(intersect=self.goal.intersect)
        return CountTable.of(counts), [narrowed(family, sizes_in(family, counts) > 0) for family in families]

    def _surest_pair(self, table: CountTable, families: list[Family], z: float, *, by_ratio: bool) -> _Pair | None:
        """Not the widest, which may be a tiny group's noise."""

        def pairs() -> Iterator[tuple[float, _Pair]]:
            for number, (names, codes) in enumerate(families):
                for rate in METRICS[self.goal.metric]:
                    values, low, high, defined = table.merged(codes).bounds(RATES[rate], z)
                    if defined.sum() > 1:
                        apart = low / high[:, None] if by_ratio else low - high[:, None]
                        apart[~(defined & defined[:, None]) | np.eye(len(low), dtype=bool)] = -np.inf
                        two = sorted(divmod(int(apart.argmax()), len(low)), key=values.__getitem__)
                        places = [int(np.argmax(codes == group)) for group in two]
                        lower, higher = values[two].tolist()
                        yield apart.max(), _Pair(rate, lower, higher, [names[group] for group in two], number, places)

        return max(pairs(), key=lambda found: found[0], default=(0, None))[1]

    def breach(self, windows: Sequence[Window], alpha: float) -> Breach | None:
        (table, families), z = self._counted(windows), critical_value(alpha)
        if not any(self.goal.excess(table.merged(codes).counts, np.array(True)) for _, codes in families):
            return None  # as observed it is within the limits, which is far quicker to see
        checks = fairness_checks(compare_groups(table, table, families, self.goal, z), self.goal)
        failed = next((check for check in checks if check.outcome == NOT_MET), None)
        if not failed or not (pair := self._surest_pair(table, families, z, by_ratio=failed.name == "ratio")):
            return None
        limit, interval = abs(failed.limit), sorted([abs(failed.low), min(abs(failed.high), 1.0)])
        if failed.name == "gap":
            value, bound = pair.high - pair.low, f"at least {interval[0]:.3f}, over"
        else:
            value, bound = pair.low / pair.high, f"at most {interval[1]:.3f}, under"
        message = f"The {pair.told('was')}. The {failed.name} was {bound} the limit of {limit:g}."
        return Breach(failed.name, limit, value, interval, message, Cause(pair.rate, pair.places, pair.family))

    def has_recovered(self, windows: Sequence[Window], cause: Cause) -> bool:
        table, families = self._counted(windows)
        codes = families[cause.family].codes
        counts = table.merged(codes).counts
        values = RATES[cause.name].values(counts)[codes[cause.places]]
        if codes[cause.places].min() < 0 or np.isnan(values).any():  # one of the two groups no longer comes
            values = np.sort(RATES[cause.name].values(counts))
            values = values[~np.isnan(values)]
        if len(values) < 2:
            return False
        low, high = values[0], values[-1]
        return bool(high - low <= self.goal.max_gap and low >= (self.goal.min_ratio or 0) * high)

    def present(self, window: Window) -> tuple[str, str]:
        pair = self._surest_pair(*self._counted([window]), critical_value(), by_ratio=False)
        ratio = f" and the ratio at least {self.goal.min_ratio:g}" if self.goal.min_ratio else ""
        now = f"the {pair.told('is')}" if pair else "no two groups can be compared"
        return now, f"the gap is at most {self.goal.max_gap:g}{ratio}"


@dataclass(frozen=True)
class Bounded:
    """A figure of all the rows together, which must stay in a range."""

    measure: str
    title: str
    estimate: Callable[[Sequence[Window], float], Estimate]  # at a level
    least: float
    most: float = np.inf

    @property
    def _range(self) -> str:
        return f"at least {self.least:g}" if self.most == np.inf else f"between {self.least:g} and {self.most:g}"

    def breach(self, windows: Sequence[Window], alpha: float) -> Breach | None:
        found = self.estimate(windows, alpha)
        value, interval = found["value"], found["interval"]
        if value is None or interval is None or (interval[1] >= self.least and interval[0] <= self.most):
            return None
        message = f"{self.title.capitalize()} was {value:.3f}, and surely not {self._range}."
        return Breach(self.measure, self.least if value < self.least else self.most, value, interval, message, Cause())

    def has_recovered(self, windows: Sequence[Window], cause: Cause) -> bool:
        value = self.estimate(windows, ALPHA)["value"]
        return value is not None and self.least <= value <= self.most

    def present(self, window: Window) -> tuple[str, str]:
        value = self.estimate([window], ALPHA)["value"]
        return f"{self.title} is {'undefined' if value is None else f'{value:.3f}'}", f"it is {self._range}"


def accuracy_in(windows: Sequence[Window], alpha: float) -> Estimate:
    _, labeled, right = totals(windows)
    return rate_figure(right, int(labeled.sum()), alpha)


def selection_in(windows: Sequence[Window], alpha: float) -> Estimate:
    decided = totals(windows)[0]
    return rate_figure(int(decided[:, :, 1].sum()), int(decided.sum()), alpha)


def _gain_in(goal: Goal, windows: Sequence[Window], alpha: float) -> Estimate:
    labeled = totals(windows)[1].sum(axis=0, keepdims=True)
    yeses = labeled[:, :, 1].sum() / max(labeled.sum(), 1)
    return Tally.of_counts("outcomes", CountTable.of(labeled)).gain(yeses, goal, critical_value(alpha))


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
                message = f"Column {name!r} was {value:.3f} from the pool, over the limit of {self.limit:g}."
                cause = Cause(name, np.flatnonzero(shape.surplus(counts) > 0).tolist())
                interval = [value - error, min(value + error, 1.0)]
                breaches.append(Breach("drift", self.limit, value, interval, message, cause))
        return max(breaches, key=lambda breach: breach.value, default=None)

    def has_recovered(self, windows: Sequence[Window], cause: Cause) -> bool:
        counts = summed_bins(windows).get(cause.name)
        return counts is None or bool(self.watch.pool[cause.name].surplus(counts)[cause.places].sum() <= self.limit)

    def present(self, window: Window) -> tuple[str, str]:
        drift = window.drift
        now = f"column {drift['column']!r} is {drift['value']:.3f} from the pool" if drift else "no watched column came"
        return now, f"the drift is at most {self.limit:g}"


def signals(watch: Watch, groups: Groups, *, of_outcomes: bool) -> dict[AlertKind, Signal]:
    """The signals that windows of outcomes feed, or those that windows of decisions do, by kind of alert."""
    goal, settings = watch.goal, watch.settings
    found: dict[AlertKind, Signal] = {}
    if of_outcomes == goal.needs_labels:
        found["gap"] = Gap(goal, groups)
    if of_outcomes and goal.min_accuracy is not None:
        found["accuracy"] = Bounded("accuracy", "accuracy", accuracy_in, goal.min_accuracy)
    if of_outcomes and settings.cutoff is not None:
        found["worth"] = Bounded("worth", "the saving over one answer for all", partial(_gain_in, goal), 0)
    if not of_outcomes and (rate := goal.selection_rate):
        ends = rate * (1 - _SELECTION_SLACK), min(rate * (1 + _SELECTION_SLACK), 1)
        found["selection_rate"] = Bounded("selection_rate", "the selection rate", selection_in, *ends)
    if not of_outcomes and settings.max_drift is not None and watch.pool:
        found["drift"] = Drift(settings.max_drift, watch)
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
