"""A monitor's rules, from state to state, with no I/O. The library and the gateway only keep what it returns.

Outcomes come late and out of order. Testing a window again as each arrived would raise false alerts, so
outcomes are also counted in windows of their own, by arrival, and those are tested once, when they close.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from fairloop.analysis.monitor.signals import SPANS, Signal, first_breach, has_cleared, signals
from fairloop.analysis.monitor.watch import UNKNOWN, Traffic, Watch
from fairloop.analysis.monitor.windows import add_decisions, add_outcomes, new_window, summed_bins
from fairloop.arrays import Array, Json
from fairloop.errors import InputError
from fairloop.fairness.groups import Groups
from fairloop.formats import FORMAT, migrated
from fairloop.phrases import timestamp

MAX_GROUPS = MAX_WINDOWS = MAX_ALERTS = 100
RAISED, CLEARED = "monitor.alert.raised", "monitor.alert.cleared"
_TESTED_WINDOWS = max(SPANS)
_NAMED_IDS = 100

# What is remembered of a decision: its window, group, decision, outcome, and the window of outcomes (or 0).
Mark = Sequence[int]
WINDOW, GROUP, DECISION, OUTCOME, ARRIVAL = range(5)


@dataclass
class Changes:
    receipt: Json = field(default_factory=dict)
    marks: dict[str, Mark] = field(default_factory=dict)
    chunks: dict[int, bytes] = field(default_factory=dict)  # rows to add to each window's
    forgotten: range = range(0)  # the windows whose rows and marks are to go
    events: list[tuple[str, Json]] = field(default_factory=list)


def new_state() -> Json:
    counters = dict.fromkeys(("decisions", "outcomes"), 0)
    lists: Json = {name: [] for name in ("group_keys", "group_names", "windows", "arrivals", "alerts")}
    return {"format": FORMAT, "first_kept": 1, "raised": {}, "turned_at": {}, **counters, **lists}


def public_alert(alert: Json) -> Json:
    return {name: value for name, value in alert.items() if name != "subject"}


class Tracker:
    """Takes one post, changing `state` in place. It refuses a post before it changes anything."""

    def __init__(self, watch: Watch, state: Json, now: float) -> None:
        migrated(state)
        self._watch, self._state, self._at, self._changes = watch, state, timestamp(now), Changes()

    def take_decisions(self, traffic: Traffic, known: Sequence[Mark | None]) -> Changes:
        """`known` holds the mark of each id, if it has one. A decision counts once: the first stands."""
        state, changes, settings = self._state, self._changes, self._watch.settings
        firsts: dict[str, int] = {}
        for row, (row_id, mark) in enumerate(zip(traffic.ids, known, strict=True)):
            if mark is None:
                firsts.setdefault(row_id, row)
        rows, groups = np.fromiter(firsts.values(), np.int64), self._group_codes(traffic.groups)
        marks = np.zeros((len(rows), 5), dtype=np.int64)
        marks[:, GROUP], marks[:, DECISION], marks[:, OUTCOME] = groups[rows], traffic.decisions[rows], UNKNOWN
        state["decisions"] += len(rows)
        first_kept = max(0, state["decisions"] - settings.keep_rows) // settings.window + 1
        for window, part in self._filling("windows", len(rows)):
            marks[part, WINDOW] = window["number"]
            add_decisions(window, marks[part, GROUP], marks[part, DECISION])
            for name, bins in traffic.bins.items():
                counts = np.bincount(bins[rows[part]], minlength=len(self._watch.pool[name].counts))
                window["bins"][name] = (counts + window["bins"].get(name, 0)).tolist()
            self._set_outcomes(marks[part], traffic.outcomes[rows[part]])
            changes.chunks[window["number"]] = traffic.chunk(rows[part])
        changes.marks = dict(zip(firsts, marks.tolist(), strict=True))
        changes.forgotten, state["first_kept"] = range(state["first_kept"], first_kept), first_kept
        changes.receipt = {"accepted": len(rows), "duplicates": len(known) - len(rows)}
        return changes

    def take_outcomes(self, outcomes: dict[str, int], known: Sequence[Mark | None]) -> Changes:
        """A new outcome for a row corrects the earlier one."""
        found = dict(zip(outcomes, known, strict=True))
        strangers = [row_id for row_id, mark in found.items() if mark is None]
        news = {row_id: mark for row_id, mark in found.items() if mark and mark[OUTCOME] != outcomes[row_id]}
        marks = np.array(list(news.values()), dtype=np.int64).reshape(-1, 5)
        self._set_outcomes(marks, np.array([outcomes[row_id] for row_id in news], dtype=np.int64))
        self._changes.marks = dict(zip(news, marks.tolist(), strict=True))
        self._changes.receipt = {
            "accepted": len(news),
            "duplicates": len(found) - len(news) - len(strangers),
            "unknown": len(strangers),
            "unknown_ids": strangers[:_NAMED_IDS],
        }
        return self._changes

    def _group_codes(self, groups: Groups) -> Array:
        state = self._state
        groups = groups.coded_as(Groups(np.zeros(0), list(map(tuple, state["group_keys"])), state["group_names"]))
        if len(groups.names) > MAX_GROUPS:
            raise InputError(
                f"These rows would make {len(groups.names):,} groups, and a monitor follows {MAX_GROUPS}. "
                "Put numbers such as age into bands."
            )
        state["group_keys"], state["group_names"] = list(map(list, groups.keys)), groups.names
        return groups.codes

    def _set_outcomes(self, marks: Array, outcomes: Array) -> None:
        """Move the rows' counts, and their marks, to these outcomes."""
        for series, place in (("windows", WINDOW), ("arrivals", ARRIVAL)):
            numbers = set(marks[outcomes != marks[:, OUTCOME], place].tolist())
            for window in (window for window in self._state[series] if window["number"] in numbers):
                own = marks[:, place] == window["number"]
                add_outcomes(window, marks[own, GROUP], marks[own, DECISION], marks[own, OUTCOME], sign=-1)
                add_outcomes(window, marks[own, GROUP], marks[own, DECISION], outcomes[own])
        self._state["outcomes"] += int((outcomes != UNKNOWN).sum() - (marks[:, OUTCOME] != UNKNOWN).sum())
        marks[:, OUTCOME] = outcomes
        arriving = np.flatnonzero((marks[:, ARRIVAL] == 0) & (outcomes != UNKNOWN))
        for window, part in self._filling("arrivals", len(arriving)):
            marks[arriving[part], ARRIVAL] = window["number"]
            add_outcomes(window, *marks[arriving[part], GROUP:ARRIVAL].T)

    def _filling(self, series: str, rows: int) -> Iterator[tuple[Json, slice]]:
        """Each window that the rows reach, with its part of them. Once filled, it is closed and tested."""
        windows, size, start = self._state[series], self._watch.settings.window, 0
        while start < rows:
            if not windows or windows[-1]["closed_at"]:
                windows.append(new_window(windows[-1]["number"] + 1 if windows else 1, self._at))
            window = windows[-1]
            taken = min(size - window["rows"], rows - start)
            yield window, slice(start, start + taken)
            start, window["rows"] = start + taken, window["rows"] + taken
            if window["rows"] == size:
                self._close(series)

    def _close(self, series: str) -> None:
        windows, of_outcomes = self._state[series], series == "arrivals"
        windows[-1] |= {"closed_at": self._at, "drift": drift_of(self._watch, windows[-1])}
        for kind, signal in signals(self._watch, self._state["group_names"], of_outcomes=of_outcomes).items():
            turned_at = self._state["turned_at"].get(kind, 0)
            self._test(kind, signal, [window for window in windows[-_TESTED_WINDOWS:] if window["number"] > turned_at])
        if len(windows) >= _TESTED_WINDOWS:
            windows[-_TESTED_WINDOWS]["bins"] = {}
        del windows[: -_TESTED_WINDOWS if of_outcomes else 1 - MAX_WINDOWS]

    def _test(self, kind: str, signal: Signal, windows: list[Json]) -> None:
        state, alerts = self._state, self._state["alerts"]
        alert = next((alert for alert in alerts if alert["kind"] == kind and alert["state"] == "open"), None)
        if alert and has_cleared(signal, windows, alert["subject"]):
            alert |= {"state": "cleared", "cleared_at": self._at}
        elif not alert and (breach := first_breach(signal, windows)):
            state["raised"][kind] = state["raised"].get(kind, 0) + 1
            alert = {"id": sum(state["raised"].values()), "kind": kind, "state": "open", "raised_at": self._at}
            alert |= {"cleared_at": None, "window": state["windows"][-1]["number"], "limit": signal.limit}
            alerts.append(alert := alert | vars(breach) | {"campaign": None})
            if len(alerts) > MAX_ALERTS:
                alerts.remove(next(old for old in alerts if old["state"] == "cleared"))
        else:
            return
        state["turned_at"][kind] = windows[-1]["number"]
        self._changes.events.append((RAISED if alert["state"] == "open" else CLEARED, public_alert(alert)))


def drift_of(watch: Watch, window: Json) -> Json | None:
    columns = {name: watch.pool[name].distance(counts) for name, counts in summed_bins([window]).items()}
    furthest = max(columns, key=columns.__getitem__, default=None)
    return None if furthest is None else {"value": columns[furthest], "column": furthest, "columns": columns}
