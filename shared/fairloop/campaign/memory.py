"""A campaign in this process's memory, which takes the trainer's and the selector's steps itself."""

import os
import time
import uuid
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from fairloop.arrays import one_thread
from fairloop.campaign.archive import Saved, is_backup, new_archive, open_archive
from fairloop.campaign.dataset import prepare
from fairloop.campaign.events import Event
from fairloop.campaign.journal import Definition, Journal, Tables
from fairloop.campaign.measuring import measure
from fairloop.campaign.model_file import pack_served, unpack_served
from fairloop.campaign.rows import Rows
from fairloop.campaign.selection import Selection, select
from fairloop.campaign.settings import Settings
from fairloop.campaign.training import Trained, train
from fairloop.errors import InputError, listing
from fairloop.evidence.measurement import Evidence
from fairloop.features.pieces import PieceStore
from fairloop.rules.rules import Predictor
from fairloop.strategies.refits import Executor, over_cores
from fairloop.tables.read import read_table


class MemoryTables:
    def __init__(self, tables: dict[str, pa.Table]) -> None:
        self._tables = tables

    def get(self, table_id: str) -> pa.Table:
        return self._tables[table_id]

    def put(self, table: pa.Table) -> str:
        self._tables[table_id := uuid.uuid4().hex] = table
        return table_id


class MemoryJournal(Journal):
    def __init__(self, campaign_id: str, definition: Definition, tables: Tables, rows: Rows) -> None:
        super().__init__(campaign_id, definition, tables, rows)
        self.selection = Selection()
        self.executor: Executor = over_cores
        self._events: list[Event] = []
        self._trained = Trained()
        self._evidence: Evidence | None = None
        self._served: dict[int, Predictor] = {}

    @classmethod
    def start(
        cls,
        table: Any,
        settings: Settings,
        validation: Any = None,
        test: Any = None,
        clock: Callable[[], float] = time.time,
    ) -> "MemoryJournal":
        """A new campaign. Each table is anything that `read_table` takes."""
        given = {"validation": validation, "test": test}
        held_out = {role: read_table(held) for role, held in given.items() if held is not None}
        data, tables = prepare(settings, read_table(table), held_out), MemoryTables({})
        ids = {role: tables.put(held) for role, held in ({"table": data.rows.table} | held_out).items()}
        journal = cls(uuid.uuid4().hex, Definition(data.plan, ids, clock()), tables, data.rows)
        journal._data, journal.clock = data, clock
        return journal

    @classmethod
    def replayed(
        cls, campaign_id: str, definition: Definition, tables: Tables, events: list[Event], pieces: PieceStore
    ) -> "MemoryJournal":
        """The campaign after these events, without the trainer's and the selector's state."""
        rows = Rows(definition.plan, tables.get(definition.tables["table"]), pieces=pieces)
        journal = cls(campaign_id, definition, tables, rows)
        for event in events:
            journal.record(event)
        return journal

    @classmethod
    def copy_of(cls, other: Journal, position: int | None = None) -> "MemoryJournal":
        """Any campaign after so many events, or all. What is recorded on the copy leaves the original as it is."""
        copy = cls.replayed(other.id, other.definition, other.tables, other.events()[:position], other.rows.pieces)
        if len(copy.ledger.labels) == len(other.ledger.labels):  # the same rows need not be encoded again
            copy._rows, copy._data = other.rows, other._data
        copy.clock = other.clock
        return copy

    @classmethod
    def load(cls, path: str | os.PathLike[str], campaign_id: str | None = None) -> "MemoryJournal":
        """From `save` or a backup. `campaign_id` is needed if the file holds several campaigns."""
        with open_archive(path) as archive:
            ids = [held for held in archive.campaign_ids if campaign_id in (held, None)]
            if len(ids) != 1:
                if why := archive.damaged.get(campaign_id or ""):
                    raise InputError(f"{path} has only this campaign's labels, in its folder `damaged`. {why}")
                raise InputError(f"Name one of the campaigns in {path}: {listing(archive.campaign_ids) or 'none'}.")
            saved = archive.campaign(ids[0])
            return cls.restored(saved, archive.tables_of(saved), archive.pieces_of(saved))

    @classmethod
    def restored(cls, saved: Saved, tables: dict[str, pa.Table], pieces: dict[str, pa.Table]) -> "MemoryJournal":
        definition = Definition.from_json(saved.state["definition"])
        journal = cls.replayed(saved.id, definition, MemoryTables(tables), saved.events, pieces)
        # A damaged table shows now, unless texts are still to be embedded: a backup must not need their encoder.
        if "trained" in saved.state or not definition.plan.settings.text_model:
            _ = journal.data
        if "trained" in saved.state:
            journal._trained = Trained.from_json(saved.state["trained"], saved.numbered("model"))
        if "selection" in saved.state:
            journal.selection = Selection.from_json(saved.state["selection"])
        journal._served = {version: unpack_served(model) for version, model in saved.numbered("served").items()}
        return journal

    def save(self, path: str | os.PathLike[str]) -> None:
        state = {
            "definition": self.definition.to_json(),
            "trained": self._trained.to_json(),
            "selection": self.selection.to_json(),
            **{f"model:{version}": model.to_json() for version, model in self._trained.models().items()},
            **{f"served:{version}": pack_served(model) for version, model in self._served.items()},
        }
        if is_backup(path):
            raise InputError(f"{path} is a service's backup, which holds more than this campaign. Choose another name.")
        saved, pieces = Saved(self.id, state, self._events), self.rows.pieces
        with new_archive(path) as archive:
            tables = {table_id: self.tables.get(table_id) for table_id in saved.table_ids}
            archive.add(saved, tables, {key: pieces.get(key) for key in pieces})

    def record(self, event: Event) -> int:
        self._events.append(event)
        return self.ledger.apply(event)

    def refresh(self) -> None:
        """Nobody else writes to this log."""

    def run_steps(self, now: float) -> None:
        data, ledger = self.data, self.ledger
        with one_thread():
            while True:
                if self._trained.revision != ledger.revision:
                    self._trained, trained = train(data, ledger, self._trained, now)
                    self.record(trained)
                self.selection, event = select(data, ledger, self._trained, self.selection, now, self.executor)
                if event is None:
                    return
                self.record(event)

    def events(self) -> list[Event]:
        return self._events

    def trained(self) -> Trained:
        return self._trained

    def measured(self) -> tuple[Evidence | None, str | None]:
        if self._evidence is None or self._evidence["revision"] != self.ledger.revision:
            latest, first = self._trained.latest, self._trained.first
            self._evidence = measure(self.data, self.ledger, latest.model, first.model, latest.version)
        return self._evidence, None

    def served(self, version: int) -> Predictor | None:
        return self._served.get(version)

    def keep_served(self, version: int, predictor: Predictor) -> None:
        self._served.setdefault(version, predictor)
