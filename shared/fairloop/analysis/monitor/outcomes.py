"""Outcomes that come as a table."""

import pyarrow as pa

from fairloop.tables.names import find_column
from fairloop.tables.text import texts


def outcome_pairs(table: pa.Table, id_column: str, label: str) -> list[tuple[str, str]]:
    """Each row's id and outcome. An empty cell means that none has come, so it takes no earlier one back."""
    wanted = {"id_column": id_column, "label": label}
    names = (find_column(table.column_names, name, f"`{setting}` column") for setting, name in wanted.items())
    ids, outcomes = (texts(table[name]).to_pylist() for name in names)
    return [(row_id, outcome) for row_id, outcome in zip(ids, outcomes, strict=True) if outcome]
