"""Whether a sensitive column's values are groups as they stand."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from fairloop.arrays import Array
from fairloop.errors import InputError, listing
from fairloop.features.columns import CategoryFeature, NumberFeature
from fairloop.features.roles import Reading, read_columns, unclear
from fairloop.phrases import counted
from fairloop.tables.cells import Categories, categories
from fairloop.tables.names import find_column
from fairloop.tables.settings import ColumnSettings
from fairloop.tables.text import fold

MAX_NUMBERS = 10  # more are amounts, such as ages, and no codes of groups
_DOUBTFUL_SHARE = 0.1
_COMPLETE = re.compile(r"[fmwx]|(fe)?male|(wo)?m[ae]n|y(es)?|no?|true|false|[\d.]+")  # beside these, "None" is no group
_REGION = re.compile(r"(?!NO)[A-Z]{2}|EMEA|APAC|LATAM")


def read_sensitive(table: pa.Table, settings: ColumnSettings) -> list[Reading]:
    """Each sensitive column's groups as categories, or the question that must be settled first."""
    settings.check()
    return [_read(table, find_column(table.column_names, name), settings) for name in settings.sensitive]


def _read(table: pa.Table, name: str, settings: ColumnSettings) -> Reading:
    try:
        found = categories(*settings.group_columns(table, [name]))
    except InputError as error:
        return unclear(name, "bands", str(error))
    is_missing = np.array([each in settings.missing_values for each in found.keys])
    groups = [value for value, missing in zip(found.values, is_missing, strict=True) if not missing]
    if len(groups) > MAX_NUMBERS and not settings.cuts(name) and fold(name) not in map(fold, settings.categorical):
        (alone,) = read_columns(table, [name], replace(settings, text=(), text_model=None, keep=[name]))
        if alone.question or isinstance(alone.feature, NumberFeature):
            return unclear(name, "bands", ask_for_bands(name, len(groups)))
    note = None
    if words := [
        code for code in np.flatnonzero(is_missing).tolist() if found.keys[code] not in ("", *settings.further_missing)
    ]:
        sizes = np.bincount(found.codes)
        for code in (code for code in words if _may_be_group(found, code, sizes, groups)):
            detail = (
                f"Column {name!r} has {found.values[code]!r} in {counted(int(sizes[code]), 'row')}, which may be "
                "a group or may mean no value. List it under `not_missing` if it is a group, or else under `missing`."
            )
            return unclear(name, "not_missing", detail)
        note = (
            f"In {name!r}, {listing(found.values[code] for code in words)} ({counted(int(sizes[words].sum()), 'row')}) "
            "counts as unknown. If it is a group, list it under `not_missing`."
        )
    feature = CategoryFeature.fit(name, found, settings.missing_values, settings.cuts(name))
    reason = f"it gives {counted(len(groups), 'band' if settings.cuts(name) else 'group')}"
    return Reading(name, "sensitive", reason, feature, found, note)


def ask_for_bands(name: str, values: int) -> str:
    return (
        f"Column {name!r} has {values:,} different numbers, and a gap can hide among so many small groups. Give its "
        f'cut points in `bands`, as in {{"{name}": [40]}}, or list it under `categorical` if each number is a group.'
    )


def _may_be_group(found: Categories, code: int, sizes: Array, groups: list[Any]) -> bool:
    """As "None" may be among religions or disabilities, and "NA" among regions."""
    if found.keys[code] == "none":
        is_complete = len(groups) > 1 and all(_COMPLETE.fullmatch(str(group).lower()) for group in groups)
        return bool(sizes[code] >= _DOUBTFUL_SHARE * sizes.sum()) and not is_complete
    return found.values[code] == "NA" and 2 * sum(bool(_REGION.fullmatch(str(each))) for each in groups) > len(groups)
