"""What a column's cells mean: numbers, dates, categories or missing values."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.arrays import Array
from fairloop.errors import InputError
from fairloop.tables.amounts import PADDED, floats, parse_amounts, plain_numbers
from fairloop.tables.dates import looks_like_dates, parse_dates, seconds
from fairloop.tables.style import Parsed, Style
from fairloop.tables.text import PLAIN_NUMBER, as_text, distinct, is_moment, is_text, key, plain, sample

_MAX_WORDS = 0.05  # with a larger share of words among its numbers, a column is one of categories
_FEW_ROWS = 150  # so few cells are quicker to tell apart in Python than with a call to Arrow
_SPELLINGS_PER_KEY = 4
_CACHED_CODES = 2**16
_WORD = re.compile(r"[^\W\deE]")


def numbers(column: Any, name: str, *, required: bool = False, missing: Collection[str] = ()) -> Array | None:
    """The column as floats, NaN where missing; None if it holds text, unless numbers are `required`.

    Dates are seconds since 1970. `missing` are further words and numbers that mean no value.
    """
    parsed = parse(column, name, Style(), required=required, missing=missing)
    return None if parsed is None else parsed.values


def parse(
    column: Any,
    name: str,
    style: Style,
    hint: str | None = None,
    *,
    required: bool = False,
    missing: Collection[str] = (),
) -> Parsed | None:
    """As `numbers`. Where the cells could be read two ways, the table's `style` decides, and then `hint`."""
    parsed = parse_cells(column, name, style, hint, required=required, missing=missing)
    if parsed is None or parsed.unread is None or parsed.words is None or not parsed.unread.any():
        return parsed
    words, read = int(parsed.words.sum()), np.count_nonzero(~np.isnan(parsed.values))
    if not required and words > _MAX_WORDS * (read + parsed.unread.sum()) and not (words == 1 and read >= 5):
        return None
    raise unread_error(column, name, parsed, parsed.words if words else parsed.unread)


def unread_error(column: Any, name: str, parsed: Parsed, rows: Array) -> InputError:
    """About the first of the marked rows."""
    row = int(rows.argmax())
    is_word = parsed.words is not None and parsed.words[row]
    return InputError(
        f"Column {name!r} holds {'dates' if parsed.is_date else 'numbers'}, but row {row + 1} has "
        f"{str(column[row].as_py())[:80]!r}{'' if is_word else ', with another decimal mark than the rest'}. "
        "Correct or empty that cell, list it under `missing`, or list the column under `categorical`."
    )


def parse_cells(
    column: Any,
    name: str,
    style: Style,
    hint: str | None = None,
    *,
    required: bool = False,
    missing: Collection[str] = (),
) -> Parsed | None:
    """As `parse`, but cells that give no number are only marked. None if the first cells are mostly words."""
    column = plain(column)
    if missing and is_text(column):
        spellings = pa.array([*missing, *(f"{word}." for word in missing)], column.type)
        column = pc.if_else(pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(column)), spellings), None, column)
    parsed = _parse(column, name, style, hint, required)
    if parsed and (values := stand_ins(missing, is_date=parsed.is_date, spelling=parsed.spelling)):
        return replace(parsed, values=np.where(np.isin(parsed.values, values), np.nan, parsed.values))
    return parsed


def stand_ins(missing: Collection[str], *, is_date: bool = False, spelling: str | None = None) -> list[float]:
    """The numbers among the words for no value, as -999 is; for a column of dates, the dates, in seconds."""
    if not is_date:
        return [float(word) for word in missing if PLAIN_NUMBER.fullmatch(word)]
    found: list[float] = []
    for word in (word for word in missing if looks_like_dates([word])):
        with suppress(InputError):
            parsed = _parse(pa.chunked_array([[word]]), "", Style.known(".", spelling), spelling, True)
            found += parsed.values.tolist() if parsed and parsed.is_date else []
    return found


def _parse(column: Any, name: str, style: Style, hint: str | None, required: bool) -> Parsed | None:
    if is_moment(column):
        return Parsed(seconds(column), is_date=True)
    if pa.types.is_duration(column.type):
        return Parsed(seconds(column.cast(pa.int64()).cast(pa.timestamp(column.type.unit))))
    if pa.types.is_boolean(column.type) and not required:
        return None
    if pa.types.is_nested(column.type) or pa.types.is_temporal(column.type):
        column = as_text(column)
    if not is_text(column):
        return Parsed(floats(column))
    if hint in (None, PADDED) and (values := plain_numbers(column, style)) is not None:
        return Parsed(values)
    cells = sample(column)
    if looks_like_dates(cells):
        return parse_dates(column, cells, name, style, hint)
    if not required and len(cells) > 20 and 2 * sum(1 for cell in cells if _WORD.search(cell)) > len(cells):
        return None
    return parse_amounts(column, cells, name, style, hint)


@dataclass(frozen=True)
class Categories:
    """A column's distinct values, in order of key, with each row's index into them."""

    codes: Array
    keys: list[str]
    values: list[Any]  # each key's commonest spelling

    def recode(self, index: dict[str, int]) -> Array:
        """Each row's entry in `index`, or -1."""
        return _looked_up([index.get(name, -1) for name in self.keys], self.codes)


class Codebook(dict[Any, int]):
    """The code of a cell, by its key in `index`, or -1. It learns spellings, since a key is slow to work out."""

    def __init__(self, index: Mapping[str, int]) -> None:
        self._index = index

    def __missing__(self, cell: Any) -> int:
        code = self._index.get(key(cell), -1)
        if isinstance(cell, str) and code >= 0 and len(self) < _SPELLINGS_PER_KEY * len(self._index):
            self[cell] = code
        return code

    def codes(self, column: Any) -> Array:
        spellings, rows = _spellings(column)
        return _looked_up(list(map(self.__getitem__, spellings)), rows)


def _looked_up(values: list[int], codes: Array) -> Array:
    """`values[codes]`, in parts: NumPy first widens the codes, which should stay in the processor's cache."""
    table, found = np.array(values, dtype=np.int32), np.empty(len(codes), dtype=np.int32)
    for start in range(0, len(codes), _CACHED_CODES):
        table.take(codes[start : start + _CACHED_CODES], out=found[start : start + _CACHED_CODES], mode="wrap")
    return found


def _spellings(column: Any) -> tuple[list[Any], Array]:
    """The distinct cells in the order of their first rows, and each row's index into them."""
    if len(column) <= _FEW_ROWS and is_text(column):
        places: dict[str | None, int] = {}
        rows = np.array([places.setdefault(cell, len(places)) for cell in column.to_pylist()], dtype=np.int32)
        return list(places), rows
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    cells, rows = distinct(as_text(column) if pa.types.is_nested(kind) else column)
    if pa.types.is_temporal(kind) or pa.types.is_decimal(kind):
        cells = as_text(cells)
    elif pa.types.is_float32(kind):
        cells = cells.cast(pa.string()).cast(pa.float64())  # 0.1, not 0.10000000149
    return cells.to_pylist(), rows


def categories(column: Any) -> Categories:
    spellings, rows = _spellings(column)
    keys = [key(value) for value in spellings]
    index = {name: place for place, name in enumerate(sorted(set(keys)))}
    order = range(len(keys)) if len(index) == len(keys) else np.argsort(-np.bincount(rows), kind="stable")[::-1]
    commonest = {keys[place]: spellings[place] for place in order}
    codes = _looked_up([index[name] for name in keys], rows)
    return Categories(codes, list(index), [_tidy(commonest[name]) for name in index])


def _tidy(value: Any) -> Any:
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value
