"""Rows that are measured on must not be trained on, so a held-out table may not repeat the main one."""

import numpy as np
import pyarrow as pa

from fairloop.arrays import Array, Matrix, dense, take_rows
from fairloop.campaign.plan import NO_LABEL
from fairloop.campaign.rows import Rows
from fairloop.errors import InputError, field_errors
from fairloop.evidence.samples import Sample
from fairloop.tables.names import find_column
from fairloop.tables.text import fold, plain, texts

_COMPARED_ROWS = 200
_MIN_REPEATS, _MIN_EXCESS = 10, 0.05
_ROWS_PER_LABEL = 100  # of a larger pool, too few rows are ever trained on to matter


def check_apart(rows: Rows, role: str, table: pa.Table, sample: Sample) -> None:
    """Refuse a held-out `table`, encoded as `sample`, that shares rows with the main one."""
    if found := _same_ids(rows, table) or _same_cells(rows, sample):
        with field_errors(role):
            raise InputError(
                f"In the {role} table: {found} also in the main table, so the model would be measured on rows that "
                "it has seen. Keep each row in one table only."
            )


def _same_ids(rows: Rows, held: pa.Table) -> str | None:
    id_column = rows.plan.settings.id_column
    if not id_column or fold(id_column) not in map(fold, held.column_names):
        return None
    ids = texts(plain(held[find_column(held.column_names, id_column)])).to_pylist()
    places = [(place, row) for place, row in enumerate(rows.locate(ids)) if row is not None][:_COMPARED_ROWS]
    if not places:
        return None
    # Two files may each number their own rows, so an id alone does not show that a row is the same.
    ours = dense(rows.plan.encoder.transform(rows.table.take([row for _, row in places])))
    theirs = dense(rows.plan.encoder.transform(held.take([place for place, _ in places])))
    same = np.flatnonzero((ours == theirs).all(axis=1))
    return f"the row with id {ids[places[same[0]][0]]!r} is" if 2 * len(same) > len(places) else None


def _same_cells(rows: Rows, held: Sample) -> str | None:
    """Different people can have equal cells. How often the main table's own rows do shows what to expect."""
    theirs, parts = _fingerprints(held.matrix, held.groups), [np.flatnonzero(rows.seed_labels != NO_LABEL)]
    is_slow = bool(rows.plan.settings.text_model)  # the whole table is encoded later, by a worker
    if len(rows) <= _ROWS_PER_LABEL * rows.plan.settings.budget and not is_slow:
        parts.append(np.arange(len(rows)))
    for part in filter(len, parts):
        matrix = rows.plan.encoder.transform(rows.table.take(part)) if is_slow else take_rows(rows.matrix, part)
        ours, copies = np.unique(_fingerprints(matrix, rows.groups.codes[part]), return_counts=True)
        repeats = int(np.isin(theirs, ours).sum())
        share, chance = repeats / len(theirs), copies[copies > 1].sum() / len(part)
        noise = np.sqrt(max(chance * (1 - chance), 1 / len(part)) * (1 / len(theirs) + 2 / len(part)))
        if repeats >= _MIN_REPEATS and share > chance + max(_MIN_EXCESS, 5 * noise, min(3 * chance, (1 - chance) / 2)):
            return f"{repeats:,} of the {len(theirs):,} rows, far more than by chance, are"
    return None


def _fingerprints(matrix: Matrix, groups: Array) -> Array:
    return np.asarray((matrix @ np.random.default_rng(0).random(matrix.shape[1]) + np.pi * groups).round(9))
