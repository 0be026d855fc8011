"""Raw columns to a design matrix: numbers standardised, categories one-hot, and a last column of ones."""

import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate
from operator import call
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from fairloop.arrays import Json, Matrix
from fairloop.errors import InputError, listing
from fairloop.features.columns import CategoryFeature, MatrixFeature, NumberFeature, read_numbers, standardised
from fairloop.features.drafts import DenseDraft, SparseDraft
from fairloop.tables.amounts import PADDED
from fairloop.tables.cells import categories, parse
from fairloop.tables.columns import SPARSE_ROW
from fairloop.tables.names import columns_by_name
from fairloop.tables.style import Parsed, Style
from fairloop.tables.text import UNNAMED, fold, is_text, plain, texts
from fairloop.tables.threads import parallel_map

_UNIQUE_SAMPLE, _PADDED_SAMPLE = 20_000, 2_000
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?id)|.*[a-z]I[dD]")
_DENSE_FILL = 0.25  # from this share of filled entries, dense products are the faster
_BLOCK_CELLS = 2**17  # short columns are read together, up to so many cells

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

    @cached_property
    def columns(self) -> list[str]:
        return [feature.name for feature in self.features] + [matrix.name for matrix in self.matrices]

    def notes(self) -> list[str]:
        padded = [name for name, feature in self.numbers.items() if feature.spelling == PADDED]
        return [f"Column {name!r} is left out: {why}." for name, why in self.left_out.items()] + [
            f"Column {name!r} has leading zeros, and is read as numbers. If it is codes, list it under `categorical`."
            for name in padded
        ]

    @cached_property
    def numbers(self) -> dict[str, NumberFeature]:
        return {feature.name: feature for feature in self.features if isinstance(feature, NumberFeature)}

    @cached_property
    def _places(self) -> dict[str, tuple[int, int]]:
        """Each feature's first column, and its first entry in a sparse row."""
        columns = accumulate((feature.width for feature in self.features), initial=0)
        entries = accumulate((feature.entries for feature in self.features), initial=0)
        return dict(zip((feature.name for feature in self.features), zip(columns, entries, strict=True), strict=False))

    def transform(self, table: pa.Table, parsed: dict[str, Any] | None = None) -> Matrix:
        """Encode rows, in any column order. `parsed` holds columns that fitting has already read."""
        given = columns_by_name(table, self.columns)
        if absent := [name for name in self.columns if name not in given]:
            raise InputError(f"The rows lack the column {listing(absent)}, which the model reads. Add it.")
        count, style, read = table.num_rows, Style(table), parsed or {}
        draft = (
            SparseDraft(count, self.width, sum(one.entries for one in self.features) + 1)
            if self.is_sparse
            else DenseDraft(count, self.width)
        )

        def put_category(feature: CategoryFeature) -> None:
            found = read.pop(feature.name, None) or categories(given[feature.name])
            draft.put_codes(*self._places[feature.name], feature.codes(found))

        def put_numbers(features: list[NumberFeature]) -> None:
            if features[0].name in read:
                lines = [read.pop(feature.name) for feature in features]
                values = np.stack(lines) if lines[1:] else lines[0][None]
            else:
                values = read_numbers(features, [given[feature.name] for feature in features], style)
            scaled, missing = standardised(values, features)
            columns, entries = np.array([self._places[feature.name] for feature in features]).T
            draft.put(columns, entries, scaled)
            if any(flagged := [feature.has_missing for feature in features]):
                draft.put(columns[flagged] + 1, entries[flagged] + 1, missing[flagged])

        work = [partial(put_numbers, block) for block in _blocks(list(self.numbers.values()), count)]
        work += [partial(put_category, one) for one in self.features if isinstance(one, CategoryFeature)]
        parallel_map(call, work, count * len(self.features))
        encoded = draft.finished()
        if not self.matrices:
            return encoded
        blocks = [matrix.block(given[matrix.name]) for matrix in self.matrices]
        own = sum(feature.width for feature in self.features)
        return sparse.hstack([encoded[:, :own], *blocks, encoded[:, -1:]], format="csr")

    def typed(self, table: pa.Table, style: Style | None = None) -> pa.Table:
        """With number features' text as numbers and dates. With no `style`, it is of the table that was fitted."""
        columns = dict(zip(table.column_names, map(plain, table.columns), strict=True))
        written = [self.numbers[name] for name, column in columns.items() if name in self.numbers and is_text(column)]
        written = [feature for feature in written if feature.spelling != PADDED]
        for features in _blocks(written, table.num_rows):
            values = read_numbers(features, [columns[feature.name] for feature in features], style)
            columns.update((feature.name, feature.typed(line)) for feature, line in zip(features, values, strict=True))
        return pa.table(list(columns.values()), names=list(columns)) if written else table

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


def _blocks(features: list[NumberFeature], rows: int) -> list[list[NumberFeature]]:
    size = max(1, _BLOCK_CELLS // max(1, rows))
    return [features[start : start + size] for start in range(0, len(features), size)]


def fit_encoder(
    table: pa.Table, names: Sequence[str], categorical: Collection[str] = ()
) -> tuple[Encoder, dict[str, Any]]:
    """An encoder for the named columns, and those columns as read, for `transform` to reuse."""
    features: list[Feature] = []
    matrices: list[MatrixFeature] = []
    left_out: dict[str, str] = {}
    parsed: dict[str, Any] = {}
    style = Style(table)
    cells = table.num_rows * len(names)
    fitted = parallel_map(lambda name: _fit(name, plain(table[name]), style, name in categorical), names, cells)
    for name, (feature, read) in zip(names, fitted, strict=True):
        if isinstance(feature, str):
            left_out[name] = feature
        elif isinstance(feature, MatrixFeature):
            matrices.append(feature)
        else:
            features.append(feature)
            parsed[name] = read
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
            is_empty = np.isnan(amounts.values[0]) and np.isnan(amounts.values).all()
            return "it is empty" if is_empty else _number_feature(name, column, amounts), amounts.values
        if _nearly_unique(column):
            return "nearly every row has its own text, as with names or addresses", None
    found = categories(column)
    return CategoryFeature.fit(name, found), found


def _number_feature(name: str, column: Any, amounts: Parsed) -> NumberFeature | str:
    feature = NumberFeature.fit(name, amounts)
    if not feature.whole or feature.is_date:
        return feature
    if _ID_NAME.fullmatch(name) and _nearly_unique(column):
        return "it looks like an id; if it names the rows, give it as `id_column`"
    is_padded = is_text(column) and pc.any(pc.match_substring_regex(column[:_PADDED_SAMPLE], r"^0\d+$")).as_py()
    return replace(feature, spelling=feature.spelling or PADDED) if is_padded else feature


def _nearly_unique(column: Any) -> bool:
    starts = range(0, len(column), max(_UNIQUE_SAMPLE // 20, len(column) // 20))
    runs = (texts(column.slice(start, _UNIQUE_SAMPLE // 20)).chunks for start in starts)
    cells = pa.chunked_array([chunk for run in runs for chunk in run])
    cells = cells.filter(pc.not_equal(cells, ""))
    return len(cells) > 10 and bool(pc.count_distinct(cells).as_py() > 0.8 * len(cells))
