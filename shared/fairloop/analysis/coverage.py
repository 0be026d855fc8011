"""Which groups an audit or a monitor compares, and when they cover too little for a pass."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from fairloop.arrays import Array
from fairloop.evidence.assessment import compare_groups
from fairloop.evidence.verdict import NOT_MET, fairness_checks
from fairloop.fairness.count_table import CountTable
from fairloop.fairness.goal import Goal
from fairloop.fairness.groups import Family
from fairloop.fairness.intervals import wilson

MIN_ROWS = 10
SMALL_SHARE = 0.02  # no larger group is ever left out
MAX_LEFT_OUT, MIN_KNOWN = 0.05, 0.25  # shares of the rows
_EVEN_LABELS = 0.8  # rows with one decision must have labels this nearly as often as those with the other


class Coverage(NamedTuple):
    family: Family  # the groups that are compared
    left_out: list[str]
    objection: str | None  # why no check of these groups may pass


def narrowed(family: Family, kept: Array) -> Family:
    """The family with only the groups in the mask."""
    places = np.append(np.where(kept, kept.cumsum() - 1, -1), -1)
    return Family(list(compress(family.names, kept)), places[family.codes])


def sizes_in(family: Family, counts: Array) -> Array:
    """The total of each of the family's groups, from a table of counts."""
    return np.bincount(family.codes + 1, counts.sum(axis=(1, 2)), len(family.names) + 1)[1:]


def coverage(
    family: Family,
    decided: CountTable,
    labeled: CountTable,
    goals: Sequence[Goal],
    min_rows: int = MIN_ROWS,
    min_share: float = 0.0,
) -> Coverage:
    """Leave out the smallest groups, unless that would hide a failure: of one of them, or of them all as one."""
    people = sizes_in(family, decided.counts)
    shares, known = people / max(people.sum(), 1e-9), people.sum() / max(decided.counts.sum(), 1e-9)
    small = (shares < min_share) | ((sizes_in(family, decided.labeled) < min_rows) & (shares < SMALL_SHARE))
    large = narrowed(family, ~small)

    def failures(compared: Family) -> set[tuple[Goal, str]]:
        return {
            (goal, check.name)
            for goal in goals
            for check in fairness_checks(compare_groups(decided, labeled, [compared], goal), goal)
            if check.outcome == NOT_MET
        }

    if small.any():
        is_rest = (family.codes >= 0) & (large.codes < 0)
        pooled = Family([*large.names, "the rest"], np.where(is_rest, len(large.names), large.codes))
        if len(large.names) < 2 or (failures(family) | failures(pooled)) - failures(large):
            small[:], large = False, family
    objection = None
    if (share := shares[small].sum()) > MAX_LEFT_OUT:
        objection = (
            f"{share:.0%} of the rows are in groups too small to compare. Merge those, or put numbers into bands."
        )
    elif known < MIN_KNOWN:
        objection = f"The group is known for only {known:.0%} of the rows, and a pass needs {MIN_KNOWN:.0%}."
    return Coverage(large, list(compress(family.names, small)), objection)


def uneven_labels(decided: Array, labeled: Array) -> str | None:
    """An objection if the decision sways who gets a label, as when only approved loans have an outcome."""
    rows, labels = decided.sum(axis=(0, 1)), labeled.sum(axis=(0, 1))
    low, high = wilson(labels, rows)
    if high.min() >= _EVEN_LABELS * low.max():
        return None
    no, yes = labels / rows
    return f"The truth is known for {yes:.0%} of positive decisions but {no:.0%} of the others, which biases the rates."
