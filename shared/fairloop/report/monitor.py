"""A monitor's windows, for its page."""

from fairloop.analysis.monitor.views import MonitorStatus, MonitorSummary, WindowFigures
from fairloop.phrases import counted, figure, minute, words
from fairloop.report import wording
from fairloop.report.audit import group_charts
from fairloop.report.blocks import Badge, Block, Bullets, Empty, Section, Tile, Tiles, Verdict
from fairloop.report.charts import Series, curves

STATES = {
    "ok": Badge("good", "Within the goal"),
    "undecided": Badge("unsure", "Cannot tell"),
    "alerting": Badge("bad", "Alerting"),
    "collecting": Badge("unsure", "Collecting decisions"),
}


def monitor_title(summary: MonitorSummary, monitor_id: str) -> str:
    return summary["name"] or f"Monitor {monitor_id[:8]}"


def monitor_summary(status: MonitorStatus) -> list[Section]:
    mark = STATES[status["state"]]
    detail = " ".join(alert["now"] for alert in status["alerts"] if alert["now"]) or status["verdict_reason"]
    latest = _latest(status)
    tiles = [Tile("Decisions", f"{status['decisions']:,}", f"{status['outcomes']:,} have an outcome.")]
    if latest:
        drift, number = latest["drift"], latest["number"]
        tiles += [
            Tile(
                f"Gap, window {number}",
                figure(latest["fairness"]["gap"]),
                wording.range_of(latest["fairness"]["interval"]),
            ),
            Tile("Ratio", figure(latest["fairness"]["ratio"]), wording.range_of(latest["fairness"]["ratio_interval"])),
            Tile("Accuracy", "\N{EN DASH}", "It needs this window's outcomes.")
            if latest["accuracy"] is None
            else Tile("Accuracy", figure(latest["accuracy"]), wording.range_of(latest["accuracy_interval"])),
            Tile("Drift", figure(drift["value"]), f"Most in {drift['column']}.")
            if drift
            else Tile("Drift", "\N{EN DASH}", "It needs a pool, and its columns with each decision."),
        ]
    return [Section("", [Verdict(mark.tone, mark.text, detail), Tiles(tiles)])]


def _latest(status: MonitorStatus) -> WindowFigures | None:
    """The last full window or, before there is one, the window that is filling."""
    filled = [window for window in status["windows"] if window["decisions"]]
    return next((window for window in reversed(filled) if window["closed_at"]), filled[-1] if filled else None)


def monitor_sections(status: MonitorStatus, monitor_id: str) -> list[Section]:
    notes = [Section("Notes", [Bullets(status["notes"])])] if status["notes"] else []
    if (latest := _latest(status)) is None:
        settings = status["settings"]
        columns = ", ".join([settings["id_column"], settings["prediction"], *settings["sensitive"]])
        where = f"/v1/monitors/{monitor_id}/decisions, as `rows` with the columns {columns}"
        step = (
            f"Post your model's decisions to {where}, or send a file with `fairloop monitor record`. "
            "Add its features, for drift and for labelers to read."
        )
        return [Section("Over time", [Empty("No decisions yet", step)]), *notes]
    groups = [*group_charts(latest["groups"]), wording.rates_table(latest["groups"], "Every rate")]
    return [
        Section("Over time", _over_time(status, monitor_id)),
        Section(f"Groups in window {latest['number']}", groups),
        *notes,
    ]


def _over_time(status: MonitorStatus, monitor_id: str) -> list[Block]:
    settings = status["settings"]
    windows = [window for window in status["windows"] if window["closed_at"]] or status["windows"]
    numbers = [window["number"] for window in windows]
    first, last = minute(windows[0]["opened_at"]), minute(windows[-1]["closed_at"]) or "now"
    span = f"A window is {counted(settings['window'], 'decision')}; these run from {first} to {last}."
    scores = [wording.scores_of(window["fairness"], window) for window in windows]
    gap, accuracy = wording.series("gap", numbers, scores), wording.series("accuracy", numbers, scores)
    drift = Series(
        "The column that moved most", numbers, [each["drift"]["value"] if each["drift"] else None for each in windows]
    )
    others = [
        Series(words(metric), numbers, [window["gaps"].get(metric) for window in windows])
        for metric in wording.METRIC_MEANINGS
        if any(window["gaps"].get(metric) is not None for window in windows)
    ]

    def chart(title: str, line: Series, y: str, limit: str, needs: str, caption: str = "") -> Block:
        if all(value is None for value in line.y):
            return Empty(f"{title}: nothing to show yet", needs)
        return curves(
            title,
            [line],
            x="Window",
            y=y,
            goal=settings[limit],
            goal_name="Limit",
            from_zero=y != "Accuracy",
            caption=caption,
        )

    outcomes = f"Post true outcomes to /v1/monitors/{monitor_id}/outcomes."
    return [
        chart(f"{words(settings['metric'])} gap", gap, "Gap", "max_gap", f"Every group needs rows. {outcomes}", span),
        chart("Accuracy", accuracy, "Accuracy", "min_accuracy", outcomes),
        chart(
            "Drift from the pool",
            drift,
            "Drift",
            "max_drift",
            "Start the monitor from a campaign or a pool table, and send its columns with each decision.",
            "Total variation distance: 0 is the same as the pool, and 1 has nothing in common with it.",
        ),
        *([curves("Every gap", others, x="Window", y="Gap", from_zero=True)] if len(others) > 1 else []),
    ]
