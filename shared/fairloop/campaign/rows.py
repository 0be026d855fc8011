"""A campaign's rows: the first table, and those added since.

Adding a table costs only as much as that table. Whatever spans all rows is brought up to date when it is next used.
"""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress, filterfalse
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa

from fairloop.arrays import Array, Matrix, nbytes, stack_rows
from fairloop.batch import Item
from fairloop.campaign.ids import Ids
from fairloop.campaign.plan import POOL, Plan
from fairloop.errors import InputError
from fairloop.fairness.groups import Groups, find_groups
from fairloop.features.encoder import ParsedColumns
from fairloop.features.numbers import typed_columns
from fairloop.features.pieces import PieceStore
from fairloop.tables.blocks import merged, table_rows
from fairloop.tables.columns import stacked
from fairloop.tables.names import column_named, column_places, columns_by_name, select_by_name
from fairloop.tables.style import Style
from fairloop.tables.text import as_text, plain
from fairloop.tables.threads import parallel_map

_MAX_CHUNKS = 512  # every added table is one more, and each slows a look-up
_MAX_KEPT_NUMBERS = 2**24
_PART_CELLS, _TAKE_COST = 100_000, 4  # finding and reading a scattered cell takes as long as reading four in a row

Value = TypeVar("Value")


@dataclass(slots=True)
class _Growing(Generic[Value]):
    """Something worked out from all rows, and how many of the added tables it has taken in so far."""

    first: Callable[[], Value]
    extend: Callable[[Value, Sequence[pa.Table]], Value]
    value: Value | None = None
    tables: int = 0

    def over(self, added: Sequence[pa.Table]) -> Value:
        if self.value is None:
            self.value = self.first()
        if self.tables < len(added):
            self.value, self.tables = self.extend(self.value, added[self.tables :]), len(added)
        return self.value


class Rows:
    def __init__(
        self,
        plan: Plan,
        table: pa.Table,
        encode: Callable[[], Matrix] | None = None,
        pieces: PieceStore | None = None,
        parsed: ParsedColumns | None = None,
    ) -> None:
        """`encode` gives the table's matrix, where there is a quicker way. `pieces` keeps sentence embeddings.

        Of the `parsed` columns, a modest table keeps its numbers, so that showing rows need not read their text again.
        """
        written = plan.encoder.written_numbers(table) if parsed else []
        is_kept = len(written) * table.num_rows <= _MAX_KEPT_NUMBERS
        self._numbers = {name: np.asarray(parsed[name]) for name in written} if parsed and is_kept else {}
        self.plan, self._first, self._count = plan, table, int(table.num_rows)
        self.added: tuple[pa.Table, ...] = ()
        self.chosen: list[range] = []  # streamed and synthetic rows, which stand for no population
        self.leak_notes: dict[tuple[int, bool], list[str]] = {}  # of the latest look, which added rows do not outdate
        self.pieces: PieceStore = {} if pieces is None else pieces
        self.encode = transform = partial(plan.encoder.transform, pieces=self.pieces)
        self._matrix = _Growing(
            encode or partial(transform, table), lambda known, new: stack_rows([known, *map(transform, new)])
        )
        self._seed_labels = _Growing(
            lambda: plan.labels_of(table), lambda known, new: np.concatenate([known, *map(plan.labels_of, new)])
        )
        self._groups = _Growing[Groups](lambda: groups_of(plan, table), partial(_more_groups, plan))
        self._added_table = _Growing(lambda: pa.table({}), partial(_more_cells, plan, table.schema.names))
        self._added_ids = _Growing(lambda: Ids([pa.array([], pa.string())]), partial(_more_ids, plan))

    def __len__(self) -> int:
        return self._count

    @property
    def given(self) -> int:
        """How many rows came in the user's tables."""
        return len(self) - sum(map(len, self.chosen))

    def waiting(self, free: Array) -> Array:
        """The streamed and synthetic rows that are still to go out, oldest first."""
        parts = (span.start + np.flatnonzero(free[span.start : span.stop]) for span in self.chosen)
        return np.concatenate([np.zeros(0, dtype=int), *parts])

    def extended(self, more: pa.Table, origin: str = POOL) -> "Rows":
        """These rows and some more, whose columns may come in another order, type or spelling."""
        rows = copy.copy(self)
        rows.added, rows._count, rows.chosen = (*self.added, more), len(self) + more.num_rows, list(self.chosen)
        if origin != POOL:
            start = rows.chosen.pop().start if rows.chosen and rows.chosen[-1].stop == len(self) else len(self)
            rows.chosen.append(range(start, len(rows)))
        rows._matrix, rows._seed_labels = replace(self._matrix), replace(self._seed_labels)
        rows._groups, rows._added_ids = replace(self._groups), replace(self._added_ids)
        rows._added_table = replace(self._added_table)
        return rows

    @property
    def matrix(self) -> Matrix:
        return self._matrix.over(self.added)

    @property
    def seed_labels(self) -> Array:
        return self._seed_labels.over(self.added)

    @property
    def groups(self) -> Groups:
        return self._groups.over(self.added)

    @property
    def table(self) -> pa.Table:
        if not self.added:
            return self._first
        # Each table may have its own decimal mark, so numbers are joined as numbers.
        return _joined([self.plan.encoder.typed(self._first), self._added_table.over(self.added)])

    @property
    def nbytes(self) -> int:
        """Of the tables, and of what has been worked out from them so far."""
        groups = self._groups.value
        arrays = nbytes(self._matrix.value, self._seed_labels.value, groups.codes if groups else None)
        arrays += nbytes(*self._numbers.values())
        return arrays + sum(table.get_total_buffer_size() for table in (self._first, *self.added))

    @property
    def column_names(self) -> list[str]:
        return list(self._first.schema.names)

    def aligned(self, more: pa.Table, style: Style) -> pa.Table:
        """New rows with the campaign's columns only, spelled as it spells them, and with numbers as numbers."""
        return _aligned(self.plan, self.column_names, more, style)

    def check_new(self, more: pa.Table) -> tuple[list[str], list[int | None]]:
        """Refuse rows that lack a column or an id of their own. Returns their ids, and where each is here already."""
        settings = self.plan.settings
        needed = [*filter(None, [settings.id_column]), *settings.sensitive, *self.plan.shown]
        places = column_places(more, needed)
        if (absent := next(filterfalse(places.__contains__, needed), None)) is not None:
            raise InputError(f"The new rows lack the column {absent!r}. Add it.")
        if not settings.id_column:
            return [""] * more.num_rows, [None] * more.num_rows
        ids = Ids([more.column(places[settings.id_column])]).checked(settings.id_column)
        return ids, self.locate(ids)

    @cached_property
    def _first_ids(self) -> Ids:
        return Ids([self._first[self.plan.settings.id_column]])

    def check_ids(self) -> None:
        """Of the first table."""
        if self.plan.settings.id_column:
            self._first_ids.check(self.plan.settings.id_column)

    def ids(self, rows: Sequence[int]) -> list[str]:
        if not self.plan.settings.id_column:
            return [str(row) for row in rows]
        if not self.added:
            return self._first_ids.of(rows)
        start = self._first.num_rows
        first = iter(self._first_ids.of([row for row in rows if row < start]))
        added = iter(self._added_ids.over(self.added).of([row - start for row in rows if row >= start]))
        return [next(first if row < start else added) for row in rows]

    def locate(self, ids: Sequence[str]) -> list[int | None]:
        """The row of each id, or None."""
        if not self.plan.settings.id_column:
            found = [int(name) if name.isascii() and name.isdigit() and len(name) < 19 else -1 for name in ids]
            return [row if 0 <= row < len(self) else None for row in found]
        if not self.added:
            return self._first_ids.locate(ids)
        added, start = self._added_ids.over(self.added).locate(ids), self._first.num_rows
        if added.count(None) == len(added):
            return self._first_ids.locate(ids)
        first = iter(self._first_ids.locate([name for name, row in zip(ids, added, strict=True) if row is None]))
        return [next(first) if row is None else start + row for row in added]

    def take(self, rows: Sequence[int] | Array, names: Sequence[str]) -> pa.Table:
        """The named columns of some rows, with numbers as numbers and dates as dates."""
        places, start = np.asarray(rows, dtype=np.int64), self._first.num_rows
        is_added, parts = places >= start, []
        if not (len(places) and is_added.all()):
            parts.append(self._take_first(places[~is_added], names))
        if not is_added.any():
            return parts[0]
        given, count = columns_by_name(self._added_table.over(self.added), names), len(self) - start
        added = pa.table({name: given[name] if name in given else pa.nulls(count) for name in names})
        parts.append(table_rows(added, places[is_added] - start))
        return _joined(parts).take(np.argsort(np.argsort(is_added, kind="stable")))

    def _take_first(self, rows: Array, names: Sequence[str]) -> pa.Table:
        encoder, is_kept = self.plan.encoder, [name in self._numbers for name in names]
        if not (kept := list(compress(names, is_kept))):
            return self._read_first(rows, names)
        others = table_rows(self._first.select([name for name in names if name not in self._numbers]), rows)
        lines = np.empty((len(kept), len(rows)))
        for name, line in zip(kept, lines, strict=True):
            self._numbers[name].take(rows, out=line, mode="wrap")
        numbers = typed_columns([encoder.numbers[name] for name in kept], lines)
        return merged(names, is_kept, numbers, map(plain, others.columns))

    def _read_first(self, rows: Array, names: Sequence[str]) -> pa.Table:
        """From the table's text, which threads share out by columns if there is much."""

        def read(start: int) -> pa.Table:
            return self.plan.encoder.typed(table_rows(self._first.select(names[start : start + step]), rows))

        step = max(1, _PART_CELLS // max(1, len(rows)))
        if len(names) <= step:
            return read(0)
        parts = parallel_map(read, range(0, len(names), step), _TAKE_COST * len(rows) * len(names))
        return pa.table([plain(column) for part in parts for column in part.columns], names=list(names))

    def _as_written(self, rows: Sequence[int], names: Sequence[str]) -> list[dict[str, object]]:
        tables, places = (self._first, *self.added), np.asarray(rows, dtype=np.int64)
        starts = np.cumsum([0, *(table.num_rows for table in tables)])
        homes = np.searchsorted(starts, places, side="right") - 1
        records: list[dict[str, object]] = [dict.fromkeys(names) for _ in rows]
        for home in np.unique(homes):
            own = np.flatnonzero(homes == home)
            cells = table_rows(select_by_name(tables[home], names), places[own] - starts[home])
            for name, column in zip(cells.column_names, cells.columns, strict=True):
                for place, text in zip(own, as_text(column).to_pylist(), strict=True):
                    records[place][name] = text
        return records

    def items(self, rows: Sequence[int], shown: Sequence[str], *, written: bool = False) -> list[Item]:
        """What a labeler sees of the rows. `written` gives each cell as its table's text: `87%`, and not 0.87."""
        records = self._as_written(rows, shown) if written or not shown else self.take(rows, shown).to_pylist()
        return [
            {"id": row_id, "data": {name: _as_json(value) for name, value in record.items()}}
            for row_id, record in zip(self.ids(rows), records, strict=True)
        ]


def groups_of(plan: Plan, table: pa.Table) -> Groups:
    return find_groups(plan.columns.group_columns(table), plan.missing)


def _more_groups(plan: Plan, groups: Groups, new: Sequence[pa.Table]) -> Groups:
    codes = [groups.codes]
    for table in new:
        groups = groups_of(plan, table).coded_as(groups)
        codes.append(groups.codes)
    return Groups(np.concatenate(codes), groups.keys, groups.names)


def _more_cells(plan: Plan, names: list[str], known: pa.Table, new: Sequence[pa.Table]) -> pa.Table:
    tables = [_aligned(plan, names, table, Style(table)) for table in new]
    joined = _joined([known, *tables] if known.num_columns else tables)
    return joined.combine_chunks() if joined.column(0).num_chunks > _MAX_CHUNKS else joined


def _more_ids(plan: Plan, known: Ids, new: Sequence[pa.Table]) -> Ids:
    return known.extended([column_named(table, str(plan.settings.id_column)) for table in new])


def _aligned(plan: Plan, names: list[str], more: pa.Table, style: Style) -> pa.Table:
    own = select_by_name(more, [*names, plan.settings.label])
    return plan.encoder.typed(own.replace_schema_metadata() if own.schema.metadata else own, style)


def _joined(tables: Sequence[pa.Table]) -> pa.Table:
    """End to end. A column that one lacks is empty there."""
    if all(table.schema.equals(tables[0].schema) for table in tables):
        return pa.concat_tables(tables)
    parts = [(dict(zip(table.column_names, table.columns, strict=True)), table.num_rows) for table in tables]
    names = dict.fromkeys(name for table in tables for name in table.column_names)
    return pa.table({name: stacked([own.get(name, pa.nulls(rows)) for own, rows in parts]) for name in names})


def _as_json(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)
