"""What a campaign would make of a table, for the form that starts it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fairloop.analysis.inspect import INSPECT_FIELDS, InspectionResult, inspect
from fairloop.arrays import Array
from fairloop.campaign.settings import Settings, load_settings
from fairloop.errors import InputError
from fairloop.evidence.planning import rough_provable_gap
from fairloop.fairness.groups import find_groups
from fairloop.store.calls import call
from fairloop.store.runner import Context
from fairloop.tables.cells import categories
from fairloop.tables.names import columns_by_name
from fairloop.tables.settings import ColumnSettings
from fairloop.tables.text import key, plain, texts
from fairloop.tasks.outlines import sample_of

_MIN_LABELS, _PRIOR_ROWS = 30, 10


@dataclass(frozen=True)
class Outlook:
    provable_gap: float
    max_gap: float
    ratio_gap: float | None  # what a least ratio of selection rates allows, if that is less
    needs_labels: bool
    positive_share: float | None  # None if the table does not tell, and a half is assumed


@dataclass(frozen=True)
class Preview:
    inspection: InspectionResult  # of a sample, if the table is large
    row: dict[str, str]  # as labelers would see it
    outlook: Outlook | None  # once the settings are complete


@call
def preview_campaign(context: Context, table_id: str, given: Mapping[str, object]) -> Preview:
    table = context.store.tables.get(table_id)
    sample = sample_of(table)
    found = inspect(sample, **{name: value for name, value in given.items() if name in INSPECT_FIELDS})
    scale = table.num_rows / sample.num_rows
    for group in found["groups"]:
        group["rows"] = round(group["rows"] * scale)
    row = {column["name"]: _first_cell(sample[column["name"]]) for column in found["columns"] if column["is_shown"]}
    try:
        outlook = _outlook(sample, scale, load_settings(dict(given))) if found["groups"] else None
    except InputError:
        outlook = None
    return Preview(found, row, outlook)


def _first_cell(cells: pa.ChunkedArray) -> str:
    try:
        return str(texts(plain(cells.slice(0, 1)))[0].as_py())
    except pa.ArrowException:  # a list or a record
        return str(cells[0].as_py())


def _outlook(sample: pa.Table, scale: float, settings: Settings) -> Outlook | None:
    columns, goal = ColumnSettings.of(settings), settings.goal
    groups = find_groups(columns.group_columns(sample), columns.missing_values)
    outcomes, gaps = _outcomes(sample, settings, columns), []
    share = float(np.nanmean(outcomes)) if outcomes is not None else None
    for family in groups.families(intersect=settings.intersect):
        if (count := len(family.names)) > 1:
            codes = family.codes[groups.codes]
            shares = np.full(count, share or 0.5)
            if outcomes is not None:  # a group with few outcomes is taken to be much like the rest
                known = (codes >= 0) & ~np.isnan(outcomes)
                positives = np.bincount(codes[known], outcomes[known], count) + _PRIOR_ROWS * shares
                shares = positives / (np.bincount(codes[known], minlength=count) + _PRIOR_ROWS)
            sizes, labels = scale * np.bincount(codes[codes >= 0], minlength=count), settings.budget // settings.votes
            gaps.append(rough_provable_gap(sizes, shares, goal, labels, builds=not settings.prediction))
    by_ratio = (1 - goal.min_ratio) * (share or 0.5) if goal.min_ratio and not goal.needs_labels else 1
    ratio_gap = by_ratio if by_ratio < goal.max_gap else None
    return Outlook(max(gaps), goal.max_gap, ratio_gap, goal.needs_labels, share) if gaps else None


def _outcomes(sample: pa.Table, settings: Settings, columns: ColumnSettings) -> Array | None:
    """Each row's decision or, failing that, its label: 1 if positive, else 0, and NaN for none."""
    for name in filter(None, (settings.prediction, settings.label)):
        for found in map(categories, columns_by_name(sample, [name]).values()):
            values = [
                np.nan if each in columns.missing_labels else each == key(settings.positive) for each in found.keys
            ]
            outcomes = np.array(values, dtype=float)[found.codes]
            if (~np.isnan(outcomes)).sum() >= _MIN_LABELS and 0 < np.nanmean(outcomes) < 1:
                return np.asarray(outcomes)
    return None
