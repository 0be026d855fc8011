"""A campaign's connections in Redis: for each, its settings, its state and an outbox."""

import hashlib
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic

import msgspec
import orjson

from fairloop.broker.connection import campaign_key
from fairloop.errors import NotFoundError
from fairloop.formats import FORMAT, json_bytes, migrated
from fairloop.phrases import timestamp
from fairloop.store.campaigns import Store, no_campaign
from fairloop.store.erasing import note_deletion
from fairloop.store.leases import DUTIES, Task
from fairloop.store.outbox import Outbox
from fairloop.vendors.connections import (
    ConnectionSettings,
    ConnectionState,
    ConnectionStatus,
    State,
    WebhookSettings,
)
from fairloop.vendors.http import origin

SYNC = Task(DUTIES, "connection")

# KEYS start with the campaign's state and its connections. Once either is deleted, nothing is found or written.
_FIND = "return redis.call('EXISTS', KEYS[1]) == 1 and redis.call('HGET', KEYS[2], ARGV[1])"
_SAVE = "return redis.call('EXISTS', KEYS[1]) == 1 and redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])"
_WRITE = """
if redis.call('EXISTS', KEYS[1]) == 0 or redis.call('HEXISTS', KEYS[2], ARGV[1]) == 0 then return end
for i = 2, #ARGV, 2 do
  if ARGV[i + 1] == 'null' then redis.call('HDEL', KEYS[3], ARGV[i])
  else redis.call('HSET', KEYS[3], ARGV[i], ARGV[i + 1]) end
end
"""


@dataclass(frozen=True)
class StoredStruct(Generic[State]):
    """A struct in one of a connection's hashes, a field to a key."""

    connection: "Connection"
    name: str
    struct: type[State]

    def read(self) -> State:
        return msgspec.convert(self.connection.read_hash(self.name), self.struct)

    def write(self, **fields: object) -> None:
        keys = dict(zip(self.struct.__struct_fields__, self.struct.__struct_encode_fields__, strict=True))
        self.connection.write_hash(self.name, {keys[name]: value for name, value in fields.items()})


class Connection:
    def __init__(self, store: Store, campaign_id: str, connection_id: str) -> None:
        self.store, self.campaign_id, self.id = store, campaign_id, connection_id
        self.subject = f"{campaign_id} {connection_id}"  # of its task
        self._index = campaign_key(campaign_id, "connections")
        self.state = self.stored("", ConnectionState)
        self.outbox = Outbox(store.redis, campaign_key(campaign_id, f"outbox:{connection_id}"))

    @classmethod
    def of(cls, store: Store, campaign_id: str, labeler: str) -> "Connection":
        return cls(store, campaign_id, hashlib.sha256(labeler.encode()).hexdigest()[:16])

    def _run(self, script: str, keys: list[str], arguments: list[Any]) -> Any:
        keys = [campaign_key(self.campaign_id, "state"), self._index, *keys]
        return self.store.run(script, keys, [self.id, *arguments])

    def _key(self, name: str) -> str:
        return campaign_key(self.campaign_id, f"connection:{self.id}:{name}".removesuffix(":"))

    def stored(self, name: str, struct: type[State]) -> StoredStruct[State]:
        return StoredStruct(self, name, struct)

    def read_hash(self, name: str) -> dict[str, object]:
        return {key.decode(): orjson.loads(value) for key, value in self.store.redis.hgetall(self._key(name)).items()}

    def write_hash(self, name: str, values: Mapping[str, object]) -> None:
        if values:
            pairs = [part for key, value in values.items() for part in (key, json_bytes(value))]
            self._run(_WRITE, [self._key(name)], pairs)

    def find(self) -> ConnectionSettings | None:
        """The settings, secrets included; None if there is no such connection."""
        stored = self._run(_FIND, [], [])
        settings: ConnectionSettings | None = stored and msgspec.convert(
            migrated(orjson.loads(stored)), ConnectionSettings
        )
        return settings

    def settings(self) -> ConnectionSettings:
        if settings := self.find():
            return settings
        raise NotFoundError("The campaign has no such connection.")

    def save(self, settings: ConnectionSettings) -> None:
        if self._run(_SAVE, [], [json_bytes(msgspec.to_builtins(settings) | {"format": FORMAT})]) is None:
            raise no_campaign(self.campaign_id)
        if isinstance(settings, WebhookSettings):
            self.outbox.open(settings.url, settings.secret)
        self.mark_healthy(None)
        self.sync_now()

    def mark_healthy(self, finished_position: int | None) -> None:
        self.state.write(failures=None, error=None, retry_at=None, finished_position=finished_position)

    def remove(self) -> None:
        self.store.redis.hdel(self._index, self.id)
        self.store.redis.delete(self._key(""))
        self.outbox.close()
        note_deletion(self.store.redis)
        self.sync_now()  # which ends its task

    def sync_now(self) -> None:
        SYNC.schedule(self.store.redis, self.subject)
        self.store.wake(DUTIES)

    def poll_now(self) -> None:
        self.state.write(poll_request=secrets.token_hex(8))
        self.sync_now()

    def status(self, settings: ConnectionSettings) -> ConnectionStatus:
        state, delivery = self.state.read(), self.outbox.state()
        error, retry_at = state.error or delivery.error or None, state.retry_at or delivery.retry_at
        progress = "failing" if error else "working" if state.finished_position is None else "finished"
        status = ConnectionStatus(
            id=self.id,
            kind=settings.kind,
            labeler=settings.labeler,
            size=settings.size,
            lease_seconds=settings.lease_seconds,
            to=origin(settings.url),
            state="disabled" if delivery.disabled else progress,
            error=error,
            failures=state.failures + delivery.failures,
            retry_at=timestamp(retry_at) if retry_at else None,
        )
        if isinstance(settings, WebhookSettings):
            status["callback_url"], status["batches"] = settings.callback_url, settings.batches
            status["messages"] = self.outbox.counts(delivery)
        else:
            status["project_url"], status["tasks"] = f"{settings.url}/projects/{settings.project}", state.tasks
            status["polled_at"] = timestamp(state.polled_at) if state.polled_at else None
        return status


def connections_of(store: Store, campaign_id: str) -> list[Connection]:
    names = store.redis.hkeys(campaign_key(campaign_id, "connections"))
    return [Connection(store, campaign_id, name.decode()) for name in names]


def sync_connections(store: Store, campaign_id: str) -> None:
    """Have a campaign's connections see what has changed in it."""
    if connections := connections_of(store, campaign_id):
        with store.redis.pipeline() as writes:
            for connection in connections:
                SYNC.schedule(writes, connection.subject)
            writes.execute()
        store.wake(DUTIES)


def connection_statuses(store: Store, campaign_id: str) -> list[ConnectionStatus]:
    statuses = [each.status(settings) for each in connections_of(store, campaign_id) if (settings := each.find())]
    return sorted(statuses, key=lambda status: status["labeler"])
