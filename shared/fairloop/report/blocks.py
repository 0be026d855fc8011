"""What a page is made of. Every text in a block is shown as text, never as markup."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from markupsafe import Markup

Tone = Literal["good", "bad", "unsure"]


@dataclass(frozen=True)
class Badge:
    """A word in a table's cell, with a colour and a sign."""

    tone: Tone
    text: str


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""
    caption: str = ""
    stacks: bool = False  # on a narrow screen, each row's cells go under one another


@dataclass(frozen=True)
class Key:
    """An entry of a chart's legend."""

    name: str
    colour: str
    dashes: Sequence[float] | None = None  # None is a block of colour, and () a solid line
    mark: str = ""


@dataclass(frozen=True)
class Chart:
    title: str
    svg: Markup
    legend: Sequence[Key] = ()
    caption: str = ""
    numbers: Table | None = None  # for readers who cannot see the chart, or want its figures


@dataclass(frozen=True)
class Tile:
    title: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Tiles:
    tiles: Sequence[Tile]


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    headline: str
    detail: str = ""


@dataclass(frozen=True)
class Bullets:
    lines: Sequence[str]
    title: str = ""


@dataclass(frozen=True)
class Pairs:
    values: Mapping[str, Any]
    title: str = ""


@dataclass(frozen=True)
class Empty:
    """Stands where a chart will be, and says what it waits for."""

    title: str
    next_step: str


Block = str | Table | Chart | Tiles | Verdict | Bullets | Pairs | Empty


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
