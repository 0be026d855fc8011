"""A monitor's state as users see it."""

import threading
from typing import Literal, TypedDict

import numpy as np
import orjson
from cachetools import LRUCache, cached

from fairloop.analysis.monitor.signals import CLEARING_WINDOWS, accuracy_in, selection_in, signals
from fairloop.analysis.monitor.state import Alert, DriftFigures, MonitorState, Window, closed, totals
from fairloop.analysis.monitor.tracker import drift_of
from fairloop.analysis.monitor.verdict import MonitorVerdict, Span, latest_span, monitor_verdict, tested_windows
from fairloop.analysis.monitor.watch import Watch
from fairloop.arrays import Json
from fairloop.checks import with_lists
from fairloop.evidence.measurement import Comparison
from fairloop.evidence.verdict import MET, Outcome
from fairloop.fairness.counts import METRICS, metric_gap
from fairloop.fairness.figures import AccuracyFigures, GroupFigures, accuracy_figures, counts_for, group_figures
from fairloop.fairness.goal import Goal
from fairloop.fairness.groups import Groups
from fairloop.fairness.intervals import ALPHA

CAUGHT_RISE = 0.1
_ERRORS_TO_CATCH = 2.75 + 2.33  # z for the two-window test's level, and for a power of 99%
_KEPT_WINDOWS = 300
LATEST_FIGURES = ("gap", "ratio", "accuracy", "drift", "selection_rate")


class MonitorSummary(TypedDict):
    """`state` is "ok" only while no alert is open and `verdict` is "met"."""

    name: str
    state: Literal["collecting", "ok", "undecided", "alerting"]
    verdict: Outcome
    verdict_reason: str
    fairness: Comparison | None  # what the verdict rests on
    decisions: int
    outcomes: int
    open_alerts: int


class _CountedFigures(AccuracyFigures):
    """`fairness` is for the monitor's metric, and `gaps` has every metric's."""

    outcomes: int
    fairness: Comparison
    gaps: dict[str, float | None]
    groups: list[GroupFigures]


class WindowFigures(_CountedFigures):
    number: int
    opened_at: str
    closed_at: str | None
    decisions: int
    drift: DriftFigures | None


class AlertStatus(Alert):
    now: str | None  # while it is open: how the figure stands, and what would clear it


class MonitorStatus(MonitorSummary):
    settings: Json
    windows: list[WindowFigures]
    alerts: list[AlertStatus]
    notes: list[str]


def summary(watch: Watch, state: MonitorState) -> MonitorSummary:
    found, open_alerts = monitor_verdict(watch, state), len(state.open_alerts)
    return {
        "name": watch.settings.name,
        "state": "alerting" if open_alerts else _quiet_state(found),
        "verdict": found.outcome,
        "verdict_reason": found.reason,
        "fairness": found.fairness,
        "decisions": state.decisions,
        "outcomes": state.outcomes,
        "open_alerts": open_alerts,
    }


def _quiet_state(found: MonitorVerdict) -> Literal["collecting", "ok", "undecided"]:
    return "ok" if found.outcome == MET else "undecided" if found.fairness else "collecting"


def status(watch: Watch, state: MonitorState) -> MonitorStatus:
    return {
        **summary(watch, state),
        "settings": with_lists(vars(watch.settings)) | {"classes": watch.classes},
        "windows": [window_figures(watch, state, window) for window in state.windows],
        "alerts": [{**alert, "now": _now(watch, state, alert)} for alert in state.alerts],
        "notes": _notes(watch, state),
    }


def _now(watch: Watch, state: MonitorState, alert: Alert) -> str | None:
    for windows, unit in ((state.windows, "decisions"), (state.arrivals, "outcomes")):
        signal = signals(watch, state.groups, of_outcomes=windows is state.arrivals).get(alert["kind"])
        if signal and alert["state"] == "open":
            now, needed = signal.present(closed(windows)[-1])
            clearing = f"The alert clears when, over {CLEARING_WINDOWS} windows, {needed}."
            return f"In the last window of {unit}, {now}. {clearing}"
    return None


def window_figures(watch: Watch, state: MonitorState, window: Window) -> WindowFigures:
    counted: _CountedFigures = orjson.loads(_counted_figures(watch.goal, state.groups, window))
    return {
        "number": window.number,
        "opened_at": window.opened_at,
        "closed_at": window.closed_at,
        "decisions": window.rows,
        **counted,
        "drift": window.drift if window.closed_at else drift_of(watch, window),
    }


@cached(
    LRUCache(_KEPT_WINDOWS),
    lambda goal, groups, window: (goal, orjson.dumps([groups.keys, groups.names, window.cells])),
    threading.Lock(),
)
def _counted_figures(goal: Goal, groups: Groups, window: Window) -> bytes:
    """Kept, since a status lists up to a hundred windows and few of them change. As JSON, which no caller can alter."""
    decided, labeled, right = totals([window], len(groups.names))
    span, present = Span(goal, groups, decided, labeled), np.flatnonzero(decided.any(axis=(1, 2)))
    merged = [[table.merged(family.codes).counts for table in span.tables] for family in span.families]

    def gap(metric: str) -> float | None:
        gaps = (metric_gap(counts_for(metric, *tables), metric) for tables in merged)
        return max((found for found in gaps if found is not None), default=None)

    figures: _CountedFigures = {
        "outcomes": int(labeled.sum()),
        "fairness": span.comparison(),
        "gaps": {name: gap(name) for name in METRICS},
        **accuracy_figures(right, int(labeled.sum())),
        "groups": group_figures([groups.names[group] for group in present], decided[present], labeled[present]),
    }
    return orjson.dumps(figures)


def latest_figures(watch: Watch, state: MonitorState) -> dict[str, float | None]:
    """Each of LATEST_FIGURES, in the last closed window that it is tested on; else None."""
    latest: dict[str, float | None] = dict.fromkeys(LATEST_FIGURES)
    if tested_windows(watch, state):
        found = latest_span(watch, state, 1).comparison()
        latest["gap"], latest["ratio"] = found["gap"], found["ratio"]
    if arrivals := closed(state.arrivals):
        latest["accuracy"] = accuracy_in(arrivals[-1:], ALPHA)["value"]
    if windows := closed(state.windows):
        latest["selection_rate"] = selection_in(windows[-1:], ALPHA)["value"]
        latest["drift"] = windows[-1].drift["value"] if windows[-1].drift else None
    return latest


def _notes(watch: Watch, state: MonitorState) -> list[str]:
    notes = _too_few(watch, latest_span(watch, state, 1)) if tested_windows(watch, state) else []
    if not watch.pool:
        notes.append("Drift is not measured: the monitor was given no pool.")
    if 0 < state.outcomes < state.decisions:
        notes.append(
            "Some outcomes have not come. If decisions affect which ones do, the rates that need them are biased."
        )
    return notes


def _too_few(watch: Watch, span: Span) -> list[str]:
    """A larger window helps a group with few rows, but not one with none."""
    notes = []
    for names, codes in span.families:
        counts = counts_for(watch.goal.metric, *span.tables).merged(codes).counts
        rows = np.min([rate.parts(counts)[1] for rate in watch.goal.rates], axis=0)
        if len(names) < 2 or not rows.all():
            continue
        error = np.sqrt(0.25 / 2 * (1 / np.sort(rows)[:2]).sum())
        if (growth := (_ERRORS_TO_CATCH * error / CAUGHT_RISE) ** 2) > 1:
            enough = float(f"{growth * watch.settings.window:.2g}")
            notes.append(
                f"A window has {rows.min():,} rows to measure group {names[rows.argmin()]!r} on: too few for two to be "
                f"sure of catching a gap {CAUGHT_RISE:g} over the limit. A `window` of about {enough:,.0f} would be."
            )
    return notes
