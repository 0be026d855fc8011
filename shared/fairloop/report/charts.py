"""The charts. A value of None is left out, never drawn as zero."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from fairloop.arrays import Array
from fairloop.phrases import Interval, counted, figure
from fairloop.report.blocks import Chart, Key, Table
from fairloop.report.canvas import INK, LETTER, MUTED, draw, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers tell apart. Lines differ in their dashes too.
BLUE, ORANGE, GREEN, PINK, SKY, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#9aa5b1"
COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED, INK)
_DASHES = ((), (4, 1.5), (1, 1.2), (4, 1.2, 1, 1.2), (7, 2), (2, 2))
_GOAL_DASHES = (4, 3)
_DISC = 18  # points between the centres of two numbers
_RAMPS = ("Blues", "Oranges", "Purples", "Greens")
MAX_POINTS, MAX_BARS, MAX_CELLS = 200, 16, (16, 5)


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[float]
    y: Sequence[float | None]
    intervals: Sequence[Interval] | None = None


@dataclass(frozen=True)
class Point:
    name: str
    x: float | None
    y: float | None
    x_interval: Interval = None
    y_interval: Interval = None
    best: bool = False


@dataclass(frozen=True)
class Estimate:
    value: float | None
    interval: Interval = None


def thinned(count: int, max_points: int = MAX_POINTS) -> list[int]:
    """Evenly spread places among `count`, with the first and the last."""
    return list(np.linspace(0, count - 1, min(count, max_points)).round().astype(int).tolist())


def curves(
    title: str,
    series: Sequence[Series],
    *,
    x: str,
    y: str,
    goal: float | None = None,
    goal_name: str = "Goal",
    from_zero: bool = False,
    times: bool = False,
    caption: str = "",
) -> Chart:
    """Lines with their intervals as bands. With `times`, x is in seconds since 1970."""
    series = [_thin(line) for line in series]
    legend = [
        Key(line.name, colour, dashes)
        for line, colour, dashes in zip(series, cycle(COLOURS), cycle(_DASHES), strict=False)
    ]
    svg = draw(_paint_curves, series, legend, x, y, goal, from_zero, times)
    places = sorted({place for line in series for place in line.x})
    cells = [dict(zip(line.x, map(figure, line.y, _intervals(line)), strict=True)) for line in series]
    rows = [[moment(at) if times else f"{at:,.10g}", *(known.get(at, "") for known in cells)] for at in places]
    numbers = Table([x, *(line.name for line in series)], rows)
    return Chart(title, svg, legend + _goal_key(goal, goal_name), caption, numbers)


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _intervals(line: Series) -> Sequence[Interval]:
    return [None] * len(line.x) if line.intervals is None else line.intervals


def _thin(line: Series) -> Series:
    kept, intervals = thinned(len(line.x)), _intervals(line)
    bands = [None if (band := intervals[at]) is None else list(band) for at in kept]
    return Series(line.name, [line.x[at] for at in kept], [line.y[at] for at in kept], bands)


def _ends(intervals: Sequence[Interval]) -> Array:
    return np.array([interval or (None, None) for interval in intervals], dtype=float).reshape(-1, 2).T


def _goal_key(goal: float | None, name: str) -> list[Key]:
    return [] if goal is None else [Key(f"{name}: {goal:g}", MUTED, _GOAL_DASHES)]


def _frame(axes: Axes, x: str, y: str, grid: Any) -> None:
    axes.set(xlabel=label(x, 50), ylabel=label(y, 28))
    axes.grid(axis=grid)
    axes.locator_params(nbins=5)


def _count_along(axes: Axes, places: Sequence[float]) -> None:
    whole = all(float(place).is_integer() for place in places)
    axes.locator_params("x", integer=whole, min_n_ticks=1)
    axes.xaxis.set_major_formatter("{x:,.10g}")
    if len(set(places)) == 1:
        axes.set_xticks(places[:1])


def _paint_curves(
    axes: Axes, series: list[Series], keys: list[Key], x: str, y: str, goal: float | None, from_zero: bool, times: bool
) -> None:
    _frame(axes, x, y, "y")
    for line, key in zip(series, keys, strict=True):
        at = np.array(line.x, dtype=float) / (86_400 if times else 1)  # Matplotlib's dates are days
        values, (low, high) = np.array(line.y, dtype=float), _ends(_intervals(line))
        known = np.pad(np.isfinite(values), 1)
        alone = known[1:-1] & ~known[:-2] & ~known[2:]
        axes.fill_between(at, low, high, color=key.colour, alpha=0.15, linewidth=0)
        axes.vlines(at[alone], low[alone], high[alone], color=key.colour, alpha=0.25, linewidth=6)
        axes.update_datalim(np.column_stack([at, at]), updatey=False)  # an undefined stretch shows as a blank
        dotted = np.flatnonzero(alone | (known[1:-1] & ~known[2:])).tolist()
        style: Any = {"dashes": key.dashes or (None, None), "marker": "o", "markevery": dotted, "markersize": 5}
        axes.plot(at, values, color=key.colour, linewidth=2, clip_on=False, **style)
    if goal is not None:
        axes.axhline(goal, color=MUTED, linewidth=1.2, dashes=_GOAL_DASHES)
    axes.margins(x=0.01, y=0.08)
    if from_zero:
        axes.set_ylim(0, max(axes.get_ylim()[1] * 1.04, 0.01))
    if times:
        from matplotlib import dates

        untyped: Any = dates
        axes.xaxis.set_major_locator(locator := untyped.AutoDateLocator(UTC, minticks=2, maxticks=5))
        axes.xaxis.set_major_formatter(untyped.ConciseDateFormatter(locator, UTC))
    else:
        _count_along(axes, [place for line in series for place in line.x])


def trade_off(
    title: str,
    points: Sequence[Point],
    *,
    x: str = "Gap",
    y: str = "Accuracy",
    goal: float | None = None,
    goal_name: str = "Goal",
    caption: str = "",
) -> Chart:
    """Numbered points with their intervals. The `best` are starred, blue and joined; `goal` is a value of x."""
    legend = [
        Key(point.name + " \N{BLACK STAR}" * point.best, BLUE if point.best else MUTED, mark=str(number))
        for number, point in enumerate(points, 1)
    ]
    rows = [
        [key.name, figure(point.x, point.x_interval), figure(point.y, point.y_interval)]
        for key, point in zip(legend, points, strict=True)
    ]
    svg = draw(_paint_trade_off, points, legend, x, y, goal, height=280)
    if any(point.best for point in points):
        caption += " A star marks the best trade-offs, which no other point beats on both counts."
    return Chart(title, svg, legend + _goal_key(goal, goal_name), caption.strip(), Table(["", x, y], rows))


def _paint_trade_off(axes: Axes, points: list[Point], keys: list[Key], x: str, y: str, goal: float | None) -> None:
    _frame(axes, x, y, "both")
    shown = [
        ((point.x, point.y), point, key)
        for point, key in zip(points, keys, strict=True)
        if point.x is not None and point.y is not None
    ]
    for (at_x, at_y), point, key in shown:
        for across, up in ((point.x_interval, [at_y] * 2), ([at_x] * 2, point.y_interval)):
            if across and up:
                axes.plot(across, up, color=key.colour, alpha=0.3, linewidth=1.2)
        axes.plot(at_x, at_y, "o", color=key.colour, markersize=4)
    front = sorted(at for at, point, _ in shown if point.best)
    axes.plot(*np.array(front).reshape(-1, 2).T, color=BLUE, linewidth=1.5)
    if goal is not None:
        axes.axvline(goal, color=MUTED, linewidth=1.2, dashes=_GOAL_DASHES)
    axes.margins(0.12)
    axes.autoscale_view()
    places = axes.transData.transform(np.array([at for at, _, _ in shown]).reshape(-1, 2))
    for (at, _, key), shift in zip(shown, _shifts(places), strict=True):
        disc = {"boxstyle": "circle,pad=0.25", "color": key.colour}
        leader = {"arrowstyle": "-", "color": key.colour, "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0}
        style: Any = {"color": "white", "size": 9.5, "ha": "center", "va": "center", "bbox": disc, "arrowprops": leader}
        axes.annotate(key.mark, at, tuple(shift), textcoords="offset points", **style)


def _shifts(places: Array) -> list[Array]:
    """How far to move each point's number, so that it covers no other point or number."""
    turns = np.linspace(0.25, 2.25, 8, endpoint=False) * np.pi
    ring = np.column_stack([np.cos(turns), np.sin(turns)])
    options = np.concatenate([[[0, 0]], _DISC * ring, 1.8 * _DISC * ring])
    shifts: list[Array] = []
    for order, place in enumerate(places):
        others = np.array([*np.delete(places, order, axis=0), *(places[:order] + np.reshape(shifts, (-1, 2)))])
        room = np.linalg.norm(place + options[:, None] - others.reshape(-1, 2), axis=2).min(axis=1, initial=_DISC)
        shifts.append(options[room.argmax()])
    return shifts


def bars(
    title: str,
    names: Sequence[str],
    series: Mapping[str, Sequence[Estimate]],
    *,
    x: str,
    colours: Sequence[str] = COLOURS,
    caption: str = "",
) -> Chart:
    """For each name, a bar from each series. Of many names, those lowest and highest in the last series are drawn."""
    kept = list(range(len(names)))
    if len(names) > MAX_BARS:
        last = list(series.values())[-1]
        ranked = sorted((at for at in kept if last[at].value is not None), key=lambda at: last[at].value or 0)
        kept = list(dict.fromkeys(ranked[: MAX_BARS // 2] + ranked[-MAX_BARS // 2 :]))
        caption += f" The {len(kept)} lowest and highest of {len(names):,} are drawn."
    legend = [Key(name, colour) for name, colour in zip(series, cycle(colours), strict=False)]
    labels, shown = [label(names[at]) for at in kept], [[each[at] for at in kept] for each in series.values()]
    height = 58 + max(1, len(kept)) * (16 + 17 * len(series))
    svg = draw(_paint_bars, labels, shown, legend, x, height=height, left=_room_for(labels))
    rows = [
        [name, *(figure(each[at].value, each[at].interval) for each in series.values())]
        for at, name in enumerate(names)
    ]
    return Chart(title, svg, legend if len(series) > 1 else [], caption.strip(), Table(["", *series], rows))


def _room_for(labels: Sequence[str]) -> float:
    return 16 + LETTER * max(map(len, labels), default=0)


def _paint_bars(axes: Axes, names: list[str], series: list[list[Estimate]], keys: list[Key], x: str) -> None:
    _frame(axes, x, "", "x")
    thickness, widest = 1 / (len(series) + 0.9), 0.0
    for order, (estimates, key) in enumerate(zip(series, keys, strict=True)):
        at = np.arange(len(names)) + (order - (len(series) - 1) / 2) * thickness
        values = np.array([estimate.value for estimate in estimates], dtype=float)
        low, high = _ends([estimate.interval for estimate in estimates])
        axes.barh(at, np.nan_to_num(values), 0.88 * thickness, color=key.colour)
        axes.hlines(at, low, values, color="white" if key.colour == BLUE else INK, linewidth=1.2)
        axes.hlines(at, values, high, color=INK, linewidth=1.2)
        ends = np.fmax(np.fmax(values, high), 0)
        widest = max(widest, ends.max(initial=0))
        for place, end, estimate in zip(at, ends, estimates, strict=True):
            axes.annotate(
                figure(estimate.value), (end, place), (5, 0), textcoords="offset points", va="center", size=11
            )
    axes.set_xlim(min(0, axes.dataLim.x0), 1.2 * widest or 1)
    axes.set_xticks([tick for tick in axes.get_xticks() if axes.get_xlim()[0] <= tick <= _top(widest)])
    axes.set_yticks(range(len(names)), names, color=INK)
    axes.set_ylim(max(1, len(names)) - 0.5, -0.5)


def _top(widest: float) -> float:
    """A rate's axis has no tick past 1."""
    return 1.2 * widest if widest > 1 else min(1.2 * widest or 1, 1.0001)


def heat_map(
    title: str,
    rows: Sequence[str],
    columns: Sequence[str],
    values: Sequence[Sequence[float | None]],
    *,
    low: float = 0,
    high: float = 1,
    caption: str = "",
) -> Chart:
    """A grid that is darker where the value is higher. Put the rows and columns that matter most first."""
    max_rows, max_columns = MAX_CELLS
    labels = [label(name) for name in rows[:max_rows]]
    across = [label(name, 36 // min(len(columns), max_columns)) for name in columns[:max_columns]]
    if len(rows) > max_rows or len(columns) > max_columns:
        caption += f" The first {counted(len(labels), 'row')} and {counted(len(across), 'column')} are drawn."
    cells = [list(line[:max_columns]) for line in values[:max_rows]]
    size = {"height": 36 + 24 * len(labels), "left": _room_for(labels), "bottom": 26}
    numbers = Table(["", *columns], [[name, *map(figure, line)] for name, line in zip(rows, values, strict=True)])
    return Chart(title, draw(_paint_heat, labels, across, cells, low, high, **size), [], caption.strip(), numbers)


def _paint_heat(axes: Axes, rows: list[str], columns: list[str], cells: list[Any], low: float, high: float) -> None:
    values = np.array(cells, dtype=float).reshape(len(rows), len(columns))
    if values.size:
        axes.pcolormesh(values, cmap="Blues", vmin=low, vmax=high, edgecolors="white", linewidth=2)
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if value > low + 0.66 * (high - low) else INK
        text = "\N{EN DASH}" if np.isnan(value) else f"{value:.2f}"
        axes.text(column + 0.5, row + 0.5, text, color=colour, ha="center", va="center_baseline", size=11)
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns, color=INK)
    axes.set_yticks(np.arange(len(rows)) + 0.5, rows, color=INK)
    axes.invert_yaxis()
    axes.spines["bottom"].set_visible(False)


def stacked(
    title: str, places: Sequence[float], families: Sequence[Mapping[str, Sequence[float]]], *, x: str, caption: str = ""
) -> Chart:
    """Shares that add up to 1, over time. The layers of one family are shades of one colour."""
    from matplotlib import colormaps, colors

    layers = {name: list(shares) for family in families for name, shares in family.items()}
    legend = [
        Key(name, colors.to_hex(colormaps[ramp](0.3 + 0.6 * (order + 0.5) / len(family))))
        for family, ramp in zip(families, cycle(_RAMPS), strict=False)
        for order, name in enumerate(family)
    ]
    svg = draw(_paint_stacked, list(places), list(layers.values()), legend, x, height=220)
    rows = [[name, figure(shares[0]), figure(shares[-1])] for name, shares in layers.items()]
    return Chart(title, svg, legend, caption, Table(["", "At first", "Now"], rows))


def _paint_stacked(axes: Axes, places: list[float], layers: list[list[float]], keys: list[Key], x: str) -> None:
    _frame(axes, x, "Probability", "y")
    _count_along(axes, places)
    if len(places) == 1:
        places, layers = [places[0] - 0.5, places[0] + 0.5], [layer * 2 for layer in layers]
    axes.stackplot(places, layers, colors=[key.colour for key in keys], edgecolor="white", linewidth=0.6)
    axes.set(xlim=(places[0], places[-1]), ylim=(0, 1))


def split(title: str, parts: Mapping[str, int], *, colours: Sequence[str] = COLOURS, caption: str = "") -> Chart:
    """One bar, cut into its parts."""
    legend = [Key(f"{name}: {size:,}", colour) for (name, size), colour in zip(parts.items(), colours, strict=False)]
    return Chart(title, draw(_paint_split, list(parts.values()), legend, height=46, left=0, bottom=4), legend, caption)


def _paint_split(axes: Axes, sizes: list[int], keys: list[Key]) -> None:
    shares = np.array(sizes) / max(1, sum(sizes))
    starts = shares.cumsum() - shares
    axes.set_position((0, 0.08, 1, 0.84))
    for start, share, key in zip(starts, shares, keys, strict=True):
        if share:
            axes.barh(0, share, 1, start, color=key.colour, edgecolor="white", linewidth=1.5)
        if share > 0.08:
            colour = "white" if key.colour == BLUE else INK
            axes.text(start + share / 2, 0, f"{share:.0%}", color=colour, ha="center", va="center_baseline")
    axes.set(xlim=(0, 1), ylim=(-0.5, 0.5))
    axes.set_axis_off()
