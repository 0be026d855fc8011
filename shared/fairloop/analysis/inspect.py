"""Show how a campaign would read a table, before one is started."""

import copy
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa

from fairloop.campaign.inspection import Inspection, inspect_table
from fairloop.campaign.settings import SETTING_FIELDS
from fairloop.checks import checked, described
from fairloop.docstrings import shows_settings
from fairloop.fairness.groups import find_groups
from fairloop.features.encoder import Encoder
from fairloop.features.roles import Question, Role
from fairloop.formats import FORMAT
from fairloop.limits import MAX_GROUPS
from fairloop.tables.names import spell_columns
from fairloop.tables.read import read_table
from fairloop.tables.settings import ColumnSettings
from fairloop.tables.text import fold

_NAMING = ("id_column", "prediction", "score", "sensitive", "categorical", "ignore", "keep", "show", "text")
INSPECT_FIELDS = {
    name: described(copy.copy(field), field.metadata["description"], field.metadata.get("default"))
    for name, field in SETTING_FIELDS.items()
    if name in (*_NAMING, "label", "positive", "classes", "bands", "missing", "not_missing", "group_aware")
}


class InspectedColumn(TypedDict):
    name: str
    role: Role
    reason: str
    is_feature: bool
    is_shown: bool


class GroupSize(TypedDict):
    name: str
    rows: int


class InspectionResult(TypedDict):
    format: int
    rows: int
    columns: list[InspectedColumn]
    groups: list[GroupSize]
    questions: list[Question]
    notes: list[str]


@shows_settings(INSPECT_FIELDS)
def inspect(table: Any, **given: Any) -> InspectionResult:
    """Show how a campaign would read each column of a table, and why. Every setting is optional.

    Args:
        table: A path, a DataFrame or records.
        {settings}

    Returns:
        The `columns`, each with its `role`, its `reason`, and whether the model reads it and labelers see it; the
        `groups` with their sizes, largest first; the `questions` for which a campaign would be refused; and `notes`.

    Example:
        >>> rows = {"sex": ["f", "m"] * 20, "gender_id": [0, 1] * 20, "zip": ["02139"] * 20 + ["10027"] * 20}
        >>> result = fairloop.inspect(rows, sensitive="sex")
        >>> [column["role"] for column in result["columns"]], result["groups"][0]
        (['sensitive', 'copy', 'code'], {'name': 'f', 'rows': 20})
    """
    loaded = {name: value for name, value in checked(given, INSPECT_FIELDS).items() if value is not None}
    table, settings = read_table(table), ColumnSettings(**loaded)
    has_label = not settings.classes or fold(settings.label or "") in map(fold, table.column_names)
    settings = settings if has_label else replace(settings, label=None)
    found = inspect_table(table, spell_columns(settings, table.column_names, "label", *_NAMING))
    features = [each.feature for name, each in found.readings.items() if each.feature and name not in found.withheld]
    read, shown = {each.name for each in features}, set(found.shown(Encoder(features, {}, is_sparse=False)))
    return {
        "format": FORMAT,
        "rows": table.num_rows,
        "columns": [
            {
                "name": name,
                "role": each.role,
                "reason": each.reason,
                "is_feature": name in read,
                "is_shown": name in shown,
            }
            for name, each in found.readings.items()
        ],
        "groups": _group_sizes(table, found),
        "questions": found.questions,
        "notes": [each.note for each in found.readings.values() if each.note],
    }


def _group_sizes(table: pa.Table, found: Inspection) -> list[GroupSize]:
    settings = found.settings
    if not settings.sensitive or any(found.readings[name].question for name in settings.sensitive):
        return []
    groups = find_groups(settings.group_columns(table), settings.missing_values)
    sizes = np.bincount(groups.codes)
    return [
        {"name": groups.names[code], "rows": int(sizes[code])}
        for code in np.argsort(-sizes, kind="stable")[:MAX_GROUPS]
    ]
