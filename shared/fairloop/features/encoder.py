"""Raw columns to a design matrix: numbers standardised, categories one-hot, and a last column of ones."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.arrays import Array, Json, Matrix
from fairloop.errors import InputError, listing
from fairloop.features.columns import (
    CategoryFeature,
    ColumnEncoder,
    Encoding,
    NumberFeature,
    SparseFeature,
    read_numbers,
)
from fairloop.features.drafts import DenseDraft, SparseDraft
from fairloop.features.embeddings import EmbeddingFeature, is_embedding
from fairloop.features.pieces import PieceStore
from fairloop.features.prose import is_prose
from fairloop.features.sentences import SentenceModel
from fairloop.features.text import TextFeature
from fairloop.formats import FORMAT, migrated
from fairloop.tables.amounts import PADDED
from fairloop.tables.cells import Categories, categories, parse
from fairloop.tables.columns import SPARSE_ROW
from fairloop.tables.names import columns_by_name
from fairloop.tables.style import Parsed, Style
from fairloop.tables.text import UNNAMED, fold, is_text, plain, texts
from fairloop.tables.threads import parallel_map

_UNIQUE_SAMPLE, _PADDED_SAMPLE = 20_000, 2_000
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?id)|.*[a-z]I[dD]")
_DIMENSION, _MIN_DIMENSIONS = re.compile(r"(.{2,}[ _.])\d+"), 32
_DENSE_FILL = 0.25  # from this share of filled entries, dense products are the faster
_BLOCK_CELLS = 2**17  # short columns are read together, up to so many cells

Feature = NumberFeature | CategoryFeature | SparseFeature | TextFeature | EmbeddingFeature  # stored with their `kind`
_LATER_KINDS: dict[type, int] = {SparseFeature: 1, TextFeature: 2, EmbeddingFeature: 2}  # their order in the matrix
Kind = TypeVar("Kind", bound=ColumnEncoder)
ParsedColumns = dict[str, Array | Categories]


class Encoder(msgspec.Struct, frozen=True, dict=True):
    """A table's column encoders, in the order of the design matrix."""

    features: list[Feature]
    left_out: dict[str, str]  # column: why
    is_sparse: bool
    format: int = FORMAT

    @cached_property
    def width(self) -> int:
        return sum(feature.width for feature in self.features) + 1

    @cached_property
    def columns(self) -> list[str]:
        return [feature.name for feature in self.features]

    def without(self, names: Collection[str]) -> "Encoder":
        return Encoder([feature for feature in self.features if feature.name not in names], {}, self.is_sparse)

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
    def texts(self) -> dict[str, TextFeature]:
        return {feature.name: feature for feature in self.features if isinstance(feature, TextFeature)}

    @cached_property
    def embeddings(self) -> list[str]:
        return [feature.name for feature in self.features if isinstance(feature, EmbeddingFeature)]

    @cached_property
    def unreadable(self) -> set[str]:
        """Columns that would tell a labeler nothing: embeddings, also if each dimension has a numbered column."""
        numbered = defaultdict(list)
        for name, feature in self.numbers.items():
            if not feature.whole and (found := _DIMENSION.fullmatch(name)):
                numbered[found[1]].append(name)
        spread = [name for names in numbered.values() if len(names) >= _MIN_DIMENSIONS for name in names]
        return {*self.embeddings, *(spread if len(spread) < len(self.features) else ())}

    @cached_property
    def text_columns(self) -> range:
        """The columns of the matrix that come from text and embeddings. They are scaled for a linear model."""
        width = sum(feature.width for feature in self.features if isinstance(feature, TextFeature | EmbeddingFeature))
        return range(self.width - 1 - width, self.width - 1)

    @cached_property
    def _places(self) -> dict[str, tuple[int, int]]:
        """Each feature's first column, and its first entry in a sparse row."""
        columns = accumulate((feature.width for feature in self.features), initial=0)
        entries = accumulate((feature.entries for feature in self.features), initial=0)
        return dict(zip(self.columns, zip(columns, entries, strict=True), strict=False))

    def _cells(self, table: pa.Table) -> dict[str, pa.ChunkedArray]:
        given = columns_by_name(table, self.columns)
        if absent := [name for name in self.columns if name not in given]:
            raise InputError(f"The rows lack the column {listing(absent)}, which the model reads. Add it.")
        return given

    def check(self, table: pa.Table) -> None:
        """Refuse the rows that `transform` would, without the cost of encoding their text."""
        self._cells(table)
        self.without(self.texts).transform(table)

    def transform(
        self, table: pa.Table, parsed: ParsedColumns | None = None, pieces: PieceStore | None = None
    ) -> Matrix:
        """Encode rows, in any column order.

        `parsed` holds columns that fitting has already read, and `pieces` keeps sentence embeddings for another time.
        """
        given = self._cells(table)
        count, entries = table.num_rows, sum(feature.entries for feature in self.features) + 1
        draft = SparseDraft(count, self.width, entries) if self.is_sparse else DenseDraft(count, self.width)
        job = Encoding(given, parsed or {}, self._places, Style(table), draft, pieces)
        blocks: list[list[ColumnEncoder]] = _blocks(self.features, count)
        parallel_map(lambda block: block[0].encode(block, job), blocks, count * len(self.features))
        return draft.finished()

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
        return dict(msgspec.to_builtins(self))

    @classmethod
    def from_json(cls, stored: Json) -> "Encoder":
        return msgspec.convert(migrated({"format": 1} | stored, _from_format_1), cls)


def _from_format_1(stored: Json) -> Json:
    """Format 1 had no `format` or `kind` here, and listed sparse columns apart."""
    features = [each | {"kind": "category" if "keys" in each else "number"} for each in stored["features"]]
    return stored | {"features": features + [each | {"kind": "sparse"} for each in stored["matrices"]]}


def _blocks(features: Sequence[Kind], rows: int) -> list[list[Kind]]:
    """The features in blocks of one kind, each of about `_BLOCK_CELLS` cells."""
    size, kinds = max(1, _BLOCK_CELLS // max(1, rows)), defaultdict(list)
    for feature in features:
        kinds[type(feature)].append(feature)
    return [alike[start : start + size] for alike in kinds.values() for start in range(0, len(alike), size)]


def fit_encoder(
    table: pa.Table,
    names: Sequence[str],
    categorical: Collection[str] = (),
    text: Collection[str] | None = (),
    text_model: str | None = None,
) -> tuple[Encoder, ParsedColumns]:
    """An encoder for the named columns, and its numbers and categories as read, for `transform` to reuse.

    `text` names the columns of free text; None stands for those that hold prose.
    """
    style, model = Style(table), SentenceModel.find(text_model) if text_model else None

    def fit(name: str) -> tuple[Feature | str, Array | Categories | None]:
        column, is_code = plain(table[name]), name in categorical
        if not is_code and (is_prose(name, column) if text is None else name in text):
            return TextFeature.fit(name, column, model), None
        return _fit(name, column, style, is_code)

    found = parallel_map(fit, names, table.num_rows * len(names))
    left_out = {name: why for name, (why, _) in zip(names, found, strict=True) if isinstance(why, str)}
    fitted = [(feature, read) for feature, read in found if not isinstance(feature, str)]
    if not fitted:
        reasons = "".join(f" {name!r} is left out: {why}." for name, why in left_out.items())
        raise InputError(f"The table has no column that a model could learn from.{reasons}")
    features = sorted((feature for feature, _ in fitted), key=lambda feature: _LATER_KINDS.get(type(feature), 0))
    if model and not any(isinstance(feature, TextFeature) for feature in features):
        raise InputError("There is a `text_model`, but no column was found to hold prose. Name one in `text`.")
    filled = sum(feature.width if isinstance(feature, EmbeddingFeature) else 1 for feature in features)
    is_sparse = any(isinstance(feature, SparseFeature | TextFeature) for feature in features) or (
        filled < _DENSE_FILL * sum(feature.width for feature in features)
    )
    return Encoder(features, left_out, is_sparse), {feature.name: read for feature, read in fitted if read is not None}


def _fit(name: str, column: Any, style: Style, is_code: bool) -> tuple[Feature | str, Array | Categories | None]:
    """The column's feature, or why it has none; and its cells as read."""
    if getattr(column.type, "value_type", None) == SPARSE_ROW.value_type:
        return SparseFeature.fit(name, column), None
    if is_embedding(column):
        return EmbeddingFeature.fit(name, column), None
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
    return msgspec.structs.replace(feature, spelling=feature.spelling or PADDED) if is_padded else feature


def _nearly_unique(column: Any) -> bool:
    starts = range(0, len(column), max(_UNIQUE_SAMPLE // 20, len(column) // 20))
    runs = (texts(column.slice(start, _UNIQUE_SAMPLE // 20)).chunks for start in starts)
    cells = pa.chunked_array([chunk for run in runs for chunk in run])
    cells = cells.filter(pc.not_equal(cells, ""))
    return len(cells) > 10 and bool(pc.count_distinct(cells).as_py() > 0.8 * len(cells))
