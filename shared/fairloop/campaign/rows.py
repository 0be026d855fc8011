"""A campaign's rows as users and labelers know them: ids and raw values."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.arrays import Array, Json
from fairloop.campaign.plan import POOL, Plan
from fairloop.errors import InputError, blaming
from fairloop.tables.columns import stacked
from fairloop.tables.features import NumberFeature
from fairloop.tables.groups import Groups, find_groups
from fairloop.tables.names import find_column
from fairloop.tables.style import Style
from fairloop.tables.text import fold, is_text, plain, texts

_SMALL_TABLE = 100_000  # rows; such a table's ids are all kept in a dict


class Rows:
    def __init__(self, plan: Plan, table: pa.Table, chosen: Sequence[range] = ()) -> None:
        self.plan = plan
        self.chosen = chosen  # streamed and synthetic rows, which stand for no population
        self.table = table
        self._known: dict[str, int] = {}  # ids that were handed out or looked up

    def __len__(self) -> int:
        return int(self.table.num_rows)

    @cached_property
    def seed_labels(self) -> Array:
        return self.plan.labels_of(self.table)

    @cached_property
    def groups(self) -> Groups:
        return groups_of(self.plan, self.table)

    @cached_property
    def _id_column(self) -> Any:
        return texts(plain(self.table[self.plan.settings.id_column])).cast(pa.large_string()).combine_chunks()

    @cached_property
    def _all_ids(self) -> list[str]:
        ids: list[str] = self._id_column.to_pylist()
        self._known.update(zip(ids, range(len(ids)), strict=True))
        return ids

    def check_ids(self) -> None:
        if not self.plan.settings.id_column:
            return
        with blaming("id_column"):
            blank = pc.index(self._id_column, "").as_py()
            if blank >= 0:
                raise InputError(f"Row {blank + 1} has no id in column {self.plan.settings.id_column!r}. Give it one.")
            if not _all_differ(self._id_column):
                counted = pc.value_counts(self._id_column)
                repeated = counted.filter(pc.greater(counted.field("counts"), 1))[0]
                raise InputError(
                    f"{repeated['counts']} rows have the id {repeated['values'].as_py()!r}. Ids must be unique."
                )

    def ids(self, rows: Sequence[int]) -> list[str]:
        if not self.plan.settings.id_column:
            return [str(row) for row in rows]
        if len(self) <= _SMALL_TABLE:
            return [self._all_ids[row] for row in rows]
        ids: list[str] = self._id_column.take(pa.array(rows, pa.int64())).to_pylist()
        self._known.update(zip(ids, rows, strict=True))
        return ids

    def locate(self, ids: Sequence[str]) -> list[int | None]:
        """The row of each id, or None."""
        if not self.plan.settings.id_column:
            found = [int(name) if name.isascii() and name.isdigit() and len(name) < 19 else -1 for name in ids]
            return [row if 0 <= row < len(self) else None for row in found]
        if len(self) <= _SMALL_TABLE:
            _ = self._all_ids
        elif new := [name for name in ids if name not in self._known]:
            self.ids(pc.indices_nonzero(pc.is_in(self._id_column, pa.array(new, pa.large_string()))).to_pylist())
        return [self._known.get(name) for name in ids]

    @cached_property
    def _number_features(self) -> dict[str, NumberFeature]:
        return {feature.name: feature for feature in self.plan.encoder.features if isinstance(feature, NumberFeature)}

    def _typed(self, name: str, column: Any) -> Any:
        feature = self._number_features.get(name)
        return feature.typed(column) if feature and is_text(column := plain(column)) else column

    def take(self, rows: Sequence[int] | Array, names: Sequence[str]) -> pa.Table:
        """The named columns of some rows, with numbers as numbers and dates as dates."""
        chosen = _take(self.table.select(names), np.asarray(rows, dtype=np.int64))
        return pa.table([self._typed(*named) for named in zip(names, chosen.columns, strict=True)], names=list(names))

    def items(self, rows: Sequence[int]) -> list[Json]:
        """What a labeler sees of the rows."""
        records = self.take(rows, self.plan.shown).to_pylist() if self.plan.shown else [{} for _ in rows]
        return [
            {"id": row_id, "data": {name: _as_json(value) for name, value in record.items()}}
            for row_id, record in zip(self.ids(rows), records, strict=True)
        ]

    def extended(self, more: pa.Table, origin: str = POOL) -> "Rows":
        """These rows and some more, whose columns may come in another order, type or spelling."""
        settings = self.plan.settings
        needed = {settings.id_column, *settings.sensitive, *self.plan.shown, *self.plan.encoder.columns}
        given = dict(zip(map(fold, more.column_names), more.columns, strict=True))
        style, columns = Style(more), {}
        for name, old in zip(self.table.column_names, self.table.columns, strict=True):
            if name in needed and fold(name) not in given:
                raise InputError(f"The new rows lack the column {name!r}. Add it.")
            new = given.get(fold(name), pa.nulls(more.num_rows))
            if name in self._number_features:  # each table may have its own decimal mark
                old, new = self._typed(name, old), self._number_features[name].typed(new, style)
            columns[name] = stacked([old, new])
        if settings.label not in columns and fold(settings.label) in given:
            columns[settings.label] = stacked([pa.nulls(len(self)), given[fold(settings.label)]])
        chosen = [] if origin == POOL else [range(len(self), len(self) + more.num_rows)]
        return Rows(self.plan, pa.table(columns), [*self.chosen, *chosen])


def groups_of(plan: Plan, table: pa.Table) -> Groups:
    return find_groups([table[find_column(table.column_names, name)] for name in plan.settings.sensitive])


def _all_differ(ids: Any) -> bool:
    """Most ids are in order, or are numbers, and either is quicker to check than to hash."""
    if len(ids) < 2 or pc.all(pc.less(ids[:-1], ids[1:])).as_py():
        return True
    with suppress(pa.ArrowInvalid):
        ids[:100].cast(pa.int64())  # a cast that fails on every cell is slow
        if np.diff(np.sort(ids.cast(pa.int64()).to_numpy())).all():
            return True
    return len(pc.unique(ids)) == len(ids)


def _take(table: pa.Table, rows: Array) -> pa.Table:
    # Arrow's take first joins a column's chunks, which would copy a large table for a few rows.
    if 0 < len(rows) < table.num_rows // 2000:
        return pa.concat_tables([table.slice(row, 1) for row in rows.tolist()]).combine_chunks()
    return table.take(rows)


def _as_json(value: Any) -> Any:
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)
