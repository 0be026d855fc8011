"""Cells as text, and the one spelling by which names and values are compared."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

UNNAMED = "unnamed"  # and its place, for a column with no header
# What pandas and spreadsheets write, or read, for "no value", in features, groups and labels alike.
MISSING = frozenset(("", "na", "n/a", "#n/a", "#n/a n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "none",
                     "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan", "?"))  # fmt: skip
MISSING_LABELS = MISSING - {"none"}  # "none" often names a class, as in none, mild and severe
MISSING_NUMBERS = MISSING | {"-", "\u2013", "\u2014", ".", "inf", "-inf", "infinity", "-infinity"}
PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)

_INVISIBLE = dict.fromkeys(map(ord, "\0\u00ad\u200b\u200e\u200f\ufeff"))
_WHOLE_WITH_COMMA = re.compile(r"(-?\d+),00?")
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_SAMPLE = 200
_NULL_AS_VALUE = pc.DictionaryEncodeOptions(null_encoding="encode")
_TEXT_TYPES = pa.string().id, pa.large_string().id


def fold(name: str) -> str:
    if not name.isascii() or "\0" in name:
        name = unicodedata.normalize("NFKC", name).translate(_INVISIBLE)
    return " ".join(name.split()).casefold()


def words_of(header: str) -> str:
    """`GenderID` and `gender_id` as "gender id"."""
    return fold(_WORD_BREAK.sub(" ", header))


def key(value: Any) -> str:
    """One spelling for a value, so that `Yes ` and `yes.` are `yes`, and `1.0` is `1`. Empty when missing."""
    if value is None or (not isinstance(value, str) and str(value) in ("nan", "NaN", "NaT", "<NA>")):
        return ""
    text = fold(str(value))
    text = text.rstrip(". ") or text
    if text[:1].isalpha():
        return text
    if whole := _WHOLE_WITH_COMMA.fullmatch(text):
        text = whole[1]
    if len(text) < 16 and PLAIN_NUMBER.fullmatch(text):
        return repr(float(text) + 0.0).removesuffix(".0")
    return text


def plain(column: Any) -> Any:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def is_text(column: Any) -> bool:
    return column.type.id in _TEXT_TYPES


def holds_text(kind: pa.DataType) -> bool:
    """Whether a column of this type is text once it is `plain`."""
    return (kind.value_type if isinstance(kind, pa.DictionaryType) else kind).id in _TEXT_TYPES


def is_moment(column: Any) -> bool:
    return bool(pa.types.is_date(column.type) or pa.types.is_timestamp(column.type))


def as_text(column: Any) -> Any:
    """The cells as a text file would have them."""
    column = plain(column)
    if pa.types.is_nested(column.type):
        cells = [None if cell is None else orjson.dumps(cell, default=str) for cell in column.to_pylist()]
        return pa.array(cells, pa.large_string())
    text = column.cast(pa.large_string())
    if pa.types.is_floating(column.type):  # Arrow writes 1e+10 for an id that pandas made a float
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**53))
        digits = pc.if_else(whole, column, None).cast(pa.int64()).cast(pa.large_string())
        return pc.if_else(pc.is_nan(column), None, pc.coalesce(digits, text))
    if pa.types.is_timestamp(column.type) or pa.types.is_time(column.type):
        return pc.replace_substring_regex(text, r"( 00:00:00(\.0+)?|\.0+)$", "")
    return text


def texts(column: Any) -> Any:
    """The cells as trimmed text, as ids are compared."""
    if pa.types.is_integer(column.type):
        cells = column.cast(pa.large_string())
    else:
        cells = pc.utf8_trim_whitespace(column if is_text(column) else as_text(column))
    return cells.fill_null("") if cells.null_count else cells


def filled(column: Any) -> Any:
    """Trimmed text, null where a number or a date is missing."""
    cells = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING_NUMBERS, column.type)), None, cells)


def sample(column: Any) -> list[str]:
    """The first filled cells of a text column."""
    cells = [cell.strip() for cell in column.slice(0, _SAMPLE).to_pylist() if cell]
    cells = [cell for cell in cells if cell.lower() not in MISSING_NUMBERS]
    if len(cells) < _SAMPLE // 8 and len(column) > _SAMPLE:
        return list(filled(column).drop_null().slice(0, _SAMPLE).to_pylist())
    return cells


def distinct(column: Any) -> tuple[Any, Any]:
    """The distinct cells, null among them, and each row's index into them."""
    cells = column.chunk(0) if getattr(column, "num_chunks", 0) == 1 else column
    encoded = pc.call_function("dictionary_encode", [plain(cells)], _NULL_AS_VALUE)
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    return encoded.dictionary, encoded.indices.to_numpy()


def rows_with(column: Any, words: Iterable[str]) -> list[int]:
    """The rows of a text column that hold one of the words. Its highest byte rules most out of a column of numbers."""
    contents = (chunk.buffers()[2] or b"" for chunk in column.chunks)
    highest = max((np.frombuffer(content, np.uint8).max(initial=0) for content in contents), default=0)
    if not (possible := [word for word in words if max(word.encode(), default=0) <= highest]):
        return []
    return list(np.flatnonzero(pc.is_in(column, pa.array(possible, column.type))).tolist())


def id_text(row_id: Any) -> str:
    return str(int(row_id) if isinstance(row_id, float) and row_id.is_integer() else row_id).strip()
