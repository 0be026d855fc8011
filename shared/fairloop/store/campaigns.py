"""Campaigns in Redis: for each, a definition, a log of events, and the workers' state."""

import time
import uuid
from typing import Any

from redis import RedisError

from fairloop.arrays import Json
from fairloop.campaign import events
from fairloop.errors import NotFoundError
from fairloop.formats import json_bytes
from fairloop.store.connection import PREFIX, SELECTOR, TRAINER, campaign_key, connect, due_key
from fairloop.store.matrices import MatrixStore
from fairloop.store.queue import celery_app, wake
from fairloop.store.tables import TableStore, no_table

CAMPAIGNS = f"{PREFIX}:campaigns"
DELETED_TABLES = f"{PREFIX}:deleted-tables"  # ids only: they stop a campaign from starting on a table that is going
QUEUED_MILLISECONDS = 10_000  # how long a wake-up that was sent counts as on its way

# Marks a stage as due. It answers 1 if a wake-up is needed: none is queued, and no turn is under way.
# A turn that is under way finds `again` as it ends.
MARK_DUE = f"""
local function mark_due(first_key, campaign, now)
  local due, queued, lease, again = unpack(KEYS, first_key)
  redis.call('ZADD', due, 'LT', now, campaign)
  redis.call('SET', again, 1)
  if redis.call('EXISTS', lease) == 1 then return 0 end
  return redis.call('SET', queued, 1, 'NX', 'PX', {QUEUED_MILLISECONDS}) and 1 or 0
end
"""
# KEYS: state, log, then `stage_keys`, the campaign's tables and the deleted ones.
# ARGV: event, position, campaign, now, epoch, the table that the event adds ('' for none), and whether it gives work.
_APPEND = (
    MARK_DUE
    + """
if redis.call('HGET', KEYS[1], 'epoch') ~= ARGV[5] then return 'gone' end
if ARGV[6] ~= '' then
  if redis.call('SISMEMBER', KEYS[8], ARGV[6]) == 1 then return 'no table' end
  redis.call('SADD', KEYS[7], ARGV[6])
end
local length = redis.call('RPUSH', KEYS[2], ARGV[1])
local earlier = length - 1 > tonumber(ARGV[2]) and redis.call('LRANGE', KEYS[2], ARGV[2], length - 2) or {}
return {ARGV[7] == '1' and mark_due(3, ARGV[3], ARGV[4]) or 0, earlier}
"""
)
# KEYS: state, the campaign's tables, the deleted ones, all campaigns, due. ARGV: campaign, now, definition, tables.
_CREATE = """
if redis.call('EXISTS', KEYS[1]) == 1 then return false end
for i = 4, #ARGV do if redis.call('SISMEMBER', KEYS[3], ARGV[i]) == 1 then return ARGV[i] end end
redis.call('HSET', KEYS[1], 'definition', ARGV[3], 'epoch', ARGV[2])
redis.call('SADD', KEYS[2], unpack(ARGV, 4))
redis.call('ZADD', KEYS[4], ARGV[2], ARGV[1])
redis.call('ZADD', KEYS[5], ARGV[2], ARGV[1])
"""
# KEYS: state, log. ARGV: position, then fields.
_READ = """
return {redis.call('LRANGE', KEYS[2], ARGV[1], -1), redis.call('HMGET', KEYS[1], 'epoch', unpack(ARGV, 2))}
"""
_FOR_SELECTOR = (events.BatchRequested, events.PauseSet)


class ReplacedError(RedisError):
    """The campaign was restored from a backup since this copy of it was made. Trying again is right."""


def no_campaign(campaign_id: str) -> NotFoundError:
    return NotFoundError(f"No campaign has the id {campaign_id[:64]!r}.")


def stage_keys(stage: str, campaign_id: str) -> list[str]:
    """The keys that `mark_due` takes."""
    return [due_key(stage), *(campaign_key(campaign_id, f"{part}:{stage}") for part in ("queued", "lease", "again"))]


class Store:
    def __init__(self) -> None:
        self.redis: Any = connect()
        self.tables = TableStore()
        self.matrices = MatrixStore()
        self.celery = celery_app()
        self._scripts: dict[str, Any] = {}

    def run(self, script: str, keys: list[str], arguments: list[Any]) -> Any:
        """Run a Lua script, which Redis does as one step."""
        if script not in self._scripts:
            self._scripts[script] = self.redis.register_script(script)
        return self._scripts[script](keys, arguments)

    def create(self, definition: Json, campaign_id: str | None = None) -> str:
        """`definition` holds the `plan` and, under `tables`, the id of each table by its role.

        If the campaign exists, it stays as it is.
        """
        campaign_id, now = campaign_id or uuid.uuid4().hex, time.time()
        own = [campaign_key(campaign_id, part) for part in ("state", "tables")]
        deleted = self.run(
            _CREATE,
            [*own, DELETED_TABLES, CAMPAIGNS, due_key(TRAINER)],
            [campaign_id, now, json_bytes(definition | {"created_at": now}), *definition["tables"].values()],
        )
        if deleted:
            raise no_table(deleted.decode())
        self.wake(TRAINER, campaign_id)
        return campaign_id

    def campaign_ids(self) -> list[str]:
        """Newest first."""
        return [stored.decode() for stored in self.redis.zrevrange(CAMPAIGNS, 0, -1)]

    def read(
        self, campaign_id: str, position: int, *fields: str, epoch: bytes | None = None
    ) -> tuple[list[bytes], list[bytes | None]]:
        """The events after `position` and some fields of the state, as of one moment."""
        keys = [campaign_key(campaign_id, "state"), campaign_key(campaign_id, "log")]
        stored, (found, *values) = self.run(_READ, keys, [position, *fields])
        if found is None:
            raise no_campaign(campaign_id)
        if epoch not in (None, found):
            raise ReplacedError
        return stored, values

    def fields(self, campaign_id: str, *names: str) -> list[bytes | None]:
        values: list[bytes | None] = self.redis.hmget(campaign_key(campaign_id, "state"), names)
        return values

    def append(self, campaign_id: str, epoch: bytes, position: int, event: events.Event) -> list[bytes]:
        """Store an event durably. Returns the events between `position` and it."""
        stage = SELECTOR if isinstance(event, _FOR_SELECTOR) else TRAINER
        state, log, tables = (campaign_key(campaign_id, part) for part in ("state", "log", "tables"))
        table_id = event.table if isinstance(event, events.RowsAdded) else ""
        answer = self.run(
            _APPEND,
            [state, log, *stage_keys(stage, campaign_id), tables, DELETED_TABLES],
            [
                events.encode(event),
                position,
                campaign_id,
                time.time(),
                epoch,
                table_id,
                int(not isinstance(event, events.StreamAdvanced)),
            ],
        )
        if answer == b"gone":
            raise ReplacedError if self.redis.exists(state) else no_campaign(campaign_id)
        if answer == b"no table":
            raise no_table(table_id)
        should_wake, earlier = answer
        if should_wake:
            self.wake(stage, campaign_id)
        return list(earlier)

    def wake(self, stage: str, campaign_id: str) -> None:
        wake(self.celery, stage, campaign_id)
