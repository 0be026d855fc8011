"""Monitors in Redis: for each, a definition, its windows and alerts, its recent rows, and an outbox."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypedDict

import msgspec
import orjson
import pyarrow as pa

from fairloop.analysis.monitor import responding, views
from fairloop.analysis.monitor.chunks import chunk_ids
from fairloop.analysis.monitor.state import MonitorState, Response
from fairloop.analysis.monitor.tracker import EVENTS, Changes, Mark, MonitorReceipt, Tracker
from fairloop.analysis.monitor.watch import Traffic, Watch
from fairloop.arrays import Json
from fairloop.broker.connection import PREFIX
from fairloop.errors import NotFoundError
from fairloop.formats import json_bytes
from fairloop.store.erasing import note_deletion
from fairloop.store.outbox import Outbox, OutboxStatus

MONITORS = f"{PREFIX}:monitors"


class MonitorDefinition(msgspec.Struct):
    watch: Json
    created_at: str
    campaign: str | None  # the campaign that it follows
    settings: Json  # that campaign's, which one started from an alert inherits


class MonitorOrigin(TypedDict):
    id: str
    campaign: str | None
    created_at: str


class ListedMonitor(MonitorOrigin, views.MonitorSummary):
    pass


class StoredMonitorStatus(MonitorOrigin, views.MonitorStatus):
    webhook: OutboxStatus | None


def all_monitors(redis: Any) -> Iterator[tuple["StoredMonitor", MonitorState]]:
    """Newest first."""
    for found in redis.zrange(MONITORS, 0, -1, desc=True):
        with suppress(NotFoundError):  # deleted meanwhile
            monitor = StoredMonitor(redis, found.decode())
            state, _ = monitor.state(), monitor.watch
            yield monitor, state


def list_monitors(redis: Any) -> list[ListedMonitor]:
    return [{**monitor.origin(), **views.summary(monitor.watch, state)} for monitor, state in all_monitors(redis)]


@dataclass(frozen=True)
class StoredMonitor:
    """Every change reads the state and writes it back in one optimistic transaction, with its webhooks."""

    redis: Any
    id: str

    def key(self, part: str) -> str:
        return f"{PREFIX}:monitor:{self.id}:{part}"

    def _read(self, redis: Any, part: str) -> bytes:
        if (stored := redis.get(self.key(part))) is None:
            raise NotFoundError(f"No monitor has the id {self.id[:64]!r}.")
        return bytes(stored)

    @cached_property
    def definition(self) -> MonitorDefinition:
        return msgspec.json.decode(self._read(self.redis, "definition"), type=MonitorDefinition)

    @cached_property
    def watch(self) -> Watch:
        return Watch.from_json(self.definition.watch)

    def create(self, definition: MonitorDefinition, webhook: tuple[str, str] | None) -> None:
        """`webhook` is the URL that alerts go to, and their signing secret."""
        with self.redis.pipeline() as writes:
            if webhook:
                self.outbox(writes).open(*webhook)
            writes.mset({self.key("definition"): json_bytes(definition), self.key("state"): json_bytes(MonitorState())})
            writes.zadd(MONITORS, {self.id: time.time()})
            writes.execute()

    def state(self, redis: Any = None) -> MonitorState:
        return MonitorState.from_json(orjson.loads(self._read(self.redis if redis is None else redis, "state")))

    def origin(self) -> MonitorOrigin:
        return {"id": self.id, "campaign": self.definition.campaign, "created_at": self.definition.created_at}

    def status(self) -> StoredMonitorStatus:
        return {**self.origin(), **views.status(self.watch, self.state()), "webhook": self.outbox().status()}

    def outbox(self, redis: Any = None) -> Outbox:
        return Outbox(self.redis if redis is None else redis, self.key("outbox"))

    def _transaction(self, work: Callable[[Any, MonitorState], Any]) -> Any:
        _ = self.watch  # read first: a transaction that waits for a second connection could starve the pool
        return self.redis.transaction(
            lambda pipe: work(pipe, self.state(pipe)), self.key("state"), value_from_callable=True
        )

    def _marks(self, redis: Any, ids: Sequence[str]) -> list[Any]:
        return [stored and orjson.loads(stored) for stored in (redis.hmget(self.key("marks"), ids) if ids else ())]

    def take_decisions(self, traffic: Traffic) -> MonitorReceipt:
        return self._take(traffic.ids, lambda tracker, known: tracker.take_decisions(traffic, known))

    def take_outcomes(self, outcomes: dict[str, int]) -> MonitorReceipt:
        return self._take(list(outcomes), lambda tracker, known: tracker.take_outcomes(outcomes, known))

    def _take(self, ids: list[str], step: Callable[[Tracker, list[Mark | None]], Changes]) -> MonitorReceipt:
        def work(pipe: Any, state: MonitorState) -> MonitorReceipt:
            changes = step(Tracker(self.watch, state, time.time()), self._marks(pipe, ids))
            forgotten = [self.key(f"rows:{window}") for window in changes.forgotten]
            chunks = [chunk for key in forgotten for chunk in pipe.lrange(key, 0, -1)]
            pipe.multi()
            if chunks:
                pipe.hdel(
                    self.key("marks"),
                    *(name for chunk in chunks for name in chunk_ids(chunk, self.watch.settings.id_column)),
                )
                pipe.unlink(*forgotten)
            if changes.marks:
                pipe.hset(self.key("marks"), mapping={name: orjson.dumps(mark) for name, mark in changes.marks.items()})
            for window, chunk in changes.chunks.items():
                pipe.rpush(self.key(f"rows:{window}"), chunk)
            for alert in changes.receipt["alerts"]:
                self.outbox(pipe).send(
                    EVENTS[alert["state"]], {"monitor": self.id, "name": self.watch.settings.name, "alert": alert}
                )
            pipe.set(self.key("state"), json_bytes(state))
            return changes.receipt

        receipt: MonitorReceipt = self._transaction(work)
        return receipt

    @staticmethod
    def _stored_windows(state: MonitorState) -> range:
        return range(state.first_kept, state.windows[-1].number + 1 if state.windows else 0)

    def recent(self) -> tuple[MonitorState, pa.Table]:
        """The state, and the kept rows with their decisions and outcomes."""
        windows = self._stored_windows(state := self.state())
        with self.redis.pipeline() as reads:  # one moment, with no retry that steady traffic could make endless
            reads.hgetall(self.key("marks"))
            for window in windows:
                reads.lrange(self.key(f"rows:{window}"), 0, -1)
            marks, *lists = reads.execute()
        rows = responding.kept_rows(chunk for chunks in lists for chunk in chunks)
        ids = rows[self.watch.settings.id_column].to_pylist()
        return state, responding.with_outcomes(self.watch, rows, [orjson.loads(marks[name.encode()]) for name in ids])

    def link_campaign(self, alert_id: int, response: Response) -> None:
        """The campaign answers this alert and, if it is new, every other open one."""

        def work(pipe: Any, state: MonitorState) -> None:
            own = next((each for each in state.responses if each.campaign == response.campaign), None)
            if own is None:
                state.responses.append(own := response)
            for alert in state.alerts:
                if alert["id"] == alert_id or (alert["state"] == "open" and own is response):
                    alert["campaign"], own.alerts = own.campaign, sorted({*own.alerts, alert["id"]})
            pipe.multi()
            pipe.set(self.key("state"), json_bytes(state))

        self._transaction(work)

    def set_webhook(self, url: str, secret: str) -> None:
        def work(pipe: Any, _: MonitorState) -> None:
            pipe.multi()
            self.outbox(pipe).open(url, secret)

        self._transaction(work)

    def delete(self) -> None:
        def work(pipe: Any, state: MonitorState) -> None:
            parts = ["definition", "state", "marks", *(f"rows:{window}" for window in self._stored_windows(state))]
            pipe.multi()
            pipe.unlink(*map(self.key, parts))
            pipe.zrem(MONITORS, self.id)
            self.outbox(pipe).close()
            note_deletion(pipe)

        self._transaction(work)
