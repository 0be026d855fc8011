"""Whether a monitor's latest windows show that its goal holds.

The shortest of the alerts' spans that decides gives the verdict. Older windows count only while the last one agrees.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairloop.analysis.coverage import Coverage, coverage, narrowed, sizes_in, uneven_labels
from fairloop.analysis.monitor.signals import SPANS, accuracy_in
from fairloop.analysis.monitor.state import MonitorState, Window, closed, totals
from fairloop.analysis.monitor.watch import Watch
from fairloop.arrays import Array
from fairloop.errors import listing
from fairloop.evidence.assessment import compare_groups
from fairloop.evidence.measurement import Comparison
from fairloop.evidence.verdict import MET, NOT_MET, UNSURE, Outcome, at_least, fairness_checks, fairness_verdict
from fairloop.fairness.count_table import CountTable
from fairloop.fairness.goal import Goal
from fairloop.fairness.groups import Family, Groups
from fairloop.fairness.intervals import ALPHA, Z, critical_value
from fairloop.phrases import counted

_LEVEL = 2 * ALPHA / len(SPANS)  # only one end of an interval can make "met" wrong
_Z = critical_value(_LEVEL)


class MonitorVerdict(NamedTuple):
    outcome: Outcome
    reason: str
    fairness: Comparison | None = None


@dataclass(frozen=True, eq=False)
class Span:
    """The counts of some windows, and the groups that are compared in them."""

    goal: Goal
    groups: Groups
    decided: Array
    labeled: Array

    @cached_property
    def tables(self) -> tuple[CountTable, CountTable]:
        return CountTable.of(self.decided), CountTable.of(self.labeled)

    @cached_property
    def covered(self) -> list[Coverage]:
        seen = self.decided + self.labeled
        families = self.groups.families(intersect=self.goal.intersect)
        present = (narrowed(family, sizes_in(family, seen) > 0) for family in families)
        return [coverage(family, *self.tables, [self.goal]) for family in present]

    @cached_property
    def families(self) -> list[Family]:
        """With no known group, everybody is one group, which has no gap."""
        known = [each.family for each in self.covered if each.family.names]
        return known or [Family(["unknown"], np.zeros(len(self.decided), int))]

    def comparison(self, z: float = Z) -> Comparison:
        return compare_groups(*self.tables, self.families, self.goal, z)


def tested_windows(watch: Watch, state: MonitorState) -> list[Window]:
    """The closed windows on which the gap is tested."""
    return closed(state.arrivals if watch.goal.needs_labels else state.windows)


def latest_span(watch: Watch, state: MonitorState, windows: int) -> Span:
    """Of the last closed windows; those of outcomes, if the metric needs them."""
    groups = len(state.group_names)
    decided, labeled = (
        totals(part[-windows:], groups) for part in (closed(state.windows), tested_windows(watch, state))
    )
    return Span(watch.goal, state.groups, decided[0], labeled[1])


def monitor_verdict(watch: Watch, state: MonitorState) -> MonitorVerdict:
    """The verdict on the goal's gap, ratio and accuracy. It is "not met" only while an alert is open."""
    goal, tested, size = watch.goal, tested_windows(watch, state), watch.settings.window
    if not tested:
        unit, count = ("outcomes", state.outcomes) if goal.needs_labels else ("decisions", state.decisions)
        return MonitorVerdict(UNSURE, f"The gap is first tested after {size:,} {unit}; {count:,} have come.")
    windows, span, found = _deciding_span(watch, state, len(tested))
    outcome, reason = fairness_verdict(found, goal)
    if outcome != NOT_MET and (objection := _objection(span, state)):
        outcome, reason = UNSURE, objection
    elif outcome == UNSURE and found["gap"] is not None:
        reason += " More windows may settle it." if windows < max(SPANS) else " A larger `window` may settle it."
    if outcome == MET and goal.min_accuracy is not None:
        outcome, sentence = _accuracy(closed(state.arrivals), goal.min_accuracy)
        reason += f" {sentence}"
    if outcome == NOT_MET and not {"gap", "accuracy"} & {alert["kind"] for alert in state.open_alerts}:
        outcome, reason = UNSURE, f"{reason} Chance does that now and then, so an alert needs more."
    reason += f" That is over the last {counted(windows, 'window') if windows > 1 else 'window'}."
    if unknown := int(span.decided[~state.groups.known].sum()):
        reason += f" The group is unknown for {unknown:,} of {span.decided.sum():,} decisions, which are not compared."
    if small := [name for each in span.covered for name in each.left_out]:
        reason += f" Too small to compare: {listing(small, 5)}."
    return MonitorVerdict(outcome, reason, found)


def _deciding_span(watch: Watch, state: MonitorState, available: int) -> tuple[int, Span, Comparison]:
    goal, best = watch.goal, latest_span(watch, state, 1)
    windows, found = 1, best.comparison(_Z)
    last = fairness_checks(found, goal)
    for longer in sorted({min(length, available) for length in SPANS} - {1}):
        if fairness_verdict(found, goal).outcome != UNSURE:
            break
        pooled = (span := latest_span(watch, state, longer)).comparison(_Z)
        pairs = zip(last, fairness_checks(pooled, goal), strict=True)
        if any(not own.low <= other.value <= own.high for own, other in pairs):
            break
        windows, best, found = longer, span, pooled
    return windows, best, found


def _objection(span: Span, state: MonitorState) -> str | None:
    if span.goal.needs_labels:
        for family in span.families:
            if silent := narrowed(family, sizes_in(family, span.labeled) == 0).names:
                return f"No outcome has come for {listing(silent, 5)}, so the gap cannot be measured. Post some."
        if uneven := uneven_labels(*totals(state.windows)[:2]):
            return f"{uneven} A campaign can verify the model on labels that it draws."
    return next((each.objection for each in span.covered if each.objection), None)


def _accuracy(arrivals: Sequence[Window], floor: float) -> tuple[Outcome, str]:
    outcome, sentence = UNSURE, "Accuracy is not tested until a window of outcomes has come."
    for length in SPANS if arrivals else ():
        found = accuracy_in(arrivals[-length:], _LEVEL)
        if not (interval := found["interval"]):
            continue
        outcome = at_least("accuracy", found["value"], interval, floor).outcome
        sentence = f"Accuracy is between {interval[0]:.3f} and {interval[1]:.3f}, against a floor of {floor:g}."
        if outcome != UNSURE or (found["value"] or 0) < floor:
            break
    return outcome, sentence
