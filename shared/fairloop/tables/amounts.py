"""Numbers as people write them: `1,234.5`, `1.234,5`, `(12)`, `$5`, `7%`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.arrays import Array
from fairloop.errors import InputError
from fairloop.tables.style import Parsed, Style, number_pattern
from fairloop.tables.text import PLAIN_NUMBER, distinct, filled

# A model remembers its column's spelling, for later rows that are too few to show it.
GROUPING_COMMAS, DECIMAL_COMMA, GROUPING_POINTS = "1,234.5", "1234,5", "1.234,5"

PADDED = "007"  # perhaps a code, so its text is shown as it was written
_HEAD = 32
_MAY_GROUP_BY_POINTS = re.compile(r"[+-]?(0|[1-9]\d{0,2}(\.\d{3})?)")
_SURE_DECIMAL_COMMA = re.compile(r"[+-]?(0,\d+|\d{4,},\d+|\d+,(\d\d?|\d{4,}))")
# Amounts that start with a dollar, pound, yen or rupee sign group their thousands by commas; euros go either way.
_LEADING_SIGN = r"[$\x{a3}\x{a5}\x{20b9}]\D*\d"
_REWRITES = (
    (r"[\x{2212}\x{2013}]", "-"),
    (r"\x{2019}", "'"),
    (r" ?[$\x{a3}\x{a5}\x{20ac}\x{20b9}] ?| ?%$", ""),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*\d)-$", r"-\1"),
)


def plain_numbers(cells: Any, style: Style, *, one_column: bool = True) -> Array | None:
    """Text that is all like `-12.5` or empty, in one cast; else None. It may be several columns, end to end."""
    head = [cell for cell in cells[:_HEAD].to_pylist() if cell]
    if not head or not all(map(PLAIN_NUMBER.fullmatch, head)):  # a cast that fails on many cells is slow
        return None
    is_clear = any(not _MAY_GROUP_BY_POINTS.fullmatch(cell) and (one_column or "." in cell) for cell in head)
    if not is_clear and style.decimal != "." and _has_points(cells):
        return None
    if pc.min(lengths := pc.binary_length(cells)).as_py() == 0:
        cells = pc.if_else(pc.equal(lengths, 0), None, cells)
    try:
        return floats(cells)
    except pa.ArrowInvalid:
        return None


def parse_amounts(column: Any, cells: list[str], name: str, style: Style, hint: str | None) -> Parsed:
    """`cells` is a sample of the text column, and `hint` how the column was spelled before."""
    if not _groups_by_points(column, cells, name, style, hint):
        for attempt, spelling in _quick_readings(column, cells):
            with suppress(pa.ArrowInvalid):
                return Parsed(floats(attempt), spelling)
    spellings, codes = distinct(column)
    text = filled(pc.utf8_normalize(spellings, "NFKC"))
    is_percentage = _mask(pc.ends_with(text, "%"))
    for pattern, replacement in _REWRITES:
        text = pc.replace_substring_regex(text, pattern, replacement)
    fits = {mark: _mask(pc.match_substring_regex(text, number_pattern(mark))) for mark in ".,"}
    has = {mark: _mask(pc.match_substring(text, mark)) for mark in ".,"}
    shown = {mark: int((fits[mark] & ~fits[other])[codes].sum()) for mark, other in (".,", ",.")}
    if any(shown.values()):
        decimal = max(shown, key=shown.__getitem__)
    elif (two_ways := has[","] & fits[","]).any():
        known = style.decimal or {GROUPING_COMMAS: ".", DECIMAL_COMMA: ",", GROUPING_POINTS: ","}.get(hint or "")
        if known is None and not pc.any(pc.match_substring_regex(spellings, _LEADING_SIGN)).as_py():
            raise _ambiguous(name, spellings[int(two_ways.argmax())].as_py())
        decimal = known or "."
    else:
        decimal = _point_or_comma(style, hint)
    digits = pc.replace_substring_regex(pc.if_else(fits[decimal], text, None), rf"[^-+\deE{decimal}]", "")
    values = floats(pc.replace_substring(digits, ",", "."))
    if is_percentage.any():  # rounded, or labelers would see 34.6% as 0.34600000000000003
        values = np.where(is_percentage, (values / 100).round(15), values)
    if decimal == ",":
        spelling = GROUPING_POINTS if has["."].any() else DECIMAL_COMMA
    else:
        spelling = GROUPING_COMMAS if has[","].any() else None
    unread = _mask(text.is_valid()) & ~fits[decimal]
    # A cell with the other decimal mark is a number all the same, so the column is not one of words.
    return Parsed(values[codes], spelling, unread[codes], (unread & ~fits["."] & ~fits[","])[codes])


def floats(column: Any) -> Array:
    values = np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values


def _quick_readings(column: Any, cells: list[str]) -> Iterator[tuple[Any, str | None]]:
    """What Arrow may be able to cast once it is tidied."""
    if all(map(PLAIN_NUMBER.fullmatch, cells)):
        yield filled(column), None
    elif any(map(_SURE_DECIMAL_COMMA.fullmatch, cells)) and not _has_points(column):
        yield pc.replace_substring(filled(column), ",", "."), DECIMAL_COMMA


def _has_points(column: Any) -> bool:
    return bool(pc.any(pc.match_substring(column, ".")).as_py())


def _point_or_comma(style: Style, hint: str | None) -> str:
    return style.decimal or ("," if hint == GROUPING_POINTS else ".")


def _groups_by_points(column: Any, cells: list[str], name: str, style: Style, hint: str | None) -> bool:
    if not all(map(_MAY_GROUP_BY_POINTS.fullmatch, cells)) or not _has_points(column):
        return False
    pointed = [cell for cell in cells if "." in cell]
    # No format writes both `512` and `2.500` for decimals: it pads every number, or none.
    padded = [cell for cell in pointed if cell.endswith("0")]
    if padded and set(cells) - {*pointed, "0"} and not (style.decimal or hint):
        raise _ambiguous(name, padded[0])
    return _point_or_comma(style, hint) == ","


def _ambiguous(name: str, cell: str) -> InputError:
    return InputError(
        f"Column {name!r} has {cell!r}, and nothing shows whether that mark groups thousands or starts decimals. "
        "Write the numbers like 1234.5, or list the column under `categorical`."
    )


def _mask(found: Any) -> Array:
    return np.asarray(found.fill_null(False).to_numpy(zero_copy_only=False))
