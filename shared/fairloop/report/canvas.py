"""An SVG drawing in the data's own units. It has no styles, which a strict content security policy would refuse."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup, escape
from numpy.typing import ArrayLike

from fairloop.arrays import Array

INK, MUTED, _RULE, _AXIS = "#17212b", "#566372", "#e3e8ee", "#aab4c0"
_WIDTH = 410  # points; legible from a phone's width to half of a desktop's
_LETTER = 6.6  # the width to allow for one letter of a label
_TOP, _PAD = 8, 6

Range = tuple[float, float]
Ticks = Mapping[float, str]


class Canvas:
    """A plot of the ranges `x` and `y`. A keyword is an SVG attribute, as `stroke_width` is `stroke-width`.

    >>> canvas = Canvas((0, 1), (0, 1), height=108, left=90, bottom=0)
    >>> canvas.line([0, 0.5, None, 1], [0, 1, 1, 0], "red", 2)
    >>> 'd="M90.000 108.000L240.000 8.000M390.000 108.000"' in canvas.svg()
    True
    """

    def __init__(
        self, x: Range, y: Range, *, height: float = 236, left: float = 62, right: float = 20, bottom: float = 46
    ) -> None:
        self.x, self.y, self._height = x, y, height
        self._origin = np.array([left, height - bottom])
        self._scale = np.array([_WIDTH - left - right, _TOP + bottom - height]) / [x[1] - x[0], y[1] - y[0]]
        self._elements: list[str] = []

    def points(self, x: ArrayLike, y: ArrayLike) -> Array:
        """Where these values lie on the drawing, by [value, across or down]."""
        values = np.column_stack([np.array(x, dtype=float), np.array(y, dtype=float)])
        return np.asarray(self._origin + (values - (self.x[0], self.y[0])) * self._scale)

    def line(
        self, x: ArrayLike, y: ArrayLike, colour: str, width: float, dashes: Sequence[float] = (), **style: object
    ) -> None:
        """It is broken where a value is missing."""
        if dashes:
            style["stroke_dasharray"] = " ".join(f"{width * dash:g}" for dash in dashes)
        self.path(self.points(x, y), fill="none", stroke=colour, stroke_width=width, **style)

    def area(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str, **style: object) -> None:
        """Between two lines, wherever both have values."""
        lower, upper = self.points(x, low), self.points(x, high)
        edges = np.flatnonzero(np.diff(np.isfinite(lower + upper).all(axis=1), prepend=False, append=False))
        for start, end in edges.reshape(-1, 2):
            self.path(np.vstack([lower[start:end], upper[start:end][::-1]]), "z", fill=colour, **style)

    def box(self, x: Range, y: Range, colour: str, **style: object) -> None:
        self.path(self.points([*x, *x[::-1]], [y[0], y[0], y[1], y[1]]), "z", fill=colour, **style)

    def path(self, points: Array, end: str = "", /, **style: object) -> None:
        steps, command = [], "M"
        for across, down in points.tolist():
            if is_known := math.isfinite(across + down):
                steps.append(f"{command}{across:.3f} {down:.3f}")
            command = "L" if is_known else "M"
        if steps:
            self._add("path", d="".join(steps) + end, **style)

    def disc(self, point: Array, radius: float, colour: str) -> None:
        self._add("circle", cx=f"{point[0]:.3f}", cy=f"{point[1]:.3f}", r=radius, fill=colour)

    def text(self, point: Array, text: str, colour: str = INK, anchor: str = "middle", **style: object) -> None:
        """Level with the point."""
        place = {"x": f"{point[0]:.3f}", "y": f"{point[1]:.3f}", "dy": ".35em"}
        if text:
            self._add("text", text, **place, fill=colour, text_anchor=anchor, **style)

    def x_axis(self, ticks: Ticks, title: str = "", *, grid: bool = False, colour: str = MUTED) -> None:
        """One with a title has a line too."""
        for place, point in zip(ticks, self.points(list(ticks), [self.y[0]] * len(ticks)), strict=True):
            if grid:
                self.line([place] * 2, self.y, _RULE, 0.8)
            self.text(point + np.array([0, 2 * _PAD]), ticks[place], colour)
        if title:
            self.line(self.x, [self.y[0]] * 2, _AXIS, 0.8)
            self.text(self.points(sum(self.x) / 2, self.y[0])[0] + (0, 5 * _PAD), label(title, 50), MUTED)

    def y_axis(self, ticks: Ticks, title: str = "", *, grid: bool = False, colour: str = MUTED) -> None:
        for place, point in zip(ticks, self.points([self.x[0]] * len(ticks), list(ticks)), strict=True):
            if grid:
                self.line(self.x, [place] * 2, _RULE, 0.8)
            self.text(point - np.array([_PAD, 0]), ticks[place], colour, "end")
        across, down = self.points(self.x[0], sum(self.y) / 2)[0]
        across = max(_PAD + 1, across - room_for(list(ticks.values())))
        self.text(np.array([-down, across]), label(title, 28), MUTED, transform="rotate(-90)")

    def svg(self) -> Markup:
        """The element. Its size and typeface are left to the page."""
        return Markup(
            f'<svg viewBox="0 0 {_WIDTH} {self._height:g}" font-size="11.5" stroke-linejoin="round" aria-hidden="true">'
            f"{''.join(self._elements)}</svg>"
        )

    def _add(self, tag: str, text: str = "", /, **attributes: object) -> None:
        written = "".join(f' {name.replace("_", "-")}="{escape(value)}"' for name, value in attributes.items())
        self._elements.append(f"<{tag}{written}>{escape(text)}</{tag}>")


def label(text: object, max_length: int = 22) -> str:
    """One line that fits beside an axis."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return line if len(line) <= max_length else f"{line[: max_length // 2]}…{line[-((max_length - 1) // 2) :]}"


def room_for(labels: Sequence[str]) -> float:
    """The width that an axis with these labels needs beside it."""
    return 16 + _LETTER * max(map(len, labels), default=0)
