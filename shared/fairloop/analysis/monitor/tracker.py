"""A monitor's rules, from state to state, with no I/O. The library and the gateway only keep what it returns.

Outcomes come late and out of order. Testing a window again as each arrived would raise false alerts, so
outcomes are also counted in windows of their own, by arrival, and those are tested once, when they close.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

import numpy as np

from fairloop.analysis.monitor.signals import SPANS, Signal, first_breach, has_cleared, signals
from fairloop.analysis.monitor.state import UNKNOWN, Alert, AlertKind, DriftFigures, MonitorState, Window
from fairloop.analysis.monitor.watch import Traffic, Watch
from fairloop.arrays import Array
from fairloop.errors import InputError
from fairloop.fairness.groups import Groups
from fairloop.phrases import timestamp

MAX_GROUPS = MAX_WINDOWS = MAX_ALERTS = 100
EVENTS = {"open": "monitor.alert.raised", "cleared": "monitor.alert.cleared"}  # webhooks, by the alert's new state
_TESTED_WINDOWS = max(SPANS)
_NAMED_IDS = 100

# What is remembered of a decision: its window, group, decision, outcome, and the window of outcomes (or 0).
Mark = Sequence[int]
WINDOW, GROUP, DECISION, OUTCOME, ARRIVAL = range(5)


class MonitorReceipt(TypedDict):
    """What a post did. `alerts` are those that it raised or cleared; only outcomes can have unknown ids."""

    accepted: int
    duplicates: int
    unknown: NotRequired[int]
    unknown_ids: NotRequired[list[str]]
    alerts: list[Alert]


@dataclass
class Changes:
    receipt: MonitorReceipt
    marks: dict[str, Mark]
    chunks: dict[int, bytes] = field(default_factory=dict)  # rows to add to each window's
    forgotten: range = range(0)  # the windows whose rows and marks are to go


class Tracker:
    """Takes one post, changing `state` in place. It refuses a post before it changes anything."""

    def __init__(self, watch: Watch, state: MonitorState, now: float) -> None:
        self._watch, self._state, self._at, self._changed = watch, state, timestamp(now), list[Alert]()

    def take_decisions(self, traffic: Traffic, known: Sequence[Mark | None]) -> Changes:
        """`known` holds the mark of each id, if it has one. A decision counts once: the first stands."""
        state, settings, chunks = self._state, self._watch.settings, {}
        firsts: dict[str, int] = {}
        for row, (row_id, mark) in enumerate(zip(traffic.ids, known, strict=True)):
            if mark is None:
                firsts.setdefault(row_id, row)
        rows, groups = np.fromiter(firsts.values(), np.int64), self._group_codes(traffic.groups)
        marks = np.zeros((len(rows), 5), dtype=np.int64)
        marks[:, GROUP], marks[:, DECISION], marks[:, OUTCOME] = groups[rows], traffic.decisions[rows], UNKNOWN
        state.decisions += len(rows)
        first_kept = max(0, state.decisions - settings.keep_rows) // settings.window + 1
        for window, part in self._filling(state.windows, len(rows)):
            marks[part, WINDOW] = window.number
            window.add_decisions(marks[part, GROUP], marks[part, DECISION])
            for name, bins in traffic.bins.items():
                counts = np.bincount(bins[rows[part]], minlength=len(self._watch.pool[name].counts))
                window.bins[name] = (counts + window.bins.get(name, 0)).tolist()
            self._set_outcomes(marks[part], traffic.outcomes[rows[part]])
            chunks[window.number] = traffic.chunk(rows[part])
        forgotten, state.first_kept = range(state.first_kept, first_kept), first_kept
        receipt = MonitorReceipt(accepted=len(rows), duplicates=len(known) - len(rows), alerts=self._changed)
        return Changes(receipt, dict(zip(firsts, marks.tolist(), strict=True)), chunks, forgotten)

    def take_outcomes(self, outcomes: dict[str, int], known: Sequence[Mark | None]) -> Changes:
        """A new outcome for a row corrects the earlier one."""
        found = dict(zip(outcomes, known, strict=True))
        unknown = [row_id for row_id, mark in found.items() if mark is None]
        updated = {row_id: mark for row_id, mark in found.items() if mark and mark[OUTCOME] != outcomes[row_id]}
        marks = np.array(list(updated.values()), dtype=np.int64).reshape(-1, 5)
        self._set_outcomes(marks, np.array([outcomes[row_id] for row_id in updated], dtype=np.int64))
        receipt: MonitorReceipt = {
            "accepted": len(updated),
            "duplicates": len(found) - len(updated) - len(unknown),
            "unknown": len(unknown),
            "unknown_ids": unknown[:_NAMED_IDS],
            "alerts": self._changed,
        }
        return Changes(receipt, dict(zip(updated, marks.tolist(), strict=True)))

    def _group_codes(self, groups: Groups) -> Array:
        state = self._state
        groups = groups.coded_as(state.groups)
        if len(groups.names) > len(state.group_names):
            self._watch.check_banded(groups)
        if len(groups.names) > MAX_GROUPS:
            raise InputError(
                f"These rows would make {len(groups.names):,} groups, and a monitor follows {MAX_GROUPS}. "
                "Put numbers such as age into bands."
            )
        state.group_keys, state.group_names = groups.keys, groups.names
        return groups.codes

    def _set_outcomes(self, marks: Array, outcomes: Array) -> None:
        """Move the rows' counts, and their marks, to these outcomes."""
        for series, place in ((self._state.windows, WINDOW), (self._state.arrivals, ARRIVAL)):
            numbers = set(marks[outcomes != marks[:, OUTCOME], place].tolist())
            for window in (window for window in series if window.number in numbers):
                own = marks[:, place] == window.number
                window.add_outcomes(marks[own, GROUP], marks[own, DECISION], marks[own, OUTCOME], sign=-1)
                window.add_outcomes(marks[own, GROUP], marks[own, DECISION], outcomes[own])
        self._state.outcomes += int((outcomes != UNKNOWN).sum() - (marks[:, OUTCOME] != UNKNOWN).sum())
        marks[:, OUTCOME] = outcomes
        arriving = np.flatnonzero((marks[:, ARRIVAL] == 0) & (outcomes != UNKNOWN))
        for window, part in self._filling(self._state.arrivals, len(arriving)):
            marks[arriving[part], ARRIVAL] = window.number
            window.add_outcomes(*marks[arriving[part], GROUP:ARRIVAL].T)

    def _filling(self, windows: list[Window], rows: int) -> Iterator[tuple[Window, slice]]:
        """Each window that the rows reach, with its part of them. Once filled, it is closed and tested."""
        size, start = self._watch.settings.window, 0
        while start < rows:
            if not windows or windows[-1].closed_at:
                windows.append(Window(windows[-1].number + 1 if windows else 1, self._at))
            window = windows[-1]
            taken = min(size - window.rows, rows - start)
            yield window, slice(start, start + taken)
            start, window.rows = start + taken, window.rows + taken
            if window.rows == size:
                self._close(windows)

    def _close(self, windows: list[Window]) -> None:
        of_outcomes = windows is self._state.arrivals
        windows[-1].closed_at, windows[-1].drift = self._at, drift_of(self._watch, windows[-1])
        for kind, signal in signals(self._watch, self._state.groups, of_outcomes=of_outcomes).items():
            turned_at = self._state.turned_at.get(kind, 0)
            self._test(kind, signal, [window for window in windows[-_TESTED_WINDOWS:] if window.number > turned_at])
        if len(windows) >= _TESTED_WINDOWS:
            windows[-_TESTED_WINDOWS].bins = {}
        del windows[: -_TESTED_WINDOWS if of_outcomes else 1 - MAX_WINDOWS]

    def _test(self, kind: AlertKind, signal: Signal, windows: list[Window]) -> None:
        state, alerts = self._state, self._state.alerts
        alert = next((alert for alert in state.open_alerts if alert["kind"] == kind), None)
        if alert and has_cleared(signal, windows, state.causes[kind]):
            alert["state"], alert["cleared_at"] = "cleared", self._at
        elif not alert and (breach := first_breach(signal, windows)):
            state.raised[kind], state.causes[kind] = state.raised.get(kind, 0) + 1, breach.cause
            alert = Alert(
                id=sum(state.raised.values()), kind=kind, measure=breach.measure, state="open", raised_at=self._at,
                cleared_at=None, window=state.windows[-1].number, limit=breach.limit, value=breach.value,
                interval=breach.interval, message=breach.message, campaign=None,
            )  # fmt: skip
            alerts.append(alert)
            if len(alerts) > MAX_ALERTS:
                alerts.remove(next(old for old in alerts if old["state"] == "cleared"))
        else:
            return
        state.turned_at[kind] = windows[-1].number
        self._changed.append(alert.copy())


def drift_of(watch: Watch, window: Window) -> DriftFigures | None:
    columns = {name: watch.pool[name].distance(np.array(counts)) for name, counts in window.bins.items()}
    furthest = max(columns, key=columns.__getitem__, default=None)
    return None if furthest is None else {"value": columns[furthest], "column": furthest, "columns": columns}
