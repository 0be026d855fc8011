"""A monitor's state as users see it, and its recent rows as a campaign's table."""

from collections.abc import Iterable, Sequence
from typing import Literal, TypedDict

import numpy as np
import orjson
import pyarrow as pa

from fairloop.analysis.monitor.state import UNKNOWN, Alert, AlertKind, DriftFigures, MonitorState, Window, totals
from fairloop.analysis.monitor.tracker import DECISION, OUTCOME, Mark, drift_of
from fairloop.analysis.monitor.watch import Watch
from fairloop.arrays import Json
from fairloop.checks import with_lists
from fairloop.errors import NotReadyError
from fairloop.fairness.counts import METRICS, metric_gap
from fairloop.fairness.figures import (
    AccuracyFigures,
    GapFigures,
    GroupFigures,
    accuracy_figures,
    counts_for,
    gap_figures,
    group_figures,
)
from fairloop.tables.columns import as_column
from fairloop.tables.text import fold

CAUGHT_RISE = 0.1
_ERRORS_TO_CATCH = 2.75 + 2.33  # z for the two-window test's level, and for a power of 99%


class MonitorSummary(TypedDict):
    name: str
    state: Literal["collecting", "ok", "alerting"]
    decisions: int
    outcomes: int
    open_alerts: int


class WindowFigures(AccuracyFigures):
    """`fairness` is for the monitor's metric, and `gaps` has every metric's."""

    number: int
    opened_at: str
    closed_at: str | None
    decisions: int
    outcomes: int
    fairness: GapFigures
    gaps: dict[str, float | None]
    groups: list[GroupFigures]
    drift: DriftFigures | None


class MonitorStatus(MonitorSummary):
    settings: Json
    windows: list[WindowFigures]
    alerts: list[Alert]
    notes: list[str]


def _tested(watch: Watch, state: MonitorState) -> list[Window]:
    """The closed windows on which the gap is tested."""
    return _closed(state.arrivals if watch.goal.needs_labels else state.windows)


def _closed(windows: list[Window]) -> list[Window]:
    return [window for window in windows if window.closed_at]


def summary(watch: Watch, state: MonitorState) -> MonitorSummary:
    open_alerts = sum(alert["state"] == "open" for alert in state.alerts)
    can_tell = bool(_tested(watch, state)) and len(state.group_names) > 1
    return {
        "name": watch.settings.name,
        "state": "alerting" if open_alerts else "ok" if can_tell else "collecting",
        "decisions": state.decisions,
        "outcomes": state.outcomes,
        "open_alerts": open_alerts,
    }


def status(watch: Watch, state: MonitorState) -> MonitorStatus:
    return {
        **summary(watch, state),
        "settings": with_lists(vars(watch.settings)) | {"classes": watch.classes},
        "windows": [window_figures(watch, state, window) for window in state.windows],
        "alerts": [alert.copy() for alert in state.alerts],
        "notes": _notes(watch, state),
    }


def window_figures(watch: Watch, state: MonitorState, window: Window) -> WindowFigures:
    decided, labeled, right = totals([window], len(state.group_names))
    present = np.flatnonzero(decided.any(axis=(1, 2)))
    names, decided, labeled = [state.group_names[group] for group in present], decided[present], labeled[present]
    metric = watch.settings.metric
    return {
        "number": window.number,
        "opened_at": window.opened_at,
        "closed_at": window.closed_at,
        "decisions": window.rows,
        "outcomes": int(labeled.sum()),
        "fairness": gap_figures(names, counts_for(metric, decided, labeled), metric),
        "gaps": {name: metric_gap(counts_for(name, decided, labeled), name) for name in METRICS},
        **accuracy_figures(right, int(labeled.sum())),
        "groups": group_figures(names, decided, labeled),
        "drift": window.drift if window.closed_at else drift_of(watch, window),
    }


def latest_figures(watch: Watch, state: MonitorState) -> dict[AlertKind, float | None]:
    """The gap, the accuracy and the drift in the last closed window that each is tested on; else None."""
    latest: dict[AlertKind, float | None] = {"gap": None, "accuracy": None, "drift": None}
    metric, groups = watch.settings.metric, len(state.group_names)
    if tested := _tested(watch, state):
        counts = counts_for(metric, *totals(tested[-1:], groups)[:2])
        latest["gap"] = metric_gap(counts[counts.any(axis=(1, 2))], metric)
    if arrivals := _closed(state.arrivals):
        _, labeled, right = totals(arrivals[-1:], groups)
        latest["accuracy"] = accuracy_figures(right, int(labeled.sum()))["accuracy"]
    if (windows := _closed(state.windows)) and windows[-1].drift:
        latest["drift"] = windows[-1].drift["value"]
    return latest


def _notes(watch: Watch, state: MonitorState) -> list[str]:
    settings, tested, notes = watch.settings, _tested(watch, state), []
    unit, count = ("outcomes", state.outcomes) if watch.goal.needs_labels else ("decisions", state.decisions)
    if not tested:
        notes.append(f"The gap is first tested after {settings.window:,} {unit}; {count:,} have come.")
    elif len(names := state.group_names) < 2:
        notes.append("Only one group has come, so there is no gap to test.")
    else:
        counts = counts_for(settings.metric, *totals(tested[-1:], len(names))[:2])
        rows = np.min([rate.parts(counts)[1] for rate in watch.goal.rates], axis=0).clip(1)
        error = np.sqrt(0.25 / 2 * (1 / np.sort(rows)[:2]).sum())
        if (growth := (_ERRORS_TO_CATCH * error / CAUGHT_RISE) ** 2) > 1:
            notes.append(
                f"Group {names[rows.argmin()]!r} is too rare for two windows to be sure of catching a gap "
                f"{CAUGHT_RISE:g} over the limit. A `window` of about {float(f'{growth * settings.window:.2g}'):,.0f} "
                "would be."
            )
    if not watch.pool:
        notes.append("Drift is not measured: the monitor was given no pool.")
    if 0 < state.outcomes < state.decisions:
        notes.append(
            "Some outcomes have not come. If decisions affect which ones do, the rates that need them are biased."
        )
    return notes


def kept_rows(chunks: Iterable[bytes]) -> pa.Table:
    """The kept rows, oldest first. Posts may differ in their columns."""
    columns: dict[str, tuple[str, list[str | None]]] = {}
    count = 0
    for chunk in map(orjson.loads, chunks):
        for name, cells in chunk.items():
            column = columns.setdefault(fold(name), (name, []))[1]
            column += [None] * (count - len(column)) + cells
        count += len(cells)
    if not count:
        raise NotReadyError("The monitor has no rows yet. Post decisions first.")
    return pa.table(
        {name: pa.array(cells + [None] * (count - len(cells)), pa.string()) for name, cells in columns.values()}
    )


def with_outcomes(watch: Watch, rows: pa.Table, marks: Sequence[Mark]) -> pa.Table:
    """The kept rows with their decisions and outcomes."""
    codes, classes = np.array(marks), as_column(watch.classes)
    outcomes = classes.take(pa.array(codes[:, OUTCOME], mask=codes[:, OUTCOME] == UNKNOWN))
    rows = rows.append_column(watch.settings.prediction, classes.take(codes[:, DECISION]))
    return rows.append_column(watch.settings.label, outcomes)


def campaign_start(watch: Watch, recent: pa.Table, inherited: Json) -> tuple[pa.Table, Json]:
    """A table and settings for a campaign. Outcomes in the older half of the rows are its seed labels.

    The newer half is the pool, whole: the rows that still lack an outcome would be a biased sample.
    """
    settings, table = watch.settings, recent.drop_columns([watch.settings.prediction])
    older, newer = table.slice(0, table.num_rows // 2), table.slice(table.num_rows // 2)
    if (seeds := older.filter(older[settings.label].is_valid())).num_rows == 0:
        newer = table
    blank = pa.nulls(newer.num_rows, table[settings.label].type)
    table = pa.concat_tables([seeds, newer.set_column(table.num_columns - 1, settings.label, blank)])
    names = ("label", "positive", "sensitive", "id_column", "categorical", "metric", "max_gap", "min_accuracy")
    start = inherited | {name: getattr(settings, name) for name in names} | {"classes": watch.classes}
    present = set(map(fold, table.column_names))
    for name in ("categorical", "ignore", "show"):
        if start.get(name) is not None:
            start[name] = [column for column in start[name] if fold(column) in present]
    return table, start
