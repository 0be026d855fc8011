"""What is fixed when a monitor starts, and the checking of what is posted to it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.analysis.monitor.chunks import NUMBER_BYTES, Cells, as_texts, kept_cells, pack_chunk
from fairloop.analysis.monitor.drift import MAX_COLUMNS, Histogram, histograms
from fairloop.analysis.monitor.state import UNKNOWN
from fairloop.analysis.settings import MonitorSettings
from fairloop.arrays import Array, Json
from fairloop.checks import load
from fairloop.errors import InputError, TooLargeError, field_errors, listing
from fairloop.fairness.decisions import opposite, outcome_key
from fairloop.fairness.goal import Goal, default_min_ratio
from fairloop.fairness.groups import Groups, find_groups
from fairloop.features.roles import refuse
from fairloop.features.sensitive import MAX_NUMBERS, read_sensitive
from fairloop.formats import FORMAT, migrated
from fairloop.limits import MAX_CLASSES, MAX_NAME_LENGTH
from fairloop.tables.cells import categories
from fairloop.tables.names import find_column, unused_name
from fairloop.tables.settings import ColumnSettings
from fairloop.tables.text import MISSING, fold, id_text, texts

MAX_POSTED_ROWS = 100_000
MAX_ROW_BYTES = 10_000


@dataclass(frozen=True)
class Traffic:
    """Posted decisions, checked."""

    ids: list[str]
    groups: Groups
    decisions: Array
    outcomes: Array
    bins: dict[str, Array]
    rows: dict[str, Cells]  # the ids and the features

    def chunk(self, chosen: Array) -> bytes:
        return pack_chunk(self.rows, chosen)


class Watch(msgspec.Struct, frozen=True, dict=True):
    settings: MonitorSettings
    classes: list[Any]  # the positive class is code 1
    pool: dict[str, Histogram]
    missing: tuple[str, ...] = tuple(sorted(MISSING))  # the values that form the group "unknown"
    columns: list[str] | None = None  # the pool's; other posted ones are no features
    asks_for_bands: bool = True  # format 1 took every number for a group
    format: int = FORMAT

    @cached_property
    def reading(self) -> ColumnSettings:
        return ColumnSettings.of(self.settings)

    def check_banded(self, groups: Groups) -> None:
        """Refuse amounts, such as ages, as groups. `groups` are those of every post so far."""
        for name, family in zip(self.settings.sensitive, groups.families(intersect=False), strict=True):
            if self.asks_for_bands and len(family.names) > MAX_NUMBERS and not self.reading.cuts(name):
                values = pa.table({name: family.names * 2})  # twice, since codes repeat and ids do not
                (found,) = read_sensitive(values, replace(self.reading, sensitive=[name], bands=None))
                refuse([found.question] if found.question and found.question["field"] == "bands" else [])

    @property
    def goal(self) -> Goal:
        own = self.settings
        limits = own.max_gap, own.min_accuracy, own.min_ratio, own.selection_rate
        return Goal(own.metric, *limits, own.cutoff or Goal.cutoff, own.intersect)

    @cached_property
    def _codes(self) -> dict[str, int]:
        empty = dict.fromkeys(self.reading.missing_labels, UNKNOWN)
        return empty | {outcome_key(value): code for code, value in enumerate(self.classes)}

    def _code(self, value: Any, where: str) -> int:
        if (code := self._codes.get(outcome_key(value))) is None:
            is_score = outcome_key(value).replace(".", "", 1).isdecimal() and "." in outcome_key(value)
            hint = " It looks like a probability, but decisions are expected: apply a threshold first." * is_score
            raise InputError(f"{where} is {str(value)[:64]!r}, but the classes are {listing(self.classes)}.{hint}")
        return code

    def _column_codes(self, table: pa.Table, name: str) -> Array:
        found = categories(table[name])
        for code in (code for code, spelling in enumerate(found.keys) if outcome_key(spelling) not in self._codes):
            self._code(found.values[code], f"{name!r} in row {np.argmax(found.codes == code) + 1}")
        return found.recode({spelling: self._codes[outcome_key(spelling)] for spelling in found.keys})

    def read_decisions(self, table: pa.Table) -> Traffic:
        settings, columns = self.settings, dict(zip(table.schema.names, table.columns, strict=True))
        names = {fold(name): name for name in columns}
        # All of a post must be remembered, or sending it again would count some rows twice.
        _check_size(table.num_rows, min(MAX_POSTED_ROWS, settings.keep_rows))
        id_column = find_column(names.values(), settings.id_column, "`id_column` column")
        prediction = find_column(names.values(), settings.prediction, "`prediction` column")
        sensitive = [find_column(names.values(), name, "`sensitive` column") for name in settings.sensitive]
        label = names.get(fold(settings.label))
        if nested := [name for name in names.values() if pa.types.is_nested(columns[name].type)]:
            raise InputError(f"Column {nested[0]!r} holds lists or records. Post flat rows.")
        withheld = {prediction, label, *(names.get(fold(name)) for name in settings.ignore)} - {id_column, *sensitive}
        ids = texts(columns[id_column])
        rows = {
            settings.id_column if name == id_column else name: ids if name == id_column else kept_cells(columns[name])
            for name in names.values()
            if name not in withheld
        }
        if (sizes := _row_bytes(rows)).max(initial=0) > MAX_ROW_BYTES:  # short numbers take less room as text
            sizes = _row_bytes(rows := {name: as_texts(cells) for name, cells in rows.items()})
        id_sizes = pc.binary_length(ids).to_numpy()
        decisions, groups = (
            self._column_codes(table, prediction),
            find_groups(self.reading.group_columns(table), self.missing),
        )
        for is_bad, fault in (
            (id_sizes == 0, "has no id. Give it one"),
            (id_sizes > MAX_NAME_LENGTH, f"has an id of over {MAX_NAME_LENGTH} bytes"),
            (np.array([len(name) > MAX_NAME_LENGTH for name in groups.names])[groups.codes], "has too long a group"),
            (decisions == UNKNOWN, "has no decision. Leave it out"),
            (sizes > MAX_ROW_BYTES, f"is over {MAX_ROW_BYTES:,} bytes. Leave out long texts"),
        ):
            if np.any(is_bad):
                raise InputError(f"Row {np.argmax(is_bad) + 1} {fault}.")
        return Traffic(
            ids.to_pylist(),
            groups,
            decisions,
            self._column_codes(table, label) if label else np.full(table.num_rows, UNKNOWN),
            {
                name: shape.bins(columns[names[fold(name)]], name)
                for name, shape in self.pool.items()
                if fold(name) in names
            },
            rows,
        )

    def read_outcomes(self, pairs: Iterable[tuple[Any, Any]]) -> dict[str, int]:
        """Class codes by id. An empty outcome takes an earlier one back."""
        pairs = list(pairs)
        _check_size(len(pairs), MAX_POSTED_ROWS)
        codes: dict[tuple[type, str], int] = {}
        outcomes = {}
        for row_id, value in pairs:
            spelling = type(value), str(value)
            if spelling not in codes:
                codes[spelling] = self._code(value, f"The outcome of {id_text(row_id)[:64]!r}")
            outcomes[id_text(row_id)] = codes[spelling]
        return outcomes

    def to_json(self) -> Json:
        return dict(msgspec.to_builtins(self))

    @classmethod
    def from_json(cls, stored: Json) -> "Watch":
        return msgspec.convert(migrated(stored, _from_format_1), cls)


def _from_format_1(stored: Json) -> Json:
    """Format 1 named only the pool's watched columns, which are all of its features unless there are many."""
    return stored | {
        "missing": [""],
        "asks_for_bands": False,
        "columns": list(stored["pool"]) if 0 < len(stored["pool"]) < MAX_COLUMNS else None,
    }


def _row_bytes(columns: dict[str, Cells]) -> Array:
    written = [pc.binary_length(cells).to_numpy() for cells in columns.values() if not isinstance(cells, np.ndarray)]
    return np.asarray(sum(written) + NUMBER_BYTES * (len(columns) - len(written)))


def _check_size(rows: int, max_rows: int) -> None:
    if rows > max_rows:
        raise TooLargeError(f"Send at most {max_rows:,} rows at a time, not {rows:,}.")


def make_watch(given: dict[str, object], pool: pa.Table | None) -> Watch:
    """Check the settings. Drift is measured from `pool`, if there is one."""
    settings = load(MonitorSettings, {"min_ratio": default_min_ratio(given)} | given)
    for role in ("id_column", "prediction", "label"):  # a default gives way to a name that the user chose
        if role not in given:
            taken = [*settings.sensitive, *(name for other, name in _roles(settings).items() if other != role)]
            renamed: Json = {role: unused_name(getattr(settings, role), taken, "model")}
            settings = replace(settings, **renamed)
    roles = [*_roles(settings).values(), *settings.sensitive]
    if len(set(map(fold, roles))) < len(roles):
        raise InputError("`id_column`, `prediction`, `score`, `label` and `sensitive` must all name different columns.")
    reading = ColumnSettings.of(settings)
    reading.check()
    missing = tuple(sorted(reading.missing_values))
    if pool is None:
        return Watch(settings, _classes(settings), {}, missing=missing)
    with field_errors("pool"):
        sensitive, categorical, text = (
            [find_column(pool.column_names, name, "column of the pool") for name in names]
            for names in (settings.sensitive, settings.categorical, settings.text or [])
        )
        withheld = set(map(fold, [*roles, *settings.ignore]))
        features = [name for name in pool.column_names if fold(name) not in withheld]
        refuse([each.question for each in read_sensitive(pool, reading) if each.question])
        codes = [name for name in sensitive if not reading.cuts(name)] + categorical
        shapes = histograms(
            pool, sensitive + features, replace(reading, categorical=codes, text=settings.text and text)
        )
    return Watch(settings, _classes(settings), shapes, missing=missing, columns=features)


def _roles(settings: MonitorSettings) -> dict[str, str]:
    return {role: name for role in ("id_column", "prediction", "label", "score") if (name := getattr(settings, role))}


def _classes(settings: MonitorSettings) -> list[Any]:
    """A monitor must know every class, or a misspelt decision would count as a negative one."""
    positive = settings.positive
    with field_errors("classes"):
        if not settings.classes:
            if (other := opposite(positive)) is None:
                raise InputError(f"List every value that a decision can have, {positive!r} included, in `classes`.")
            return [other if isinstance(positive, str) else type(positive)(int(other)), positive]
        others = {outcome_key(value): value for value in settings.classes}
        if others.pop(outcome_key(positive), None) is None or not 1 <= len(others) < MAX_CLASSES:
            raise InputError(f"`classes` must list from 2 to {MAX_CLASSES} values, {positive!r} among them.")
    first, *rest = others.values()
    return [first, positive, *rest]
