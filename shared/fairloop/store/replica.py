"""One process's copy of a campaign. It is only a cache: Redis and the tables hold the truth."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import orjson
import pyarrow as pa

from fairloop import config
from fairloop.arrays import Json
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.events import Event, decode
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import Plan
from fairloop.campaign.rows import Rows
from fairloop.campaign.training import Trained
from fairloop.errors import NotFoundError
from fairloop.store.campaigns import ReplacedError, Store, no_campaign

# Runs slow work that touches neither Redis nor a live ledger. The gateway's runs it on another thread.
Offload = Callable[..., Any]
_BYTES_A_LABEL = 600  # in the ledger's dicts


def in_place(work: Callable[..., Any], *arguments: Any) -> Any:
    return work(*arguments)


class Replica:
    def __init__(self, store: Store, campaign_id: str, offload: Offload = in_place) -> None:
        stored, epoch = store.fields(campaign_id, "definition", "epoch")
        if stored is None or epoch is None:
            raise no_campaign(campaign_id)
        self._epoch = epoch  # a restored campaign has another
        self.is_void = False  # the campaign was deleted or restored since this copy was made
        self.id, self.store, self.offload = campaign_id, store, offload
        self.definition: Json = orjson.loads(stored)
        self.plan = Plan.from_json(self.definition["plan"])
        self._first_rows: Rows = offload(self._open_rows)
        self._rows: Rows = self._first_rows
        self._data: Dataset | None = None
        self.ledger: Ledger = offload(self.empty_ledger)
        self._recording = 0  # requests that wait for their event's result
        self._results: dict[int, int] = {}
        self._trained, self._trained_text = Trained(), b""
        offload(self.apply, 0, store.read(campaign_id, 0, epoch=epoch)[0])  # nobody shares the ledger yet

    def _open_rows(self) -> Rows:
        table = self.store.tables.get(self.definition["tables"]["table"])
        rows = Rows(self.plan, table, lambda: self.store.matrices.get(self.id, self.plan.encoder, table))
        _ = rows.seed_labels
        if self.offload is not in_place:  # only the gateway needs ids, and must not read them on its event loop
            rows.ids([0])
        return rows

    @property
    def nbytes(self) -> int:
        """About how much memory this holds, its mapped tables included."""
        arrays = (self._rows, self._trained.latest.cache, self.ledger.labels)
        held = sum(map(_nbytes, arrays)) + (self._data.nbytes if self._data else 0)
        return held + _BYTES_A_LABEL * len(self.ledger.votes)

    @contextmanager
    def _voided_if_gone(self) -> Iterator[None]:
        try:
            yield
        except (ReplacedError, NotFoundError):
            self.is_void = True
            raise

    def empty_ledger(self) -> Ledger:
        return Ledger(self.plan.settings, self._first_rows.seed_labels)

    @property
    def rows(self) -> Rows:
        while len((rows := self._rows).added) < len(self.ledger.added.tables):
            extended = self.offload(self._extended, rows, list(self.ledger.added.tables.items()))
            if len(extended.added) > len(self._rows.added):
                self._rows = extended
        return rows

    def _extended(self, rows: Rows, added: list[tuple[str, str]]) -> Rows:
        for table_id, origin in added[len(rows.added) :]:
            rows = rows.extended(self.store.tables.get(table_id), origin)
        return rows

    @property
    def data(self) -> Dataset:
        rows = self.rows
        if self._data is None or self._data.rows is not rows:
            self._data = self.offload(self._open_data, rows)
        assert self._data is not None
        return self._data

    def _open_data(self, rows: Rows) -> Dataset:
        if self._data:
            return self._data.with_rows(rows)
        tables, roles = self.store.tables, self.definition["tables"]
        return Dataset(rows, {role: tables.get(table_id) for role, table_id in roles.items() if role != "table"})

    def data_as_of(self, ledger: Ledger) -> Dataset:
        """The rows that an earlier ledger of this campaign knew."""
        data = self.data
        if len(data.rows) == len(ledger.labels):
            return data
        rows = self.offload(self._extended, self._first_rows, list(ledger.added.tables.items()))
        earlier: Dataset = self.offload(Dataset, rows, data.held_out_tables)
        return earlier

    def catch_up(self, *fields: str) -> list[bytes | None]:
        """Apply what is new in the log, and read fields of the state as of the same moment."""
        position = self.ledger.position
        with self._voided_if_gone():
            events, values = self.store.read(self.id, position, *fields, epoch=self._epoch)
        self.apply(position, events)
        return values

    def apply(self, position: int, events: list[Any]) -> None:
        """Apply the events that follow `position`, less any that another request has applied meanwhile."""
        for event in events[self.ledger.position - position :]:
            result = self.ledger.apply(decode(event) if isinstance(event, bytes) else event)
            if self._recording:
                self._results[self.ledger.position] = result

    def record(self, event: Event) -> int:
        """Store an event durably, and return what the ledger made of it."""
        position = self.ledger.position
        self._recording += 1
        try:
            with self._voided_if_gone():
                earlier = self.store.append(self.id, self._epoch, position, event)
            self.apply(position, [*earlier, event])
            return self._results.pop(position + len(earlier) + 1)
        finally:
            self._recording -= 1
            if not self._recording:
                self._results.clear()

    def replayed(self, position: int | None = None) -> Ledger:
        """A ledger of the caller's own, as of `position` or now, which no other request changes."""
        with self._voided_if_gone():
            events, _ = self.store.read(self.id, 0, epoch=self._epoch)
        self.apply(0, events)

        def replay() -> Ledger:
            ledger = self.empty_ledger()
            for event in events[:position]:
                ledger.apply(decode(event))
            return ledger

        ledger: Ledger = self.offload(replay)
        return ledger

    def trained(self, text: bytes | None) -> Trained:
        """The trainer's state from its stored `text`, or a later one if its models are gone."""
        while text is not None and text != self._trained_text:
            stored = orjson.loads(text)
            known = self._trained
            needed = list({fit["version"] for fit in stored["fits"].values()} - {0, *known.models()})
            models = self.store.fields(self.id, *(f"model:{version}" for version in needed)) if needed else []
            if None in models:
                missed, (text,) = text, self.catch_up("trained")
                if text == missed:
                    raise NotFoundError("A model is missing from Redis. Restore the campaign from a backup.")
                continue
            loaded = {version: orjson.loads(model or b"") for version, model in zip(needed, models, strict=True)}
            self.remember(self.offload(Trained.from_json, stored, loaded, known), text)
        return self._trained

    def remember(self, trained: Trained, text: bytes) -> None:
        self._trained, self._trained_text = trained, text


class Replicas:
    """The campaigns that this process has used most recently, within a bound on their memory."""

    def __init__(self, store: Store, offload: Offload = in_place) -> None:
        self._store, self._offload = store, offload
        self._most_bytes = config.cache_bytes()
        self._cached: OrderedDict[str, Replica] = OrderedDict()
        self._opening: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()

    def __contains__(self, campaign_id: str) -> bool:
        return campaign_id in self._cached

    def __getitem__(self, campaign_id: str) -> Replica:
        replica = self._cached.pop(campaign_id, None)
        if replica is None or replica.is_void:
            lock = self._opening.setdefault(campaign_id, threading.Semaphore())
            with lock:  # a thousand polls that come together open the table once
                replica = self._cached.get(campaign_id) or Replica(self._store, campaign_id, self._offload)
                self._cached[campaign_id] = replica
            self._trim()
        else:
            self._cached[campaign_id] = replica
        return replica

    def forget(self, campaign_id: str) -> None:
        self._cached.pop(campaign_id, None)

    def tidy(self) -> None:
        """Let go of deleted campaigns, and of those that others have outgrown."""
        for campaign_id in set(self._cached) - set(self._store.campaign_ids()):
            self.forget(campaign_id)
        self._trim()

    def _trim(self) -> None:
        """The newest stays, however large."""
        held = 0
        for place, replica in enumerate(reversed(list(self._cached.values()))):
            held += replica.nbytes
            if place and held > self._most_bytes:
                self.forget(replica.id)


def _nbytes(value: Any, depth: int = 3) -> int:
    """The bytes of the arrays and tables in an object's attributes."""
    if hasattr(value, "indptr"):
        return sum(part.nbytes for part in (value.data, value.indices, value.indptr))
    if isinstance(value, np.ndarray | pa.Array | pa.ChunkedArray | pa.Table):
        return int(value.nbytes)
    if isinstance(value, dict | list | tuple):
        parts = list(islice(value.values() if isinstance(value, dict) else value, 2000))
    else:
        parts = list(getattr(value, "__dict__", {}).values())
    return sum(_nbytes(part, depth - 1) for part in parts if not isinstance(part, str | int | Rows)) if depth else 0
