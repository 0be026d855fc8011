"""A table's row ids, which are text."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.errors import InputError, field_errors
from fairloop.tables.blocks import table_rows
from fairloop.tables.text import plain, texts

# A larger table's ids stay in Arrow and are searched for, until the searches have cost as much as listing them would.
_LISTED_ROWS, _MAX_LISTED_ROWS, _SEARCHES_PER_LISTING = 100_000, 1_000_000, 30
_FEW_IDS = 200  # so few are looked up sooner than the last id is found


class Ids:
    def __init__(self, columns: Sequence[Any]) -> None:
        """The columns, end to end."""
        self._columns = columns
        self._is_listed = sum(map(len, columns)) <= _LISTED_ROWS
        self._searches = 0
        self._known: dict[str, int] = {}  # ids that were handed out or looked up

    @cached_property
    def cells(self) -> Any:
        parts = [texts(plain(column)) for column in self._columns]
        parts = [part if pa.types.is_large_string(part.type) else part.cast(pa.large_string()) for part in parts]
        return pa.concat_arrays([chunk for part in parts for chunk in getattr(part, "chunks", [part])])

    @cached_property
    def _listed(self) -> list[str]:
        ids: list[str] = self.cells.to_pylist()
        self._known.update(zip(ids, range(len(ids)), strict=True))
        return ids

    def extended(self, columns: Sequence[Any]) -> "Ids":
        """These ids and some more. The list is handed over, so that a stream's offer costs only as much as its rows."""
        ids, count = Ids(columns), len(self.cells)
        more, ids.cells = ids.cells, pa.concat_arrays([self.cells, ids.cells])
        ids._is_listed = self._is_listed and ids._is_listed and len(ids.cells) <= _MAX_LISTED_ROWS
        if ids._is_listed:
            added: list[str] = more.to_pylist()
            ids._listed, ids._known = self._listed, self._known
            ids._last = max([self._last, *zip(map(len, added), added, strict=True)])
            del self._listed
            self._is_listed, self._known, self._searches = False, {}, 0
            ids._listed += added
            ids._known.update(zip(added, range(count, len(ids.cells)), strict=True))
        return ids

    def of(self, rows: Sequence[int]) -> list[str]:
        if self._is_listed:
            return [self._listed[row] for row in rows]
        if "cells" in vars(self) or len(self._columns) > 1 or not len(rows):
            cells = self.cells.take(pa.array(rows, pa.int64()))
        else:  # a gateway hands out batches without ever reading the whole column
            cells = Ids(table_rows(pa.table(self._columns, ["id"]), np.asarray(rows, np.int64)).columns).cells
        ids: list[str] = cells.to_pylist()
        self._known.update(zip(ids, rows, strict=True))
        return ids

    @cached_property
    def _last(self) -> tuple[int, str]:
        """The greatest of the longest ids, after its length. Those of new rows mostly count on from there."""
        longest = pc.max(lengths := pc.utf8_length(self.cells))
        return longest.as_py() or 0, pc.max(self.cells.filter(pc.equal(lengths, longest))).as_py() or ""

    def locate(self, ids: Sequence[str]) -> list[int | None]:
        if (self._searches or len(ids) > _FEW_IDS) and ids and (min(map(len, ids)), min(ids)) > self._last:
            return [None] * len(ids)
        if self._is_listed:
            _ = self._listed
        elif new := [name for name in ids if name not in self._known]:
            self.of(pc.indices_nonzero(pc.is_in(self.cells, pa.array(new, pa.large_string()))).to_pylist())
            self._searches += 1
            self._is_listed = self._searches >= _SEARCHES_PER_LISTING and len(self.cells) <= _MAX_LISTED_ROWS
        return list(map(self._known.get, ids))

    def checked(self, column: str) -> list[str]:
        """As a list, if they pass `check`."""
        ids: list[str] = self.cells.to_pylist()
        if "" in (distinct := set(ids)) or len(distinct) < len(ids):
            self.check(column)
        return ids

    def check(self, column: str) -> None:
        with field_errors("id_column"):
            if len(blank := np.flatnonzero(pc.binary_length(self.cells).to_numpy() == 0)):
                raise InputError(f"Row {blank[0] + 1} has no id in column {column!r}. Give it one.")
            if not _all_differ(self.cells):
                counted = pc.value_counts(self.cells)
                repeated = counted.filter(pc.greater(counted.field("counts"), 1))[0]
                raise InputError(
                    f"{repeated['counts']} rows have the id {repeated['values'].as_py()!r}. Ids must be unique."
                )


def _all_differ(ids: Any) -> bool:
    """Most ids are numbers, or are in order, and either is quicker to check than to hash."""
    with suppress(pa.ArrowInvalid):
        ids[:100].cast(pa.int64())  # a cast that fails on every cell is slow
        numbers = ids.cast(pa.int64()).to_numpy()
        if (numbers[:-1] < numbers[1:]).all() or np.diff(np.sort(numbers)).all():
            return True
    return bool(pc.all(pc.less(ids[:-1], ids[1:])).as_py()) or len(pc.unique(ids)) == len(ids)
