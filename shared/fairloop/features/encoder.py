"""Raw columns to a design matrix: numbers standardised, categories one-hot, and a last column of ones."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, TypeVar

import msgspec
import pyarrow as pa

from fairloop.arrays import Array, Json, Matrix
from fairloop.errors import InputError, listing
from fairloop.features.columns import Encoding, NumberFeature, SparseFeature
from fairloop.features.drafts import DenseDraft, SparseDraft
from fairloop.features.embeddings import EmbeddingFeature
from fairloop.features.numbers import NumberBlock, read_numbers, typed_columns
from fairloop.features.pieces import PieceStore
from fairloop.features.roles import Feature, Reading, read_columns, refuse
from fairloop.features.text import TextFeature
from fairloop.formats import FORMAT, migrated
from fairloop.tables.amounts import PADDED
from fairloop.tables.cells import Categories
from fairloop.tables.names import select_by_name
from fairloop.tables.settings import ColumnSettings
from fairloop.tables.style import Style
from fairloop.tables.text import holds_text, plain
from fairloop.tables.threads import parallel_map

_FORMAT_1_MISSING = ("", "na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "none")
_DIMENSION, _MIN_DIMENSIONS = re.compile(r"(.{2,}[ _.])\d+"), 32
_DENSE_FILL = 0.25  # from this share of filled entries, dense products are the faster
_BLOCK_CELLS = 2**17  # short columns are read together, in about so many cells

_LATER_KINDS: dict[type, int] = {SparseFeature: 1, TextFeature: 2, EmbeddingFeature: 2}  # their order in the matrix
Item = TypeVar("Item")
_Step = Callable[[Encoding], None]
ParsedColumns = dict[str, Array | Categories]


class Encoder(msgspec.Struct, frozen=True, dict=True):
    """A table's column encoders, in the order of the design matrix."""

    features: list[Feature]
    left_out: dict[str, str]  # column: why
    is_sparse: bool
    remarks: list[str] = []  # further notes on how the columns are read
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
        padded = [
            f"Column {name!r} has leading zeros, and is read as numbers. If it is codes, list it under `categorical`."
            for name, feature in self.numbers.items()
            if feature.spelling == PADDED
        ]
        left_out = [f"Column {name!r} is left out: {why}." for name, why in self.left_out.items()]
        return left_out + padded + self.remarks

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

    @cached_property
    def _entries(self) -> int:
        return sum(feature.entries for feature in self.features) + 1

    def _cells(self, table: pa.Table) -> pa.Table:
        given = select_by_name(table, self.columns)
        if given.num_columns < len(self.columns):
            absent = [name for name in self.columns if given.schema.get_field_index(name) < 0]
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
        given, count = self._cells(table), table.num_rows
        draft = SparseDraft(count, self.width, self._entries) if self.is_sparse else DenseDraft(count, self.width)
        job = Encoding(given, parsed or {}, self._places, Style(table), draft, pieces)
        steps = self._steps(max(_block_size(count), draft.columns_at_once))
        parallel_map(lambda step: step(job), steps, count * len(self.features))
        return draft.finished()

    @cached_property
    def _steps_by_size(self) -> dict[int, list[_Step]]:
        return {}

    def _steps(self, size: int) -> list[_Step]:
        """Each encodes up to `size` columns of one kind."""
        if size not in self._steps_by_size:
            kinds, order = defaultdict[type, list[Any]](list), {name: place for place, name in enumerate(self.columns)}
            for feature in self.features:
                kinds[type(feature)].append(feature)
            self._steps_by_size[size] = [
                NumberBlock(part, self._places, order).encode
                if kind is NumberFeature
                else partial(part[0].encode, part)
                for kind, alike in kinds.items()
                for part in _parts(alike, size)
            ]
        return self._steps_by_size[size]

    def typed(self, table: pa.Table, style: Style | None = None) -> pa.Table:
        """With number features' text as numbers and dates. With no `style`, it is of the table that was fitted."""
        if not (written := self.written_numbers(table)):
            return table
        columns = dict(zip(table.schema.names, map(plain, table.columns), strict=True))
        for names in _parts(written, _block_size(table.num_rows)):
            features = [self.numbers[name] for name in names]
            lines = read_numbers(features, [columns[name] for name in names], style)
            columns.update(zip(names, typed_columns(features, lines), strict=True))
        return pa.table(list(columns.values()), names=list(columns))

    def written_numbers(self, table: pa.Table) -> list[str]:
        """The table's columns of text that `typed` turns into numbers."""
        named = zip(table.schema.names, table.schema.types, strict=True)
        written = (name for name, kind in named if holds_text(kind))
        return [name for name in written if name in self.numbers and not self.numbers[name].keeps_its_text]

    def to_json(self) -> Json:
        return dict(msgspec.to_builtins(self))

    @classmethod
    def from_json(cls, stored: Json) -> "Encoder":
        return msgspec.convert(migrated({"format": 1} | stored, _from_format_1), cls)


def _from_format_1(stored: Json) -> Json:
    """Format 1 had no `format` or `kind` here, and listed sparse columns apart."""
    category = {"kind": "category", "missing": _FORMAT_1_MISSING}
    features = [each | (category if "keys" in each else {"kind": "number"}) for each in stored["features"]]
    return stored | {"features": features + [each | {"kind": "sparse"} for each in stored["matrices"]]}


def _block_size(rows: int) -> int:
    """How many columns hold about `_BLOCK_CELLS` cells; a power of two, so that few sizes occur."""
    return 1 << (_BLOCK_CELLS // max(1, rows)).bit_length()


def _parts(items: list[Item], size: int) -> list[list[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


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
    settings = ColumnSettings(categorical=categorical, text=text, text_model=text_model)
    return encoder_of(read_columns(table, names, settings), settings)


def encoder_of(
    readings: Sequence[Reading], settings: ColumnSettings, notes: Sequence[str] = ()
) -> tuple[Encoder, ParsedColumns]:
    """As `fit_encoder`, for columns that have been read. `notes` are about other columns."""
    refuse([each.question for each in readings if each.question])
    left_out = {each.name: each.reason for each in readings if each.feature is None}
    fitted = [(each.feature, each.values) for each in readings if each.feature]
    if not fitted:
        reasons = "".join(f" {name!r} is left out: {why}." for name, why in left_out.items())
        raise InputError(f"The table has no column that a model could learn from.{reasons}")
    features = sorted((feature for feature, _ in fitted), key=lambda feature: _LATER_KINDS.get(type(feature), 0))
    if settings.text_model and not any(isinstance(feature, TextFeature) for feature in features):
        raise InputError("There is a `text_model`, but no column was found to hold prose. Name one in `text`.")
    filled = sum(feature.width if isinstance(feature, EmbeddingFeature) else 1 for feature in features)
    is_sparse = any(isinstance(feature, SparseFeature | TextFeature) for feature in features) or (
        filled < _DENSE_FILL * sum(feature.width for feature in features)
    )
    encoder = Encoder(features, left_out, is_sparse, [*notes, *(each.note for each in readings if each.note)])
    return encoder, {feature.name: read for feature, read in fitted if read is not None}
