"""Groups from sensitive columns; several columns give their intersections."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairloop.arrays import Array
from fairloop.errors import InputError, field_errors
from fairloop.limits import MAX_GROUPS
from fairloop.phrases import counted
from fairloop.tables.cells import categories
from fairloop.tables.text import MISSING

UNKNOWN = "unknown"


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
    return Groups(codes.astype(np.int32, copy=False), keys, [" & ".join(name) for name in names])


def check_comparable(groups: Groups, min_groups: int = 2) -> Groups:
    if not min_groups <= len(groups.names) <= MAX_GROUPS:
        with field_errors("sensitive"):
            raise InputError(
                f"The sensitive columns give {counted(len(groups.names), 'group')}, but fairness compares from 2 to "
                f"{MAX_GROUPS:,}. Choose other columns, or put numbers such as age into bands."
            )
    return groups
