"""Rows are matched by position, so a pandas index that says otherwise is refused."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from fairloop.errors import InputError


def _index(values: Any) -> Any:
    """Of a Series or a DataFrame; else None."""
    return values.index if hasattr(values, "reset_index") and hasattr(values, "iloc") else None


def _numbers_rows(index: Any, start: int = 0) -> bool:
    return index.dtype.kind in "iuf" and np.array_equal(index, np.arange(start, start + len(index)))


def check_same_rows(given: Mapping[str, Any]) -> None:
    """Refuse Series and frames of one length whose indexes pair their rows otherwise than their positions do.

    Row numbers beside other labels pair nothing, as with new predictions beside a split of the labels.
    """
    indexes = {name: index for name, values in given.items() if (index := _index(values)) is not None}
    first = next(iter(indexes.values()), None)
    others = {name: index for name, index in list(indexes.items())[1:] if not index.equals(first)}
    for (name, index), (other_name, other) in combinations([*list(indexes.items())[:1], *others.items()], 2):
        if len(index) != len(other) or index.equals(other):
            continue
        is_reordered = set(index) == set(other)
        if is_reordered or not (_numbers_rows(index) or _numbers_rows(other)):
            raise InputError(
                f"{name} and {other_name} have {'the same index in another order' if is_reordered else 'other indexes'}"
                ", so their rows would be paired wrongly. Align them with `.loc[index]`, or give arrays, from "
                "`.to_numpy()`, to pair them by position."
            )


def check_row_numbers(table: Any, id_column: str | None, *, is_added: bool = False) -> None:
    """Without an `id_column`, ids are row numbers, and answers that are looked up by index would go astray."""
    columns = table.values() if isinstance(table, Mapping) else [table]
    index = next((index for index in map(_index, columns) if index is not None), None)
    if id_column or index is None or not len(index) or index.dtype.kind not in "iuf":
        return
    if not _numbers_rows(index, index[0] if is_added else 0):
        named = "" if index.name else 'name the index with `.rename_axis("id")`, and '
        by_index = "" if is_added else f'To use the index as ids, {named}give id_column="{index.name or "id"}". '
        detail = (
            "The frame's index is not its row numbers, so an id such as '7' could mean either of two rows. "
            f"{by_index}To use row numbers, call `.reset_index(drop=True)` on the frame and on your answers alike."
        )
        raise InputError(detail, [{"field": "id_column", "detail": detail}])
