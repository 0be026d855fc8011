"""Dates as people write them, as seconds since 1970 in UTC. A time with no zone counts as UTC."""

import re
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.arrays import Array
from fairloop.errors import InputError
from fairloop.tables.amounts import floats
from fairloop.tables.style import DAY_AND_MONTH, Parsed, Style
from fairloop.tables.text import distinct, filled

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(st|nd|rd|th)?"
_DATE = (
    r"(?i)^([a-z]{3,9}, )?(\d{4}[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    rf"|{_DAY}\.?[ -]{_MONTH},?[ -](\d\d){{1,2}}|{_MONTH} {_DAY},? \d{{4}})(,?[ T]\d\d?:\d\d.{{0,24}})?$"
)
_IS_DATE = re.compile(_DATE, re.ASCII)


def looks_like_dates(cells: list[str]) -> bool:
    return 2 * sum(1 for cell in cells[:20] if _IS_DATE.match(cell)) > len(cells[:20])


def seconds(column: Any) -> Array:
    """Of Arrow's dates or timestamps."""
    column = column.cast(pa.timestamp("ms")) if pa.types.is_date(column.type) else column
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[column.type.unit]
    return np.asarray(np.floor(floats(column.cast(pa.int64())) / per_second))


def parse_dates(column: Any, cells: list[str], name: str, style: Style, hint: str | None) -> Parsed:
    """`hint` is what came first when the column was read before: "day" or "month"."""
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            pa.array(cells, pa.string()).cast(kind)
            return Parsed(seconds(filled(column).cast(kind)), None, is_date=True)
    import pandas as pd

    spellings, codes = distinct(column)
    text = filled(spellings)
    dates, order = _year_first(pc.if_else(pc.match_substring_regex(text, _DATE), text, None), name, style, hint)
    written = dates.to_pandas()
    values = np.full(len(written), np.nan)
    with warnings.catch_warnings(action="ignore"):
        for form in ("ISO8601", None, "mixed"):  # quickest first; None is the form of the first cell
            rest = np.isnan(values) & written.notna().to_numpy()
            if rest.any():
                values[rest] = seconds(pa.array(pd.to_datetime(written[rest], format=form, utc=True, errors="coerce")))
    unread = (np.isnan(values) & text.is_valid().to_numpy(zero_copy_only=False))[codes]
    return Parsed(values[codes], order, unread, unread, is_date=True)


def _year_first(dates: Any, name: str, style: Style, hint: str | None) -> tuple[Any, str | None]:
    """Dates such as 31/01/2024 put in ISO's order, and whether the day or the month came first."""
    parts = pc.extract_regex(dates, DAY_AND_MONTH)
    found, written = parts.drop_null(), dates.filter(parts.is_valid())
    if not len(found):
        return dates, None
    first, second = (found.field(part).cast(pa.int8()).to_numpy() for part in ("first", "second"))
    by_day, by_month = (first > 12) & (second <= 12), (second > 12) & (first <= 12)
    if by_day.any() and by_month.any():
        raise InputError(
            f"Column {name!r} has {written[int(by_day.argmax())].as_py()!r} with the day first, and "
            f"{written[int(by_month.argmax())].as_py()!r} with the month first. Write dates like 2024-01-31."
        )
    dotted = found.field("mark")[0].as_py() == "."
    order = "day" if by_day.any() else "month" if by_month.any() else "day" if dotted else style.date_order or hint
    if order is None and (first != second).any():
        raise InputError(
            f"Column {name!r} has {written[int((first != second).argmax())].as_py()!r}, and nothing shows whether the "
            "day or the month comes first. Write dates like 2024-01-31, or list the column under `categorical`."
        )
    rewritten = pc.replace_substring_regex(dates, DAY_AND_MONTH, r"\4-\3-\1\5" if order == "day" else r"\4-\1-\3\5")
    for years, century in ((r"[0-2]\d", "20"), (r"\d\d", "19")):  # as Excel reads a year of two digits
        rewritten = pc.replace_substring_regex(rewritten, rf"^({years}-\d)", century + r"\1")
    return pc.if_else(parts.is_valid(), rewritten, dates), order
