"""What is left of a damaged campaign: its answers and labels, from every event and table that can still be read."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa

from fairloop.campaign import events
from fairloop.campaign.exports import answer_lines
from fairloop.campaign.journal import Definition, Tables
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import NO_LABEL
from fairloop.campaign.rows import Rows
from fairloop.errors import MALFORMED, DamagedError
from fairloop.tables.columns import as_column

RESCUED_EXPORTS = ("labels", "answers")
# These change no label, and some need the tables.
_PASSED_OVER = (events.RowsAdded, events.WaveDrawn, events.RowsMoved, events.ModelTrained, events.Stopped)


class Remains:
    def __init__(self, definition: Definition, log: Iterable[bytes], tables: Tables) -> None:
        self.plan, found = definition.plan, []
        for stored in log:
            with suppress(*MALFORMED):
                found.append(events.decode(stored))
        self._rows: Rows | None = None
        seed_labels = np.zeros(0, dtype=np.int8)
        with suppress(DamagedError, *MALFORMED):
            rows = Rows(self.plan, tables.get(definition.tables["table"]))
            self._rows, seed_labels = rows, rows.seed_labels
            for event in found:
                if isinstance(event, events.RowsAdded) and event.follows in (None, len(rows.added)):
                    rows = rows.extended(tables.get(event.table), event.origin)
                    self._rows, seed_labels = rows, rows.seed_labels
        count = 1 + max((row for event in found for row in _rows_in(event)), default=0)
        unknown = np.full(max(0, count - len(seed_labels)), NO_LABEL, dtype=np.int8)
        self.ledger = Ledger(self.plan.settings, np.concatenate([seed_labels, unknown]))
        for event in found:
            if not isinstance(event, _PASSED_OVER):
                with suppress(*MALFORMED):
                    self.ledger.apply(event)

    def export(self, name: str) -> pa.Table:
        """One of RESCUED_EXPORTS. `row` counts the uploaded rows from 0, and `id` is empty where the table is gone."""
        ledger = self.ledger
        if name == "answers":
            rows, columns = answer_lines(self.plan, ledger)
        else:
            rows = sorted(row for row in ledger.votes if ledger.labels[row] != NO_LABEL)
            voters = [[name for name, vote in ledger.votes[row].items() if vote != NO_LABEL] for row in rows]
            columns = {
                "label": as_column(self.plan.classes).take(ledger.labels[rows]),
                "labeler": pa.array(map(", ".join, voters), pa.string()),
            }
        return pa.table({"id": pa.array(self._ids(rows), pa.string()), "row": pa.array(rows, pa.int64()), **columns})

    def _ids(self, rows: list[int]) -> list[str | None]:
        if not self.plan.settings.id_column:
            return [str(row) for row in rows]
        known = [row for row in rows if row < len(self._rows or ())]
        ids = dict(zip(known, self._rows.ids(known), strict=True)) if self._rows else {}
        return [ids.get(row) for row in rows]


def _rows_in(event: events.Event) -> list[int]:
    if isinstance(event, events.BatchLeased):
        return [row for pick in event.picks for row in pick.rows]
    return event.rows if isinstance(event, events.LabelsReceived | events.LabelsWithdrawn) else []
