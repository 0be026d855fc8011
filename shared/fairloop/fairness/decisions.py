"""Counts and gaps for anyone's labels and decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairloop.arrays import Array
from fairloop.checks import Bands, Words, checked
from fairloop.errors import InputError, listing, unknown
from fairloop.fairness.counts import METRICS, count, metric_gap
from fairloop.fairness.groups import Groups, find_groups
from fairloop.limits import MAX_CLASSES
from fairloop.tables.cells import Categories, categories
from fairloop.tables.columns import as_column
from fairloop.tables.indexes import check_same_rows
from fairloop.tables.names import find_column
from fairloop.tables.read import read_table
from fairloop.tables.settings import ColumnSettings
from fairloop.tables.text import MISSING_LABELS, key

_OPPOSITES = {"1": "0", "0": "1", "yes": "no", "no": "yes", "y": "n", "n": "y"}


def outcome_key(value: Any) -> str:
    """As `key`, with true and false as 1 and 0, since `scores > 0.5` is often set beside labels of 0 and 1."""
    name = key(value)
    return {"true": "1", "false": "0"}.get(name, name)


def opposite(value: Any) -> str | None:
    """The other class, where the value implies it."""
    return _OPPOSITES.get(outcome_key(value))


@dataclass(frozen=True)
class ClassCodes:
    """Each row's class, as 1 for the positive one, -1 for none, and other numbers for the others."""

    labels: Array
    decisions: Array


def gap(
    y_true: Any,
    y_pred: Any,
    *,
    groups: Any,
    metric: str = "demographic_parity",
    positive: Any = 1,
    bands: Mapping[str, Sequence[float]] | Sequence[float] | None = None,
    missing: Sequence[Any] = (),
    not_missing: Sequence[Any] = (),
) -> float | None:
    """Measure a fairness metric's gap: the highest group's rate less the lowest group's.

    Args:
        y_true: The true labels. May be None for demographic parity, which needs none.
        y_pred: The decisions, not probabilities.
        groups: One column, or a table of several whose intersections are compared. Rows of no known group are not.
        metric: demographic_parity, equal_opportunity, false_positive_rate, equalized_odds, predictive_parity or
            error_rate.
        positive: The decision whose rates are compared.
        bands: Cut points for groups that are numbers, as in `[40]` for one column, or `{"age": [40]}`.
        missing: Further words that mean no value. With these, rows that have no label count only for parity.
        not_missing: Real values that look like none: a group such as "None", or a label that no decision has.

    Returns:
        The gap, from 0 to 1; None if there is only one group, or a group's rate has no denominator.

    Example:
        >>> fairloop.gap([1, 1, 1, 1], [1, 0, 1, 1], groups=["f", "f", "m", "m"], metric="equal_opportunity")
        0.5
    """
    if metric not in METRICS:
        raise InputError(unknown("metric", metric, METRICS))
    if y_true is None and METRICS[metric].needs_labels:
        raise InputError(f"{metric} needs the true labels; only demographic_parity does without.")
    parts = groups if isinstance(groups, dict) else {"groups": groups}
    check_same_rows({"y_true": y_true, "y_pred": y_pred, **parts})
    decisions = _column(y_pred, "y_pred")
    labels = None if y_true is None else _column(y_true, "y_true")
    sensitive = group_table(groups, "groups")
    settings = group_settings(sensitive, bands=bands, missing=missing, not_missing=not_missing)
    found = read_groups(sensitive, settings)
    if len({len(column) for column in (labels, decisions, found.codes) if column is not None}) > 1:
        lengths = f"y_pred has {len(decisions):,} rows and groups has {len(found.codes):,}"
        raise InputError(
            f"{'' if labels is None else f'y_true has {len(labels):,}, '}{lengths}. Make them equally long."
        )
    outcomes = read_outcomes(labels, decisions, positive, ("y_true", "y_pred"), settings)
    rows: Array | slice = slice(None)
    if labels is not None and outcomes.labels.min() < 0:
        if not settings.missing:
            raise InputError(f"y_true is empty in row {outcomes.labels.argmin() + 1}. Leave such rows out.")
        rows = outcomes.labels >= 0 if METRICS[metric].needs_labels else rows
    counts = count(found.codes[rows], outcomes.labels[rows] == 1, outcomes.decisions[rows] == 1, len(found.names))
    return metric_gap(counts[found.known], metric)


def read_outcomes(
    labels: Any,
    decisions: Any,
    positive: Any,
    names: tuple[str, str],
    settings: ColumnSettings | None = None,
    *,
    if_unlike: str = "Spell them alike.",
) -> ClassCodes:
    """Check a column of labels, or None, against a column of decisions. `names` are what errors call the two.

    With `settings`, a label that no decision has is refused unless they say what it is. `if_unlike` is the advice
    for columns that use different words.
    """
    wanted, decided = outcome_key(positive), categories(decisions)
    known = Categories(np.zeros(len(decisions), dtype=np.int8), [""], [None]) if labels is None else categories(labels)
    label_keys, decision_keys = (set(map(outcome_key, found.keys)) for found in (known, decided))
    empty = (settings.missing_labels if settings else MISSING_LABELS) - {wanted}
    if decision_keys & empty:
        row = decided.recode(dict.fromkeys(empty, 1)).argmax()
        raise InputError(f"{names[1]} is empty in row {row + 1}. Leave such rows out.")
    label_keys -= empty
    unmatched = decision_keys - label_keys - {wanted}
    are_too_many = len(unmatched) > (2 if len(label_keys) == 2 else MAX_CLASSES)
    if any(map(_is_fraction, unmatched)) or (are_too_many and all(map(_is_whole, unmatched))):
        raise InputError(
            f"{names[1]} holds probabilities or scores, but decisions are expected. Apply a threshold first."
        )
    if any(map(_is_fraction, label_keys - decision_keys - {wanted})):
        raise InputError(f"{names[0]} holds probabilities or scores, but labels are expected.")
    if len(label_keys) > 1 and (label_keys.isdisjoint(decision_keys) or (unmatched and wanted not in decision_keys)):
        raise InputError(
            f"{names[1]} has {listing(decided.values)}, but {names[0]} has {listing(known.values)}. {if_unlike}"
        )
    classes = label_keys | decision_keys
    if wanted not in classes and classes != {opposite(positive)}:
        values = (decided if labels is None else known).values
        raise InputError(f"`positive` is {positive!r}, which is not among the values: {listing(values)}.")
    if settings:
        check_labels(known, decision_keys, {wanted}, names[0], settings)
    codes = {name: 2 * place for place, name in enumerate(sorted(classes))} | {wanted: 1}
    return ClassCodes(
        *(found.recode({name: codes.get(outcome_key(name), -1) for name in found.keys}) for found in (known, decided))
    )


def check_labels(
    labels: Categories, decisions: set[str], wanted: set[str], name: str, settings: ColumnSettings
) -> None:
    """Refuse labels that no decision has, such as "pending", which would silently count as negative."""
    values = dict(zip(map(outcome_key, labels.keys), labels.values, strict=True))
    negative = values.keys() - wanted - settings.missing_labels
    unmatched = negative - decisions - set(map(outcome_key, settings.real_values))
    if len(negative) > 1 and (odd := sorted(unmatched - set(map(opposite, wanted)))):
        detail = (
            f"{name} has {listing(values[each] for each in odd)}, which no decision has. Correct what is misspelt, "
            "and list a value under `missing` if it means no label, or under `not_missing` if it is a negative one."
        )
        raise InputError(detail, [{"field": "missing", "detail": detail}])


def group_table(groups: Any, name: str) -> pa.Table:
    """From one column, from a table, or from rows of several values. `name` is for columns that have none."""
    if isinstance(groups, dict) or hasattr(groups, "columns"):
        return read_table(groups)
    if hasattr(groups, "__len__") and len(groups) and isinstance(next(iter(groups)), list | tuple | np.ndarray):
        if len(set(map(len, groups))) > 1:
            raise InputError("The rows of the groups differ in length. Give each the same sensitive columns.")
        columns = enumerate(zip(*groups, strict=True))
        return pa.table({f"{name}[{place}]": as_column(list(column)) for place, column in columns})
    own = getattr(groups, "name", None)
    return pa.table({own if own and isinstance(own, str) else name: _column(groups, "groups")})


def group_settings(table: pa.Table, **given: Any) -> ColumnSettings:
    """Check `bands`, `missing` and `not_missing` for a table of sensitive columns. A lone one needs no name."""
    given = {
        name: value
        for name, value in given.items()
        if value is not None and not (isinstance(value, tuple) and not value)
    }
    names = table.column_names
    if np.asarray(given.get("bands", "")).dtype.kind in "iuf":
        if names[1:]:
            raise InputError(f'Say which column `bands` cuts, as in {{"{names[0]}": [40]}}.')
        given["bands"] = {names[0]: np.ravel(given["bands"]).tolist()}
    given = checked(given, {"bands": Bands(), "missing": Words(), "not_missing": Words()}) if given else {}
    if len(bands := given.get("bands") or {}) == len(names) == 1:
        names = list(bands)
    for name in bands:
        find_column(names, name, "column of `bands`")
    settings = ColumnSettings(sensitive=names, **given)
    settings.check()
    return settings


def read_groups(table: pa.Table, settings: ColumnSettings) -> Groups:
    """The table has the sensitive columns in their order, under any names."""
    if table.num_columns != len(settings.sensitive):
        raise InputError(f"The groups need a column for each of {listing(settings.sensitive)}.")
    columns = settings.group_columns(table.rename_columns(settings.sensitive)) if settings.bands else table.columns
    return find_groups(columns, settings.missing_values)


def _column(values: Any, name: str) -> Any:
    if isinstance(values, str | dict) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0:
        raise InputError(f"{name} must be a column with a value for each row, not a {type(values).__name__}.")
    if not len(values):
        raise InputError(f"{name} has no rows.")
    if getattr(values, "ndim", 1) == 2 and values.shape[1] == 1:
        values = np.asarray(values)[:, 0]
    if getattr(values, "ndim", 1) == 1:
        column = values if isinstance(values, pa.Array | pa.ChunkedArray) else as_column(values)
        if not pa.types.is_nested(column.type):
            return column
    raise InputError(f"{name} must be one column of decisions, not probabilities for each class.")


def _is_whole(name: str) -> bool:
    return name.removeprefix("-").isdecimal()


def _is_fraction(name: str) -> bool:
    try:
        return not float(name).is_integer()
    except ValueError:
        return False
