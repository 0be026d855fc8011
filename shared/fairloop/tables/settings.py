"""What the user says about a table's columns, alike for campaigns, audits and monitors."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from fairloop.errors import InputError, field_errors
from fairloop.tables.bands import banded
from fairloop.tables.names import column_named
from fairloop.tables.style import Style
from fairloop.tables.text import MISSING, MISSING_LABELS, fold, key


@dataclass(frozen=True, kw_only=True)
class ColumnSettings:
    """The settings that decide how cells are read. They are described and checked in `campaign.settings`."""

    label: str | None = None
    positive: Any = None
    classes: Sequence[Any] | None = None
    sensitive: Sequence[str] = ()
    id_column: str | None = None
    prediction: str | None = None
    score: str | None = None
    categorical: Collection[str] = ()
    ignore: Collection[str] = ()
    keep: Collection[str] = ()
    show: Sequence[str] | None = None
    text: Collection[str] | None = None  # None stands for the columns that hold prose
    text_model: str | None = None
    bands: Mapping[str, Sequence[float]] | None = None
    missing: Sequence[Any] = ()
    not_missing: Sequence[Any] = ()
    group_aware: bool = False

    @classmethod
    def of(cls, settings: object) -> "ColumnSettings":
        """Those that any kind of settings has."""
        names = (field.name for field in dataclasses.fields(cls))
        return cls(**{name: getattr(settings, name) for name in names if hasattr(settings, name)})

    @cached_property
    def further_missing(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(key, self.missing)))

    @cached_property
    def real_values(self) -> frozenset[str]:
        return frozenset(map(key, self.not_missing))

    @cached_property
    def missing_values(self) -> frozenset[str]:
        return (MISSING - self.real_values).union(self.further_missing)

    @cached_property
    def missing_labels(self) -> frozenset[str]:
        return (MISSING_LABELS - self.real_values).union(self.further_missing)

    def cuts(self, name: str) -> Sequence[float]:
        """A column's cut points, if it has `bands`."""
        return next((cuts for column, cuts in (self.bands or {}).items() if fold(column) == fold(name)), ())

    def check(self) -> None:
        if both := self.real_values.intersection(self.further_missing):
            with field_errors("not_missing"):
                raise InputError(f"{min(both)!r} is under both `missing` and `not_missing`. Take it out of one.")
        with field_errors("bands"):
            for name in self.bands or {}:
                if fold(name) not in map(fold, self.sensitive):
                    raise InputError(f"`bands` names {name!r}, which is not under `sensitive`. Add it there.")

    def group_columns(self, table: pa.Table, names: Sequence[str] | None = None) -> list[Any]:
        """The cells of the sensitive columns, or of some, with numbers put into their bands."""
        columns = ((name, column_named(table, name)) for name in names or self.sensitive)
        return [
            banded(column, name, cuts, self.further_missing, Style(table)) if (cuts := self.cuts(name)) else column
            for name, column in columns
        ]
