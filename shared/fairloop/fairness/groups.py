"""Groups from sensitive columns; several columns give their intersections."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from fairloop.arrays import Array
from fairloop.errors import InputError, field_errors
from fairloop.limits import MAX_GROUPS
from fairloop.phrases import counted
from fairloop.tables.cells import categories
from fairloop.tables.text import MISSING

UNKNOWN = "unknown"
_AND = " & "


class Family(NamedTuple):
    """Groups that are compared with each other."""

    names: list[str]
    codes: Array  # for each of the table's groups, the one of these that it is part of, or -1 if that is unknown


@dataclass(frozen=True)
class Groups:
    codes: Array
    keys: list[tuple[str, ...]]
    names: list[str]

    def coded_as(self, known: "Groups") -> "Groups":
        """The same rows under `known`'s codes, with new groups after those."""
        names = dict(zip(known.keys, known.names, strict=True))
        for group, name in zip(self.keys, self.names, strict=True):
            names.setdefault(group, name)
        index = {group: code for code, group in enumerate(names)}
        codes = np.array([index[group] for group in self.keys], dtype=np.int32)[self.codes]
        return Groups(codes, list(names), list(names.values()))

    @property
    def known(self) -> Array:
        """Marks the groups with a value in every sensitive column."""
        return np.array([UNKNOWN not in key for key in self.keys], dtype=bool)

    def families(self, *, intersect: bool = True, among: Array | None = None) -> list[Family]:
        """The groups to compare: the intersections, or each column's values. "Unknown" is counted, but never compared.

        `among` marks the groups that have rows.

        >>> groups = Groups(np.array([0, 1, 2]), [("f",), (UNKNOWN,), ("m",)], ["F", UNKNOWN, "M"])
        >>> groups.families()
        [Family(names=['F', 'M'], codes=array([ 0, -1,  1]))]
        """
        columns, families = len(self.keys[0]) if self.keys else 1, []
        among = np.ones(len(self.keys), dtype=bool) if among is None else among
        if intersect or columns == 1:
            compared = self.known & among
            return [Family(list(compress(self.names, compared)), np.where(compared, compared.cumsum() - 1, -1))]
        for column in range(columns):
            names = {
                key[column]: (parts if len(parts := name.split(_AND)) == columns else key)[column]
                for key, name in compress(zip(self.keys, self.names, strict=True), among)
                if key[column] != UNKNOWN
            }
            index = {value: code for code, value in enumerate(names)}
            families.append(Family(list(names.values()), np.array([index.get(key[column], -1) for key in self.keys])))
        return families


def find_groups(columns: Sequence[Any], missing: Collection[str] = MISSING) -> Groups:
    """Groups that occur in the Arrow columns. Cells that are `missing` form the group "unknown"."""
    codes: Array = np.zeros(len(columns[0]), dtype=np.int32)
    keys: list[tuple[str, ...]] = [()]
    names: list[tuple[str, ...]] = [()]
    for column in columns:
        found = categories(column)
        spelled = dict(
            (UNKNOWN, UNKNOWN) if name in missing else (name, str(value))
            for name, value in zip(found.keys, found.values, strict=True)
        )
        parts = list(spelled)
        index = {name: code for code, name in enumerate(parts)}
        own = found.recode(index | dict.fromkeys(missing, index.get(UNKNOWN, -1)))
        if len(keys) == 1:
            present, codes = np.arange(len(parts)), own
        else:
            present, codes = np.unique(codes.astype(np.int64) * len(parts) + own, return_inverse=True)
        pairs = [divmod(pair, len(parts)) for pair in present.tolist()]
        keys = [(*keys[earlier], parts[part]) for earlier, part in pairs]
        names = [(*names[earlier], spelled[parts[part]]) for earlier, part in pairs]
    return Groups(codes.astype(np.int32, copy=False), keys, [_AND.join(name) for name in names])


def check_comparable(groups: Groups, min_groups: int = 2) -> Groups:
    if not min_groups <= len(groups.names) <= MAX_GROUPS:
        with field_errors("sensitive"):
            raise InputError(
                f"The sensitive columns give {counted(len(groups.names), 'group')}, but fairness compares from 2 to "
                f"{MAX_GROUPS:,}. Choose other columns, or put numbers such as age into bands."
            )
    return groups
