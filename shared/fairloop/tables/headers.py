"""Headers that are missing, doubled or repeated among the rows, any of which would make a row of what is no record."""

import re
from collections.abc import Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.errors import InputError, listing
from fairloop.tables.text import MISSING_NUMBERS, fold, is_text, rows_with

_JUDGED_ROWS, _JUDGED_COLUMNS, _MIN_ROWS = 60, 30, 8
_NUMBER = re.compile(r"[-+$]?[.,]?\d[\d.,]*(e[-+]?\d+)?%?")
_OTHER_SEPARATORS = {"::": "'::'", "^": "'^'", "~": "'~'", "\x01": "Ctrl-A", "\x1f": "a control code", ":": "':'"}


def repeated_headers(table: pa.Table) -> list[int]:
    """The rows that say the columns' names again, as where two exports were joined."""
    if table.num_columns < 2 or not all(map(is_text, islice(table.itercolumns(), _JUDGED_COLUMNS))):
        return []
    names = table.schema.names
    spellings = [*names, f"\ufeff{names[0]}", f'\ufeff"{names[0]}"', names[0].upper(), names[0].lower()]
    rows = np.array(rows_with(table.column(0), spellings), dtype=np.int64)
    if len(rows):
        second = pc.utf8_trim_whitespace(table.column(1).take(rows))
        spellings += [names[1].upper(), names[1].lower()]
        rows = rows[pc.is_in(second, pa.array(spellings, second.type)).to_numpy(zero_copy_only=False)]
    if not len(rows) or 2 * len(rows) > table.num_rows:
        return []
    header, found = [fold(name) for name in names], []
    columns = (column.to_pylist() for column in table.take(rows).columns)
    for row, cells in zip(rows.tolist(), zip(*columns, strict=True), strict=True):
        said = [fold(str(cell)).strip('"') for cell in cells]
        if said == header:
            found.append(row)
        elif sorted(said) == sorted(header):
            raise InputError(f"Row {row + 1} repeats the header with the columns in another order. Put them in one.")
    return found


def check_header(table: pa.Table) -> None:
    """Refuse a file whose first line is a record, or whose first record is a second header."""
    if table.num_columns == 1:
        _check_separator(table.column_names[0], table.column(0)[:_JUDGED_ROWS].to_pylist())
        return
    names, head = table.schema.names[:_JUDGED_COLUMNS], table.slice(0, _JUDGED_ROWS)
    header_fits, first_fits = list[tuple[str, bool]](), list[tuple[str, bool]]()
    for name, column in zip(names, head.itercolumns(), strict=False):
        first, *rest = ["" if cell is None else str(cell).strip().lower() for cell in column.to_pylist()]
        rest = [cell for cell in rest[1:] if cell not in MISSING_NUMBERS]  # some exports have a third header
        is_numbers = all(map(_NUMBER.fullmatch, rest))
        if len(rest) >= _MIN_ROWS and (is_numbers or 4 * len(set(rest)) <= len(rest)):
            for fits, cell in ((header_fits, name.lower()), (first_fits, first)):
                if cell not in MISSING_NUMBERS:
                    fits.append((cell, bool(_NUMBER.fullmatch(cell)) if is_numbers else cell in rest))
    like_data = [cell for cell, fits in header_fits if fits]
    if len(like_data) > max(1, 0.7 * len(header_fits)) and not _counts_up(like_data):
        raise InputError(
            f"The file has no header: its first line, {listing(names, 4)}, is a record like the rest. "
            "Add a first line that names the columns."
        )
    if len({cell for cell, _ in first_fits}) > 1 and not any(fits for _, fits in first_fits):
        raise InputError(
            f"The file has a second header: under the names come {listing((cell for cell, _ in first_fits), 4)}"
            ", which are no values of theirs. Keep one line of names."
        )


def _counts_up(cells: Sequence[str]) -> bool:
    """As columns that are named by years, or by their places, do."""
    if not all(map(str.isdecimal, cells)):
        return False
    steps = set(np.diff([float(cell) for cell in cells]))
    return len(steps) == 1 and steps != {0} and (len(cells) > 2 or steps == {1})


def _check_separator(name: str, cells: list[object]) -> None:
    lines = [name, *map(str, cells)]
    for mark, said in (*_OTHER_SEPARATORS.items(), (None, "spaces")):
        widths = {len(line.split(mark)) for line in lines}
        if len(lines) > 3 and len(widths) == 1 and widths.pop() > (1 if mark else 2):
            raise InputError(
                f"The file's cells are separated by {said}. Give commas, semicolons, tabs or bars as the separator."
            )
