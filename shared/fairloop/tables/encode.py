"""Raw columns to a design matrix: numbers standardised, categories one-hot, and a last column of ones."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from fairloop.arrays import Json, Matrix
from fairloop.errors import InputError, listing
from fairloop.tables.cells import categories, parse
from fairloop.tables.columns import SPARSE_ROW
from fairloop.tables.features import CategoryFeature, MatrixFeature, NumberFeature
from fairloop.tables.style import Style
from fairloop.tables.text import UNNAMED, fold, plain, texts

_UNIQUE_SAMPLE = 20_000
_THREADED_ROWS, _MOST_THREADS = 100_000, 8
_DENSE_FILL = 0.25  # from this share of filled entries, dense products are the faster
_BLOCK_CELLS = 100_000  # columns turn into rows fastest in blocks that fit the processor's cache

Feature = NumberFeature | CategoryFeature


@dataclass(frozen=True)
class Encoder:
    features: list[Feature]
    left_out: dict[str, str]  # column: why
    is_sparse: bool
    matrices: list[MatrixFeature] = field(default_factory=list)  # their columns follow the features'

    @cached_property
    def width(self) -> int:
        return sum(feature.width for feature in self.features) + sum(matrix.width for matrix in self.matrices) + 1

    @property
    def columns(self) -> list[str]:
        return [feature.name for feature in self.features] + [matrix.name for matrix in self.matrices]

    def notes(self) -> list[str]:
        return [f"Column {name!r} is left out: {why}." for name, why in self.left_out.items()]

    def transform(self, table: pa.Table, parsed: dict[str, Any] | None = None) -> Matrix:
        """Encode rows, in any column order. `parsed` holds columns that fitting has already read."""
        given = dict(zip(map(fold, table.column_names), table.columns, strict=True))
        absent = [name for name in self.columns if fold(name) not in given]
        if absent:
            raise InputError(f"The rows lack the column {listing(absent)}, which the model reads. Add it.")
        entries = self._entries(table, given, parsed or {})
        count = table.num_rows
        if not self.is_sparse:
            matrix = np.zeros((count, self.width), dtype=np.float32, order="F")
            for columns, values in entries:
                matrix[slice(None) if np.isscalar(columns) else np.arange(count), columns] = values
            return matrix
        encoded = _sparse(list(entries), count, self.width)
        if not self.matrices:
            return encoded
        blocks = [matrix.block(given[fold(matrix.name)]) for matrix in self.matrices]
        own = sum(feature.width for feature in self.features)
        return sparse.hstack([encoded[:, :own], *blocks, encoded[:, -1:]], format="csr")

    def _entries(self, table: pa.Table, given: dict[str, Any], parsed: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
        style = Style(table)

        def entries_of(feature: Feature) -> list[tuple[Any, Any]]:
            cells = parsed.pop(feature.name, None)
            return list(feature.entries(feature.read(given[fold(feature.name)], style) if cells is None else cells))

        start = 0
        for feature, entries in zip(self.features, _each(entries_of, self.features, table), strict=True):
            for offset, values in entries:
                yield start + offset, values
            start += feature.width
        yield self.width - 1, 1.0

    def to_json(self) -> Json:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Json) -> "Encoder":
        features: list[Feature] = [
            CategoryFeature(**feature) if "keys" in feature else NumberFeature(**feature)
            for feature in stored["features"]
        ]
        matrices = [MatrixFeature(**matrix) for matrix in stored["matrices"]]
        return cls(features, stored["left_out"], stored["is_sparse"], matrices)


def _each(work: Callable[[Any], Any], columns: Sequence[Any], table: pa.Table) -> Iterator[Any]:
    """In order. A large table's columns go to Arrow's number of threads, since Arrow and NumPy let go of the GIL."""
    if table.num_rows < _THREADED_ROWS or pa.cpu_count() == 1:
        yield from map(work, columns)
        return
    with ThreadPoolExecutor(min(pa.cpu_count(), _MOST_THREADS)) as threads:
        yield from threads.map(work, columns)


def _sparse(entries: list[tuple[Any, Any]], count: int, width: int) -> Matrix:
    index_type = np.int32 if count * len(entries) < 2**31 else np.int64
    indices = np.empty((count, len(entries)), dtype=index_type)
    data = np.empty((count, len(entries)), dtype=np.float32)
    step = max(1000, _BLOCK_CELLS // len(entries))
    whole = [[np.broadcast_to(part, count) for part in entry] for entry in entries]
    for start in range(0, count, step):
        rows = slice(start, start + step)
        indices[rows] = np.array([columns[rows] for columns, _ in whole], dtype=index_type).T
        data[rows] = np.array([values[rows] for _, values in whole], dtype=np.float32).T
    starts = np.arange(count + 1, dtype=index_type) * len(entries)
    return sparse.csr_array((data.ravel(), indices.ravel(), starts), shape=(count, width))


def fit_encoder(
    table: pa.Table, names: Sequence[str], categorical: Collection[str] = ()
) -> tuple[Encoder, dict[str, Any]]:
    """An encoder for the named columns, and those columns as read, for `transform` to reuse."""
    features: list[Feature] = []
    matrices: list[MatrixFeature] = []
    left_out: dict[str, str] = {}
    parsed: dict[str, Any] = {}
    style = Style(table)
    fitted = _each(lambda name: _fit(name, plain(table[name]), style, name in categorical), names, table)
    for name, (feature, cells) in zip(names, fitted, strict=True):
        if isinstance(feature, str):
            left_out[name] = feature
        elif isinstance(feature, MatrixFeature):
            matrices.append(feature)
        else:
            features.append(feature)
            parsed[name] = cells
    if not features and not matrices:
        reasons = "".join(f" {name!r} is left out: {why}." for name, why in left_out.items())
        raise InputError(f"The table has no column that a model could learn from.{reasons}")
    is_sparse = bool(matrices) or len(features) < _DENSE_FILL * sum(feature.width for feature in features)
    return Encoder(features, left_out, is_sparse, matrices), parsed


def _fit(name: str, column: Any, style: Style, is_code: bool) -> tuple[Feature | MatrixFeature | str, Any]:
    """The column's feature, or why it has none; and its cells as read."""
    if getattr(column.type, "value_type", None) == SPARSE_ROW.value_type:
        return MatrixFeature.fit(name, column), None
    if pa.types.is_nested(column.type):
        return "its cells are lists or records", None
    if not is_code:
        if re.fullmatch(rf"{UNNAMED}:? \d+", fold(name)):
            return "it has no name, as with the row numbers that pandas writes", None
        if amounts := parse(column, name, style):
            is_empty = np.isnan(amounts.values).all()
            return "it is empty" if is_empty else NumberFeature.fit(name, amounts), amounts.values
        if _nearly_unique(column):
            return "nearly every row has its own text, as with names or addresses", None
    found = categories(column)
    return CategoryFeature.fit(name, found), found


def _nearly_unique(column: Any) -> bool:
    starts = range(0, len(column), max(_UNIQUE_SAMPLE // 20, len(column) // 20))
    runs = (texts(column.slice(start, _UNIQUE_SAMPLE // 20)).chunks for start in starts)
    cells = pa.chunked_array([chunk for run in runs for chunk in run])
    cells = cells.filter(pc.not_equal(cells, ""))
    return len(cells) > 10 and bool(pc.count_distinct(cells).as_py() > 0.8 * len(cells))
