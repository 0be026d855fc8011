"""Where a campaign lives: its log, its tables, and the state that the trainer and the selector keep.

`Operations` are written against `Journal` alone. `MemoryJournal` keeps a campaign in this process, and
`fairloop.store.journal.RedisJournal` keeps it in Redis.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Protocol

import pyarrow as pa

from fairloop.arrays import Json
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.events import Event, RowsAdded
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import Plan
from fairloop.campaign.rows import Rows
from fairloop.campaign.status import Preparing
from fairloop.campaign.training import Trained
from fairloop.errors import FairloopError
from fairloop.evidence.measurement import Evidence
from fairloop.rules.rules import Predictor


class BusyError(FairloopError):
    """Another request changed the campaign's rows first. Trying again is right."""


class Tables(Protocol):
    def get(self, table_id: str) -> pa.Table: ...

    def put(self, table: pa.Table) -> str: ...


class Definition(NamedTuple):
    """What is fixed when a campaign starts. `tables` has the ids of "table", and of any "validation" and "test"."""

    plan: Plan
    tables: dict[str, str]
    created_at: float

    def to_json(self) -> Json:
        return self._asdict() | {"plan": self.plan.to_json()}

    @classmethod
    def from_json(cls, stored: Json) -> "Definition":
        return cls(Plan.from_json(stored["plan"]), stored["tables"], stored["created_at"])


class Journal(ABC):
    """A campaign's log, with the ledger, rows and dataset that follow from it. It is for one thread at a time."""

    clock: Callable[[], float] = staticmethod(time.time)
    request_grace = 0.0  # how many seconds a request for a batch outlasts its labeler's wait

    def __init__(self, campaign_id: str, definition: Definition, tables: Tables, rows: Rows) -> None:
        """`rows` are those of the first table."""
        self.id, self.definition, self.plan, self.tables = campaign_id, definition, definition.plan, tables
        self.ledger = Ledger(self.plan.settings, rows.seed_labels)
        self._rows = rows
        self._data: Dataset | None = None

    @abstractmethod
    def record(self, event: Event) -> int:
        """Append an event to the log for good, and apply it. Returns what `Ledger.apply` does."""

    @abstractmethod
    def refresh(self) -> None:
        """Apply what others have appended to the log."""

    @abstractmethod
    def run_steps(self, now: float) -> None:
        """Train and select until neither has anything left to do, unless workers see to that."""

    @abstractmethod
    def events(self) -> list[Event]:
        """The whole log. The ledger is then as new as it."""

    @abstractmethod
    def trained(self) -> Trained:
        """The trainer's latest state. The ledger is then at least as new as it."""

    @abstractmethod
    def measured(self) -> tuple[Evidence | None, str | None]:
        """The latest evidence, if any, and why the last step failed, if it did. The ledger is then as new."""

    @abstractmethod
    def served(self, version: int) -> Predictor | None:
        """This version of the model, if it was ever handed out."""

    @abstractmethod
    def keep_served(self, version: int, predictor: Predictor) -> None:
        """Keep a model that is being handed out. The first one kept for a version stays."""

    def preparing(self) -> Preparing | None:
        """How far the workers are with embedding the texts, while the campaign waits for that."""
        return None

    @property
    def shown(self) -> list[str]:
        return self.plan.shown_under(self.ledger.settings)

    @property
    def rows(self) -> Rows:
        """The rows that the ledger knows."""
        while (known := len((rows := self._rows).added)) < len(self.ledger.added.tables):
            for table_id, origin in list(self.ledger.added.tables.items())[known:]:
                rows = rows.extended(self.tables.get(table_id), origin)
            self._rows = rows
        return rows

    @property
    def data(self) -> Dataset:
        """Those rows, encoded and grouped, with the validation and test tables."""
        rows = self.rows
        if self._data is None:
            held_out = {role: table_id for role, table_id in self.definition.tables.items() if role != "table"}
            self._data = Dataset(rows, {role: self.tables.get(table_id) for role, table_id in held_out.items()})
        elif self._data.rows is not rows:
            self._data = self._data.with_rows(rows)
        return self._data

    def add_rows(self, event: RowsAdded, data: Dataset) -> None:
        """Record new rows. `data` has them already, from checking them."""
        self.record(event)
        if event.table not in self.ledger.added.tables:
            raise BusyError("Another request is adding rows to this campaign. Send this again.")
        if len(data.rows) == len(self.ledger.labels):
            self._rows, self._data = data.rows, data
