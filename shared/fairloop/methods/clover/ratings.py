"""The three tables, checked and joined into each user's history."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.arrays import Array
from fairloop.errors import InputError, listing, unknown
from fairloop.fairness.groups import Groups, find_groups
from fairloop.methods.clover.settings import Settings
from fairloop.tables.cells import numbers
from fairloop.tables.names import find_column
from fairloop.tables.read import read_table
from fairloop.tables.text import fold, is_text, plain, texts

MAX_LEVELS = 21
MAX_GROUPS = 20


@dataclass(frozen=True)
class Ratings:
    """User u's ratings are `starts[u]:starts[u + 1]` of `rated` and `levels`, oldest first."""

    users: pa.Table
    items: pa.Table
    item_ids: list[str]
    groups: Groups
    scale: Array  # the rating that each level stands for
    starts: Array
    rated: Array
    levels: Array
    repeats: int  # ratings that the same user's later rating of the item replaced

    @property
    def counts(self) -> Array:
        return np.diff(self.starts)


def read_ratings(ratings: Any, users: Any, items: Any, settings: Settings) -> Ratings:
    log, users, items = (read_table(source) for source in (ratings, users, items))
    known = users.column_names + items.column_names
    for name in (*settings.categorical, *settings.multi_valued, *settings.ignore):
        if fold(name) not in map(fold, known):
            raise InputError(unknown("column of users or items", name, known))
    groups = find_groups([column_of(users, settings.sensitive, "sensitive", "users")])
    if not 2 <= len(groups.names) <= MAX_GROUPS:
        raise InputError(
            f"Column {settings.sensitive!r} must give from 2 to {MAX_GROUPS} groups, and gives {len(groups.names):,}. "
            "Choose another column, or put numbers such as age into bands."
        )
    user_ids = _unique_ids(users, settings.user_column, "user")
    item_ids = _unique_ids(items, settings.item_column, "item")
    user = positions(column_of(log, settings.user_column, "user_column", "ratings"), user_ids, "user")
    item = positions(column_of(log, settings.item_column, "item_column", "ratings"), item_ids, "item")
    scale, levels = np.unique(rating_values(log, settings), return_inverse=True)
    if not 2 <= len(scale) <= MAX_LEVELS:
        raise InputError(
            f"The ratings must take from 2 to {MAX_LEVELS} distinct values, and take {len(scale):,}. "
            "Give ratings on a scale, such as 1 to 5."
        )
    order = histories(user, item, times_of(log, settings))
    starts = np.concatenate([[0], np.bincount(user[order], minlength=users.num_rows).cumsum()])
    return Ratings(
        users, items, item_ids.to_pylist(), groups, scale, starts, item[order], levels[order], len(user) - len(order)
    )


def column_of(table: pa.Table, name: str, setting: str, role: str) -> Any:
    return plain(table[find_column(table.column_names, name, f"`{setting}` in the {role} table:")])


def _unique_ids(table: pa.Table, name: str, kind: str) -> Any:
    ids = texts(column_of(table, name, f"{kind}_column", f"{kind}s")).combine_chunks()
    tally = pc.value_counts(ids)
    repeated = tally.field("values").filter(pc.greater(tally.field("counts"), 1))
    if len(repeated):
        raise InputError(f"The {kind}s table repeats the id {listing(repeated.to_pylist())}. Keep one row for each.")
    return ids


def positions(column: Any, ids: Any, kind: str) -> Array:
    """The place of each cell among `ids`."""
    cells = texts(column)
    found = pc.index_in(cells, value_set=ids)
    if found.null_count:
        unknown_ids = pc.unique(cells.filter(pc.is_null(found))).to_pylist()
        raise InputError(
            f"The {kind}s table has no {kind} {listing(unknown_ids, 5)}. Add those {kind}s, or take out their ratings."
        )
    return np.asarray(found.to_numpy(zero_copy_only=False), dtype=np.int64)


def rating_values(log: pa.Table, settings: Settings) -> Array:
    column = column_of(log, settings.rating_column, "rating_column", "ratings")
    return _filled_numbers(column, settings.rating_column, "a number")


def times_of(log: pa.Table, settings: Settings) -> Array:
    if settings.time_column is None and "timestamp" not in map(fold, log.column_names):
        return np.arange(log.num_rows)
    name = settings.time_column or "timestamp"
    column = column_of(log, name, "time_column", "ratings")
    if is_text(column) and pc.any(pc.match_substring_regex(column, r"^\s*\d{4}-\d\d-\d\d")).as_py():
        import pandas as pd

        column = pa.array(pd.to_datetime(column.to_pandas(), format="ISO8601", utc=True, errors="coerce"))
    return _filled_numbers(column, name, "a number or an ISO 8601 time")


def _filled_numbers(column: Any, name: str, wanted: str) -> Array:
    try:
        values = np.asarray(numbers(column, name, required=True))
    except InputError as error:
        raise InputError(f"{str(error).rpartition(' Correct')[0]} Give {wanted} in every row.") from None
    if np.isnan(values).any():
        raise InputError(f"Row {np.isnan(values).argmax() + 1} of the ratings has no {name!r}. Give {wanted}.")
    return values


def histories(user: Array, item: Array, times: Array) -> Array:
    """The rows by user and time, with only the latest of a user's ratings of an item."""
    order = np.lexsort((times, user))
    pairs = (user * (item.max() + 1) + item)[order]
    from_the_end = np.unique(pairs[::-1], return_index=True)[1]
    return np.asarray(order[np.sort(len(order) - 1 - from_the_end)])
