"""A campaign's connections in Redis. Each is one labeler, whose batches go to a URL or to Label Studio."""

import hashlib
from typing import Any

import orjson

from fairloop.arrays import Json
from fairloop.errors import NotFoundError
from fairloop.formats import FORMAT, json_bytes, migrated
from fairloop.phrases import timestamp
from fairloop.store.campaigns import no_campaign
from fairloop.store.connection import CHANGES, campaign_key
from fairloop.store.duties import schedule
from fairloop.store.outbox import Outbox
from fairloop.vendors.wire import origin

CONNECTION = "connection"  # the kind of duty
WEBHOOK, LABEL_STUDIO = "webhook", "label-studio"
HEALTHY: Json = {"failures": None, "error": None, "retry_at": None}

# KEYS start with the campaign's state and its connections. Once either is deleted, nothing is found or written.
_FIND = "return redis.call('EXISTS', KEYS[1]) == 1 and redis.call('HGET', KEYS[2], ARGV[1])"
_DEFINE = "return redis.call('EXISTS', KEYS[1]) == 1 and redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])"
_WRITE = """
if redis.call('EXISTS', KEYS[1]) == 0 or redis.call('HEXISTS', KEYS[2], ARGV[1]) == 0 then return end
for i = 2, #ARGV, 2 do
  if ARGV[i + 1] == 'null' then redis.call('HDEL', KEYS[3], ARGV[i])
  else redis.call('HSET', KEYS[3], ARGV[i], ARGV[i + 1]) end
end
"""


class Notes:
    """JSON values by name, kept while the connection exists. Writing None removes one."""

    def __init__(self, connection: "Connection", key: str) -> None:
        self._connection, self.key = connection, key

    def read(self) -> Json:
        stored = self._connection.redis.hgetall(self.key)
        return {name.decode(): orjson.loads(value) for name, value in stored.items()}

    def write(self, values: Json) -> None:
        if values:
            pairs = [part for name, value in values.items() for part in (name, orjson.dumps(value))]
            self._connection.run(_WRITE, [self.key], pairs)


class Connection:
    def __init__(self, redis: Any, campaign_id: str, connection_id: str) -> None:
        self.redis, self.campaign_id, self.id = redis, campaign_id, connection_id
        self._index = campaign_key(campaign_id, "connections")
        self.memory = Notes(self, campaign_key(campaign_id, f"connection:{connection_id}"))
        self.outbox = Outbox(redis, campaign_key(campaign_id, f"outbox:{connection_id}"))

    @classmethod
    def of(cls, redis: Any, campaign_id: str, labeler: str) -> "Connection":
        return cls(redis, campaign_id, hashlib.sha256(labeler.encode()).hexdigest()[:16])

    @classmethod
    def all(cls, redis: Any, campaign_id: str) -> list["Connection"]:
        return [
            cls(redis, campaign_id, name.decode()) for name in redis.hkeys(campaign_key(campaign_id, "connections"))
        ]

    def run(self, script: str, keys: list[str], arguments: list[Any]) -> Any:
        keys = [campaign_key(self.campaign_id, "state"), self._index, *keys]
        return self.redis.eval(script, len(keys), *keys, self.id, *arguments)

    def notes(self, name: str) -> Notes:
        """Notes that outlast a disconnection, so that connecting again takes up where it stopped."""
        return Notes(self, f"{self.memory.key}:{name}")

    def find(self) -> Json | None:
        """The definition, secrets included."""
        stored = self.run(_FIND, [], [])
        if stored is None:
            return None
        definition: Json = orjson.loads(stored)
        migrated(definition)
        return definition

    def definition(self) -> Json:
        if definition := self.find():
            return definition
        raise NotFoundError("The campaign has no such connection.")

    def define(self, definition: Json) -> None:
        stored = json_bytes(definition | {"format": FORMAT})
        if self.run(_DEFINE, [], [stored]) is None:
            raise no_campaign(self.campaign_id)
        if definition["kind"] == WEBHOOK:
            self.outbox.open(definition["url"], definition["secret"])
        self.memory.write(HEALTHY | {"rested_at": None})
        self.wake(definition["labeler"])

    def remove(self) -> None:
        self.redis.hdel(self._index, self.id)
        self.redis.delete(self.memory.key)
        self.outbox.close()

    def wake(self, labeler: str) -> None:
        """Have whichever gateway tends the connection look at it now."""
        schedule(self.redis, CONNECTION, f"{self.campaign_id} {self.id}")
        self.redis.publish(CHANGES, json_bytes({"campaign": self.campaign_id, "labeler": labeler}))

    def status(self, definition: Json) -> Json:
        """How the connection does, with no secret in it."""
        memory, delivery = self.memory.read(), self.outbox.status() or {}
        error = memory.get("error") or delivery.get("error")
        times = {name: timestamp(memory[name]) if name in memory else None for name in ("retry_at", "polled_at")}
        state = "failing" if error else "finished" if "rested_at" in memory else "working"
        return {
            "id": self.id,
            **{name: definition[name] for name in ("kind", "labeler", "size", "lease_seconds")},
            "to": origin(definition["url"]),
            "state": "disabled" if delivery.get("disabled") else state,
            "error": error,
            "failures": memory.get("failures", 0) + delivery.get("failures", 0),
            "retry_at": times["retry_at"] or delivery.get("retry_at"),
        } | (
            {
                "callback_url": definition["callback_url"],
                "batches": definition["batches"],
                "messages": {name: delivery.get(name, 0) for name in ("waiting", "delivered", "expired")},
            }
            if definition["kind"] == WEBHOOK
            else {
                "project_url": f"{definition['url']}/projects/{definition['project']}",
                "polled_at": times["polled_at"],
                "tasks": memory.get("tasks", {}),
            }
        )
