"""Columns' names, which are matched whatever their case and spacing."""

import dataclasses
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

import pyarrow as pa

from fairloop.errors import InputError, field_errors, unknown
from fairloop.tables.text import fold

Settings = TypeVar("Settings", bound=Any)
_KNOWN_HEADERS = 64  # the rows of a stream, or of requests for predictions, come under one header again and again


def find_column(names: Iterable[str], wanted: str, role: str = "column") -> str:
    if wanted in (names := list(names)):
        return wanted
    by_fold = {fold(name): name for name in names}
    if fold(wanted) not in by_fold:
        raise InputError(unknown(role, wanted, by_fold.values()))
    return by_fold[fold(wanted)]


def column_named(table: pa.Table, wanted: str) -> pa.ChunkedArray:
    """However the table spells it."""
    place = table.schema.get_field_index(wanted)
    return table.column(place if place >= 0 else find_column(table.schema.names, wanted))


def column_places(table: pa.Table, wanted: Iterable[str]) -> Mapping[str, int]:
    """Where the table has each of the wanted columns, however it spells them. Those that it lacks are left out."""
    return _places(tuple(table.schema.names), tuple(wanted))


@lru_cache(_KNOWN_HEADERS)
def _places(header: tuple[str, ...], wanted: tuple[str, ...]) -> Mapping[str, int]:
    names = {name: place for place, name in enumerate(header)}
    places = {name: names.pop(name, None) for name in dict.fromkeys(wanted)}
    if absent := [name for name, place in places.items() if place is None]:
        folded = {fold(name): place for name, place in names.items()}
        places.update((name, folded.get(fold(name))) for name in absent)
    return {name: place for name, place in places.items() if place is not None}


def columns_by_name(table: pa.Table, wanted: Iterable[str]) -> dict[str, pa.ChunkedArray]:
    """Those of the wanted columns that the table has, however it spells them."""
    return {name: table.column(place) for name, place in column_places(table, wanted).items()}


def select_by_name(table: pa.Table, wanted: Iterable[str]) -> pa.Table:
    """As `columns_by_name`, as a table."""
    places = _places(header := tuple(table.schema.names), tuple(wanted))
    names, chosen = list(places), list(places.values())
    selected = table if chosen == list(range(len(header))) else table.select(chosen)
    return selected if list(map(header.__getitem__, chosen)) == names else selected.rename_columns(names)


@lru_cache(_KNOWN_HEADERS)
def repeated_names(header: tuple[str, ...]) -> Mapping[int, int]:
    """The place of each column whose name came before, with the place where it came first."""
    firsts: dict[str, int] = {}
    places = ((place, firsts.setdefault(fold(name), place)) for place, name in enumerate(header))
    return {place: first for place, first in places if first != place}


def spell_columns(settings: Settings, names: list[str], *naming: str) -> Settings:
    """The settings, with those in `naming` spelled as the table spells its columns."""
    spelled: dict[str, str | list[str]] = {}
    for setting in naming:
        value, role = getattr(settings, setting), f"`{setting}` column"
        with field_errors(setting):
            if isinstance(value, str):
                spelled[setting] = find_column(names, value, role)
            elif value is not None:
                spelled[setting] = list(dict.fromkeys(find_column(names, name, role) for name in value))
    return dataclasses.replace(settings, **spelled)


def unused_name(name: str, taken: Iterable[str], prefix: str) -> str:
    """A name for a column that is added to a user's table."""
    folded = set(map(fold, taken))
    while name in folded:
        name = f"{prefix}_{name}"
    return name
