"""What a column encoder is, and those for numbers, categories and sparse matrices."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from fairloop.arrays import Array, Matrix
from fairloop.errors import InputError
from fairloop.features.drafts import DenseDraft, SparseDraft
from fairloop.features.pieces import PieceStore
from fairloop.tables.amounts import DECIMAL_COMMA, GROUPING_POINTS, PADDED
from fairloop.tables.bands import banded
from fairloop.tables.cells import Categories, Codebook, parse
from fairloop.tables.columns import SPARSE_ROW
from fairloop.tables.style import Parsed, Style
from fairloop.tables.text import MISSING

MAX_CATEGORIES = 1000  # per column; rarer values read as never seen
_FRACTION = re.compile(r"-?\d+[.,]\d+")
_MAX_NUMBER = 1e30  # past this, squares overflow
MAX_DEVIATIONS = 1e6  # a wilder value would overflow the model's 32-bit sums


@dataclass(frozen=True)
class Encoding:
    """One table on its way into a design matrix. The mappings are by column name."""

    cells: pa.Table  # the features' columns, in their order
    parsed: dict[str, Array | Categories]  # the columns that fitting has already read
    places: dict[str, tuple[int, int]]
    style: Style
    draft: DenseDraft | SparseDraft
    pieces: PieceStore | None  # where sentence embeddings are kept


class ColumnEncoder(Protocol):
    """A fitted encoder of one column of a table, which fills `width` adjacent columns of the design matrix.

    Numbers are apart: they are encoded many at a time, in `features.numbers`.
    """

    @property
    def name(self) -> str: ...

    @property
    def width(self) -> int: ...

    @property
    def entries(self) -> int:
        """The entries that it fills in each row of a sparse matrix; 0 if it puts a whole block."""

    @classmethod
    def encode(cls, features: Sequence[Self], job: Encoding) -> None:
        """Put some columns of this kind in the draft."""


class NumberFeature(msgspec.Struct, frozen=True, tag_field="kind", tag="number"):
    """Numbers or dates, standardised. If some were missing when it was fitted, a second column flags those."""

    name: str
    mean: float
    scale: float
    has_missing: bool
    whole: bool
    is_date: bool = False
    spelling: str | None = None
    words: tuple[str, ...] = ()  # those that stood among the numbers, and count as missing
    missing: tuple[str, ...] = ()  # the setting

    @classmethod
    def fit(
        cls, name: str, parsed: Parsed, words: Sequence[str] = (), missing: tuple[str, ...] = ()
    ) -> "NumberFeature":
        has_missing = bool(np.isnan(low := parsed.values.min()))
        known = parsed.values[~np.isnan(parsed.values)] if has_missing else parsed.values
        low, high, mean = known.min() if has_missing else low, known.max(), known.mean()
        if max(-low, high) > _MAX_NUMBER:
            raise InputError(
                f"Column {name!r} has a number beyond {_MAX_NUMBER:g}. Correct it, or `ignore` the column."
            )
        whole = all((part == np.rint(part)).all() for part in (known[:100], known))
        scale = (float(known.std(mean=mean)) if low < high else 0.0) or 1.0  # rounding gives a constant a tiny spread
        return cls(name, float(mean), scale, has_missing, whole, parsed.is_date, parsed.spelling, tuple(words), missing)

    @property
    def keeps_its_text(self) -> bool:
        """Whether people must see its cells as they were written."""
        return self.spelling == PADDED or bool(self.words)

    @property
    def width(self) -> int:
        return 1 + self.has_missing

    entries = width

    @property
    def is_plain(self) -> bool:
        """Whether a cast reads its cells."""
        return not (self.is_date or self.spelling or self.words or self.missing)

    def read(self, column: Any, style: Style | None = None) -> Any:
        """With no `style`, the cells are from the table that was fitted."""
        decimal = "," if self.spelling in (DECIMAL_COMMA, GROUPING_POINTS) else "."
        style = style or Style.known(decimal, self.spelling if self.is_date else None)
        parsed = parse(column, self.name, style, self.spelling, required=True, missing=self.words + self.missing)
        assert parsed is not None
        if parsed.is_date != self.is_date and not np.isnan(parsed.values).all():
            row = int(np.isnan(parsed.values).argmin())
            wanted = "dates, such as 2024-01-31" if self.is_date else "numbers"
            raise InputError(f"Column {self.name!r} must hold {wanted}, but row {row + 1} has {str(column[row])!r}.")
        return parsed.values

    def typed(self, values: Array) -> Any:
        """Values as Arrow's numbers, dates or times."""
        cells = pa.array(values, from_pandas=True)
        if not (self.is_date or self.whole):
            return cells
        known = np.where(np.isnan(values), 0, values)
        if self.is_date:
            moments = cells.cast(pa.int64()).cast(pa.timestamp("s"))
            return moments if (known % 86_400).any() else moments.cast(pa.date32())
        return cells if (known % 1).any() or (np.abs(known) >= 2**53).any() else cells.cast(pa.int64())


class CategoryFeature(msgspec.Struct, frozen=True, dict=True, tag_field="kind", tag="category"):
    """Categories, one-hot. A value that was never seen sets no column."""

    name: str
    keys: list[str]
    values: list[str | int | float | bool | None] = []  # each key as the table spelled it; format 1 did not keep them
    missing: tuple[str, ...] = ()  # the words that count as the key ""
    cuts: tuple[float, ...] = ()  # with these, the cells are numbers and the keys are their bands

    entries = 1

    @classmethod
    def fit(
        cls, name: str, found: Categories, missing: Collection[str] = MISSING, cuts: Sequence[float] = ()
    ) -> "CategoryFeature":
        commonest = np.argsort(-np.bincount(found.codes), kind="stable")[:MAX_CATEGORIES]
        values = {
            "" if found.keys[code] in missing else found.keys[code]: found.values[code] for code in commonest[::-1]
        }
        spelled = [
            value if isinstance(value, int | float | None) else str(value) for _, value in sorted(values.items())
        ]
        words = tuple(sorted(missing)) if "" in values or cuts else ()
        return cls(name, sorted(values), [None if value != value else value for value in spelled], words, tuple(cuts))

    @property
    def width(self) -> int:
        return len(self.keys)

    @cached_property
    def codes(self) -> dict[str, int]:
        """`NA` in a file and the NaN that pandas makes of it are one category, as are `1.5` and `1,5`."""
        codes = {name: code for code, name in enumerate(self.keys)}
        marks = str.maketrans(",.", ".,")
        twins = {name.translate(marks): code for name, code in codes.items() if _FRACTION.fullmatch(name)}
        return dict.fromkeys(self.missing, codes.get("", -1)) | twins | codes

    @cached_property
    def _codebook(self) -> Codebook:
        return Codebook(self.codes)

    @classmethod
    def encode(cls, features: Sequence[Self], job: Encoding) -> None:
        for feature in features:
            found = job.parsed.pop(feature.name, None)
            if isinstance(found, Categories):
                codes = found.recode(feature.codes)
            else:
                cells = job.cells[feature.name]
                cells = banded(cells, feature.name, feature.cuts, feature.missing, job.style) if feature.cuts else cells
                codes = feature._codebook.codes(cells)
            job.draft.put_codes(*job.places[feature.name], codes)


class SparseFeature(msgspec.Struct, frozen=True, tag_field="kind", tag="sparse"):
    """A sparse matrix in one column. Each of its columns is divided by its largest size, so zeros stay zeros."""

    name: str
    scales: list[float]

    entries = 0

    @classmethod
    def fit(cls, name: str, column: Any) -> "SparseFeature":
        largest = abs(_sparse_rows(column, name)).max(axis=0).toarray().ravel()
        return cls(name, np.where(largest > 0, largest, 1).tolist())

    @property
    def width(self) -> int:
        return len(self.scales)

    @classmethod
    def encode(cls, features: Sequence[Self], job: Encoding) -> None:
        for feature in features:
            rows = _sparse_rows(job.cells[feature.name], feature.name)
            rows.resize(rows.shape[0], feature.width)
            rows.data /= np.array(feature.scales, dtype=np.float32)[rows.indices]
            job.draft.put_block(job.places[feature.name][0], rows.__getitem__)


def _sparse_rows(column: Any, name: str) -> Matrix:
    try:
        column = column.cast(SPARSE_ROW)
        entries = pc.list_flatten(column)
        indices, values = (
            np.asarray(pc.struct_field(entries, part).fill_null(0)).copy() for part in ("index", "value")
        )
        if not 0 <= indices.min(initial=0) <= indices.max(initial=0) < 2**24:
            raise ValueError
    except (pa.ArrowException, ValueError):
        raise InputError(f"Column {name!r} must be a sparse matrix of at most {2**24:,} columns.") from None
    starts = np.r_[0, np.cumsum(np.array(pc.list_value_length(column).fill_null(0)))]
    starts = starts.astype(np.int32) if starts[-1] < 2**31 else starts
    values = np.nan_to_num(values, posinf=0, neginf=0)
    rows = sparse.csr_array((values, indices, starts), shape=(len(column), indices.max(initial=0) + 1))
    rows.sum_duplicates()
    return rows
