"""A description of a table's columns, for a form to choose from."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.report.charts import thinned
from fairloop.store.calls import call
from fairloop.store.runner import Context
from fairloop.tables.blocks import table_rows
from fairloop.tables.text import plain, texts
from fairloop.tasks.tables import storing_upload

_MAX_CELLS, _MIN_ROWS, _MAX_VALUES = 1_000_000, 200, 20
_LABEL_NAMES = ("label", "target", "outcome")


@dataclass(frozen=True)
class Column:
    name: str
    empty: float  # the share of cells
    distinct: int
    values: list[str]  # commonest first


@dataclass(frozen=True)
class Outline:
    rows: int
    rows_read: int
    columns: list[Column]

    @property
    def names(self) -> dict[str, str]:
        return {column.name: "" for column in self.columns}

    @property
    def id_column(self) -> str:
        """A guess, for the user to confirm."""
        unique = (column.name for column in self.columns if column.distinct == self.rows_read)
        return next((name for name in unique if name.casefold().replace(" ", "_").split("_")[-1] == "id"), "")

    @property
    def label_column(self) -> str:
        """A guess only where the file says so: a column that is called a label, or the one that is wholly empty."""
        named = [column.name for column in self.columns if column.name.casefold() in _LABEL_NAMES]
        found = named or [column.name for column in self.columns if column.empty == 1]
        return found[0] if len(found) == 1 else ""


def sample_of(table: pa.Table) -> pa.Table:
    """Evenly spread rows, few enough to read while somebody fills in a form."""
    most = max(_MIN_ROWS, _MAX_CELLS // table.num_columns)
    return table if table.num_rows <= most else table_rows(table, np.array(thinned(table.num_rows, most)))


@call
def store_outlined(context: Context, file_id: str) -> tuple[str, Outline]:
    """Keep an upload's table. Returns its id and its outline."""
    with storing_upload(context, file_id) as (table_id, table):
        return table_id, _outline(table)


@call
def outline_table(context: Context, table_id: str) -> Outline:
    return _outline(context.store.tables.get(table_id))


def _outline(table: pa.Table) -> Outline:
    sample = sample_of(table)
    return Outline(table.num_rows, sample.num_rows, list(map(_column, sample.schema.names, sample.columns)))


def _column(name: str, cells: pa.ChunkedArray) -> Column:
    try:
        written = texts(plain(cells))
    except pa.ArrowException:  # lists, records or bytes, which have no spelling
        return Column(name, cells.null_count / len(cells), 0, [])
    values, counts = pc.value_counts(written).flatten()
    counts, blank = counts.to_numpy().copy(), values.index("").as_py()
    if blank >= 0:
        counts[blank] = 0
    distinct = len(counts) - (blank >= 0)
    commonest = np.argsort(-counts, kind="stable")[: min(distinct, _MAX_VALUES)]
    return Column(name, 1 - int(counts.sum()) / len(cells), distinct, values.take(commonest).to_pylist())
