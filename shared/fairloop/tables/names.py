"""Columns' names, which are matched whatever their case and spacing."""

import dataclasses
from collections.abc import Iterable
from typing import Any, TypeVar

import pyarrow as pa

from fairloop.errors import InputError, field_errors, unknown
from fairloop.tables.text import fold

Settings = TypeVar("Settings", bound=Any)


def find_column(names: Iterable[str], wanted: str, role: str = "column") -> str:
    if wanted in (names := list(names)):
        return wanted
    by_fold = {fold(name): name for name in names}
    if fold(wanted) not in by_fold:
        raise InputError(unknown(role, wanted, by_fold.values()))
    return by_fold[fold(wanted)]


def columns_by_name(table: pa.Table, wanted: Iterable[str]) -> dict[str, pa.ChunkedArray]:
    """Those of the wanted columns that the table has, however it spells them."""
    names = {name: place for place, name in enumerate(table.schema.names)}
    places = {name: names.pop(name, None) for name in dict.fromkeys(wanted)}
    if absent := [name for name, place in places.items() if place is None]:
        folded = {fold(name): place for name, place in names.items()}
        places.update((name, folded.get(fold(name))) for name in absent)
    return {name: table.column(place) for name, place in places.items() if place is not None}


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
