"""The charts. A value of None is left out, never drawn as zero."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from markupsafe import Markup

from fairloop.arrays import Array
from fairloop.phrases import Interval, counted, figure
from fairloop.report.blocks import Chart, Key, Table
from fairloop.report.canvas import INK, MUTED, Canvas, Range, Ticks, label, room_for
from fairloop.report.ticks import number_ticks, range_around

# Okabe and Ito's colours, which colour-blind readers tell apart. Lines differ in their dashes too.
BLUE, ORANGE, GREEN, PINK, SKY, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#9aa5b1"
COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED, INK)
_DASHES = ((), (4, 1.5), (1, 1.2), (4, 1.2, 1, 1.2), (7, 2), (2, 2))
_GOAL_DASHES = (4, 3)
_DISC = 18  # points between the centres of two numbers
# ColorBrewer's blues, oranges, purples and greens, each from light to dark.
_RAMPS = (
    "f7fbff c6dbef 6baed6 2171b5 08306b",
    "fff5eb fdd0a2 fd8d3c d94801 7f2704",
    "fcfbfd dadaeb 9e9ac8 6a51a3 3f007d",
    "f7fcf5 c7e9c0 74c476 238b45 00441b",
)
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
    caption: str = "",
) -> Chart:
    """Lines with their intervals as bands."""
    series = [_thin(line) for line in series]
    legend = [
        Key(line.name, colour, dashes)
        for line, colour, dashes in zip(series, cycle(COLOURS), cycle(_DASHES), strict=False)
    ]
    svg = _draw_curves(series, legend, x, y, goal, from_zero)
    places = sorted({place for line in series for place in line.x})
    cells = [dict(zip(line.x, map(figure, line.y, _intervals(line)), strict=True)) for line in series]
    rows = [[f"{at:,.10g}", *(known.get(at, "") for known in cells)] for at in places]
    numbers = Table([x, *(line.name for line in series)], rows)
    return Chart(title, svg, legend + _goal_key(goal, goal_name), caption, numbers)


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


def _count_ticks(shown: Range, places: Sequence[float]) -> Ticks:
    if len(set(places)) == 1:
        return {places[0]: f"{places[0]:,.10g}"}
    return number_ticks(shown, whole=all(float(place).is_integer() for place in places))


def _draw_curves(series: list[Series], keys: list[Key], x: str, y: str, goal: float | None, from_zero: bool) -> Markup:
    places, bands = [place for line in series for place in line.x], [_ends(_intervals(line)) for line in series]
    heights = [goal, *(value for line in series for value in line.y), *(end for band in bands for end in band.flat)]
    across, up = range_around(places, 0.01), range_around(np.array(heights, dtype=float), 0.08)
    canvas = Canvas(across, (0, max(1.04 * up[1], 0.01)) if from_zero else up)
    canvas.y_axis(number_ticks(canvas.y), y, grid=True)
    canvas.x_axis(_count_ticks(across, places), x)
    for line, key, (low, high) in zip(series, keys, bands, strict=True):
        at, values = np.array(line.x, dtype=float), np.array(line.y, dtype=float)
        known = np.pad(np.isfinite(values), 1)
        last = known[1:-1] & ~known[2:]  # of a stretch that is defined
        canvas.area(at, low, high, key.colour, opacity=0.15)
        for alone in np.flatnonzero(last & ~known[:-2]):
            canvas.line([at[alone]] * 2, [low[alone], high[alone]], key.colour, 6, opacity=0.25)
        canvas.line(at, values, key.colour, 2, key.dashes or ())
        for point in canvas.points(at[last], values[last]):
            canvas.disc(point, 3, key.colour)
    if goal is not None:
        canvas.line(across, [goal] * 2, MUTED, 1.2, _GOAL_DASHES)
    return canvas.svg()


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
    svg = _draw_trade_off(points, legend, x, y, goal)
    if any(point.best for point in points):
        caption += " A star marks the best trade-offs, which no other point beats on both counts."
    return Chart(title, svg, legend + _goal_key(goal, goal_name), caption.strip(), Table(["", x, y], rows))


def _draw_trade_off(points: Sequence[Point], keys: list[Key], x: str, y: str, goal: float | None) -> Markup:
    shown = [
        ((point.x, point.y), point, key)
        for point, key in zip(points, keys, strict=True)
        if point.x is not None and point.y is not None
    ]
    across = [value for at, point, _ in shown for value in (at[0], *(point.x_interval or ()))]
    up = [value for at, point, _ in shown for value in (at[1], *(point.y_interval or ()))]
    canvas = Canvas(range_around(across + ([] if goal is None else [goal]), 0.12), range_around(up, 0.12), height=280)
    canvas.y_axis(number_ticks(canvas.y), y, grid=True)
    canvas.x_axis(number_ticks(canvas.x), x, grid=True)
    for (at_x, at_y), point, key in shown:
        for wide, high in ((point.x_interval, [at_y] * 2), ([at_x] * 2, point.y_interval)):
            if wide and high:
                canvas.line(wide, high, key.colour, 1.2, opacity=0.3)
    front = np.reshape(sorted(at for at, point, _ in shown if point.best), (-1, 2))
    canvas.line(front[:, 0], front[:, 1], BLUE, 1.5)
    if goal is not None:
        canvas.line([goal] * 2, canvas.y, MUTED, 1.2, _GOAL_DASHES)
    places = canvas.points(*np.reshape([at for at, _, _ in shown], (-1, 2)).T)
    for (_, _, key), place, shift in zip(shown, places, _shifts(places), strict=True):
        canvas.disc(place, 2.5, key.colour)
        canvas.path(np.array([place, place + shift]), stroke=key.colour, stroke_width=0.8)
        canvas.disc(place + shift, 7.5, key.colour)
        canvas.text(place + shift, key.mark, "white", font_size=9.5)
    return canvas.svg()


def _shifts(places: Array) -> list[Array]:
    """How far to move each point's number, so that it covers no other point or number."""
    turns = np.linspace(0.25, 2.25, 8, endpoint=False) * np.pi
    ring = np.column_stack([np.cos(turns), -np.sin(turns)])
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
    svg = _draw_bars(labels, shown, legend, x)
    rows = [
        [name, *(figure(each[at].value, each[at].interval) for each in series.values())]
        for at, name in enumerate(names)
    ]
    return Chart(title, svg, legend if len(series) > 1 else [], caption.strip(), Table(["", *series], rows))


def _draw_bars(names: list[str], series: list[list[Estimate]], keys: list[Key], x: str) -> Markup:
    values = np.array([[estimate.value for estimate in estimates] for estimates in series], dtype=float)
    bands = np.array([_ends([estimate.interval for estimate in estimates]) for estimates in series])
    ends, rows = np.fmax(np.fmax(values, bands[:, 1]), 0), max(1, len(names))
    widest, lowest = ends.max(initial=0), np.fmin(np.fmin(values, bands[:, 0]), 0).min(initial=0)
    height = 58 + rows * (16 + 17 * len(series))
    canvas = Canvas((lowest, 1.2 * widest or 1), (rows - 0.5, -0.5), height=height, left=room_for(names))
    # A rate's axis has no tick past 1.
    ticks = {tick: text for tick, text in number_ticks(canvas.x).items() if tick <= 1 or widest > 1}
    canvas.x_axis(ticks, x, grid=True)
    canvas.y_axis(dict(enumerate(names)), colour=INK)
    thickness = 1 / (len(series) + 0.9)
    for order, (estimates, key) in enumerate(zip(series, keys, strict=True)):
        for row, estimate in enumerate(estimates):
            at = row + (order - (len(series) - 1) / 2) * thickness
            value, (low, high) = values[order, row], bands[order, :, row]
            if estimate.value is not None:
                canvas.box((0, value), (at - 0.44 * thickness, at + 0.44 * thickness), key.colour)
                canvas.line([low, value], [at] * 2, "white" if key.colour == BLUE else INK, 1.2)
                canvas.line([value, high], [at] * 2, INK, 1.2)
            beside = canvas.points(ends[order, row], at)[0] + (5, 0)
            canvas.text(beside, figure(estimate.value), anchor="start", font_size=11)
    return canvas.svg()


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
    numbers = Table(["", *columns], [[name, *map(figure, line)] for name, line in zip(rows, values, strict=True)])
    return Chart(title, _draw_heat(labels, across, cells, low, high), [], caption.strip(), numbers)


def _draw_heat(rows: list[str], columns: list[str], cells: list[list[float | None]], low: float, high: float) -> Markup:
    across, down = (-0.5, max(1, len(columns)) - 0.5), (max(1, len(rows)) - 0.5, -0.5)
    canvas = Canvas(across, down, height=36 + 24 * len(rows), left=room_for(rows), bottom=26)
    canvas.x_axis(dict(enumerate(columns)), colour=INK)
    canvas.y_axis(dict(enumerate(rows)), colour=INK)
    for (row, column), value in np.ndenumerate(np.array(cells, dtype=float).reshape(len(rows), len(columns))):
        depth, text = (value - low) / (high - low), "\N{EN DASH}"
        if np.isfinite(value):
            text, colour = f"{value:.2f}", _shade(_RAMPS[0], depth)
            canvas.box((column - 0.5, column + 0.5), (row - 0.5, row + 0.5), colour, stroke="white", stroke_width=2)
        canvas.text(canvas.points(column, row)[0], text, "white" if depth > 0.66 else INK, font_size=11)
    return canvas.svg()


def _shade(ramp: str, depth: float) -> str:
    """From the ramp's lightest at 0 to its darkest at 1."""
    stops = np.frombuffer(bytes.fromhex(ramp), np.uint8).reshape(-1, 3)
    return "#" + bytes(round(np.interp(depth, np.linspace(0, 1, len(stops)), part)) for part in stops.T).hex()


def stacked(
    title: str, places: Sequence[float], families: Sequence[Mapping[str, Sequence[float]]], *, x: str, caption: str = ""
) -> Chart:
    """Shares that add up to 1, over time. The layers of one family are shades of one colour."""
    layers = {name: list(shares) for family in families for name, shares in family.items()}
    legend = [
        Key(name, _shade(ramp, 0.3 + 0.6 * (order + 0.5) / len(family)))
        for family, ramp in zip(families, cycle(_RAMPS), strict=False)
        for order, name in enumerate(family)
    ]
    svg = _draw_stacked(list(places), list(layers.values()), legend, x)
    rows = [[name, figure(shares[0]), figure(shares[-1])] for name, shares in layers.items()]
    return Chart(title, svg, legend, caption, Table(["", "At first", "Now"], rows))


def _draw_stacked(places: list[float], layers: list[list[float]], keys: list[Key], x: str) -> Markup:
    canvas = Canvas(range_around(places, 0, least=1), (0, 1), height=220)
    canvas.y_axis(number_ticks(canvas.y), "Probability", grid=True)
    canvas.x_axis(_count_ticks(canvas.x, places), x)
    if len(places) == 1:
        places, layers = list(canvas.x), [layer * 2 for layer in layers]
    for layer, top, key in zip(layers, np.cumsum(layers, axis=0), keys, strict=True):
        canvas.area(places, top - layer, top, key.colour, stroke="white", stroke_width=0.6)
    return canvas.svg()


def split(title: str, parts: Mapping[str, int], *, colours: Sequence[str] = COLOURS, caption: str = "") -> Chart:
    """One bar, cut into its parts."""
    legend = [Key(f"{name}: {size:,}", colour) for (name, size), colour in zip(parts.items(), colours, strict=False)]
    return Chart(title, _draw_split(list(parts.values()), legend), legend, caption)


def _draw_split(sizes: list[int], keys: list[Key]) -> Markup:
    canvas, shares = Canvas((0, 1), (0, 1), height=46, left=0, right=0, bottom=0), np.array(sizes) / max(1, sum(sizes))
    for end, share, key in zip(shares.cumsum(), shares, keys, strict=True):
        if share:
            canvas.box((end - share, end), (0, 1), key.colour, stroke="white", stroke_width=1.5)
        if share > 0.08:
            canvas.text(canvas.points(end - share / 2, 0.5)[0], f"{share:.0%}", "white" if key.colour == BLUE else INK)
    return canvas.svg()
