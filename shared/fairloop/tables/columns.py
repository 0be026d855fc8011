"""Tables in memory as Arrow columns: DataFrames, records, dicts of columns, arrays and sparse matrices."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from fairloop.errors import InputError, listing
from fairloop.tables.blocks import float_columns, merged
from fairloop.tables.indexes import check_same_rows
from fairloop.tables.size import check_shape
from fairloop.tables.text import as_text, plain

_MANY_FLOATS, _SHORT_CELLS = 24, 4_000_000
_COMMONEST = {kind.id for kind in (pa.float64(), pa.string(), pa.large_string(), pa.int64())}
_DOUBLE, _FLOAT_TYPES = np.dtype(np.float64), {float, type(None)}
# A row of a sparse matrix, as one cell.
SPARSE_ROW = pa.large_list(pa.struct([("index", pa.int32()), ("value", pa.float32())]))


def from_memory(source: Any) -> pa.Table:
    if isinstance(source, pa.Table):
        return _from_arrow(source)
    if hasattr(source, "reset_index") and hasattr(source, "columns"):
        named = [name for name in source.index.names if name is not None and name not in source.columns]
        return _from_frame(source.reset_index(named) if named else source)
    if isinstance(source, Mapping):
        check_same_rows({f"Column {name!r}": values for name, values in source.items()})
        return _from_columns(source.items())
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "schema"):
        return _from_arrow(pa.table(source))
    if isinstance(source, list | tuple) and all(isinstance(record, Mapping) for record in source):
        return from_records(source)
    if isinstance(source, np.ndarray) and source.dtype.names:
        return _from_columns((name, source[name]) for name in source.dtype.names)
    if isinstance(source, list | tuple):
        source = np.array(source, dtype=object)
    if getattr(source, "ndim", None) == 2:
        check_shape(*source.shape)
        return _from_columns(enumerate(np.asarray(source.toarray() if sparse.issparse(source) else source).T))
    raise InputError(
        f"Cannot read this {type(source).__name__} as a table. "
        "Give a path, a DataFrame, a list of records, a dict of columns or a two-dimensional array."
    )


def _from_arrow(table: pa.Table) -> pa.Table:
    check_shape(table.num_rows, table.num_columns)
    metadata = {name: value for name, value in (table.schema.metadata or {}).items() if name.startswith(b"fairloop")}
    return pa.table(list(map(with_common_type, table.columns)), names=table.schema.names, metadata=metadata or None)


def _from_frame(frame: Any) -> pa.Table:
    """pandas is slow to give up a column, so a short, wide frame's floats are taken out together."""
    names = list(map(str, frame.columns.tolist()))
    is_wide = len(names) > _MANY_FLOATS and frame.size <= _SHORT_CELLS
    is_float = [kind is _DOUBLE or kind == _DOUBLE for kind in frame.dtypes.tolist()] if is_wide else []
    if sum(is_float) <= _MANY_FLOATS:
        return pa.table([as_column(values) for _, values in frame.items()], names=names)
    floats = frame.take(np.flatnonzero(is_float), axis=1).to_numpy(np.float64).T
    others = [as_column(frame.iloc[:, place]) for place, own in enumerate(is_float) if not own]
    return merged(names, is_float, float_columns(floats), others)


def from_records(records: Sequence[Mapping[str, object]]) -> pa.Table:
    names = dict.fromkeys(chain.from_iterable(records))
    check_shape(len(records), len(names))
    columns = list(zip(*(map(record.get, names) for record in records), strict=True))
    is_float = [type(cells[0]) is float and set(map(type, cells)) <= _FLOAT_TYPES for cells in columns]
    floats = np.array(list(compress(columns, is_float)), dtype=np.float64, ndmin=2)[: sum(is_float)]
    others = [as_column(list(cells)) for cells, own in zip(columns, is_float, strict=True) if not own]
    return merged(list(map(str, names)), is_float, float_columns(floats), others)


def _from_columns(given: Any) -> pa.Table:
    columns = [pair for name, values in given for pair in _named(str(name), values)]
    lengths = {len(column): name for name, column in columns}
    if len(lengths) > 1:
        raise InputError(f"The columns {listing(lengths.values())} differ in length: {listing(lengths)}.")
    return pa.table([column for _, column in columns], names=[name for name, _ in columns])


def _named(name: str, values: Any) -> Iterator[tuple[str, Any]]:
    if sparse.issparse(values):
        matrix = sparse.csr_array(values, dtype=np.float32, copy=True)
        matrix.sum_duplicates()
        entries = pa.StructArray.from_arrays(
            [matrix.indices.astype(np.int32), matrix.data], fields=list(SPARSE_ROW.value_type)
        )
        yield name, pa.LargeListArray.from_arrays(matrix.indptr.astype(np.int64), entries)
    elif isinstance(values, np.ndarray) and values.ndim == 2:
        yield from ((f"{name} {place}", as_column(column)) for place, column in enumerate(np.asarray(values).T))
    elif isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
        raise InputError(f"Column {name!r} is not a list of values. For one row, give a list of one record.")
    else:
        yield name, as_column(values)


def as_column(values: Any) -> Any:
    """An Arrow array of the values; a mix of types becomes text."""
    if getattr(getattr(getattr(values, "dtype", None), "categories", None), "inferred_type", None) == "interval":
        values = values.astype("string")  # bands from `pandas.cut`
    try:
        column = values if isinstance(values, pa.Array | pa.ChunkedArray) else _converted(values)
    except UnicodeError:
        raise InputError("A cell holds half of a Unicode surrogate pair, which is not text. Correct it.") from None
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        import pandas as pd

        cells = pd.Series(values)
        if isinstance(cells.dtype, pd.SparseDtype):
            return as_column(cells.sparse.to_dense())
        column = pa.array(pd.Series(values, dtype=object).astype("string"), from_pandas=True)
    return with_common_type(column)


def _converted(values: Any) -> Any:
    if hasattr(values, "iloc") and values.ndim == 1:  # Arrow is slow to look into a Series
        cells = values.values
        if hasattr(cells, "__arrow_array__") or (isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf"):
            values = cells
    return pa.array(values, from_pandas=True)


def with_common_type(column: Any) -> Any:
    """The column in one of the types that Arrow's functions take."""
    if column.type.id in _COMMONEST:
        return column
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if isinstance(kind, pa.BaseExtensionType):  # such as periods and UUIDs
        return pa.array(column.to_pandas().astype("string"), from_pandas=True)
    if "view" in str(kind).partition("<")[0] or "binary" in str(kind).partition("<")[0]:
        if pa.types.is_dictionary(column.type):
            column = column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
        try:
            return plain(column).cast(pa.large_string())
        except pa.ArrowException:
            return pa.array([None if cell is None else str(cell) for cell in column.to_pylist()], pa.large_string())
    if pa.types.is_run_end_encoded(kind):
        return with_common_type(pc.run_end_decode(column))
    return column.cast(pa.float32()) if pa.types.is_float16(kind) else column


def stacked(parts: Sequence[Any]) -> Any:
    """Columns end to end, in a type that changes no cell: `007` does not become 7."""
    columns = [plain(part) for part in parts]
    kinds = {column.type for column in columns if column.null_count < len(column)} or {columns[0].type}
    are_numbers = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds)
    wider = (kind for kind in (pa.int64(), pa.float64()) if are_numbers and all(_fits(part, kind) for part in columns))
    kind = kinds.pop() if len(kinds) == 1 else next(wider, None)
    if kind is None:
        columns, kind = [as_text(column) for column in columns], pa.large_string()
    chunks: list[Any] = []
    for column in columns:
        column = column.cast(kind) if column.null_count < len(column) else pa.nulls(len(column), kind)
        chunks.extend(column.chunks if isinstance(column, pa.ChunkedArray) else [column])
    return pa.chunked_array(chunks, kind)


def _fits(column: Any, kind: Any) -> bool:
    try:
        return column.null_count == len(column) or column.cast(kind) is not None
    except pa.ArrowInvalid:
        return False
