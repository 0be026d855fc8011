"""Campaigns in Redis: for each, a definition, a log of events, and the workers' state."""

import time
from typing import Any

import msgspec
from redis import RedisError

from fairloop.broker.connection import PREFIX, UNSYNCED, campaign_key, connect, run_script
from fairloop.broker.wake_ups import WAKE, wake
from fairloop.campaign import events
from fairloop.campaign.journal import Definition
from fairloop.errors import NotFoundError
from fairloop.formats import json_bytes
from fairloop.store import objects
from fairloop.store.acknowledged import Acknowledged
from fairloop.store.leases import SELECTOR, TRAINER, Queue, Task
from fairloop.store.matrices import MatrixStore
from fairloop.store.scores import ScoreStore
from fairloop.store.tables import TableStore, no_table
from fairloop.store.transit import Transit

CAMPAIGNS = f"{PREFIX}:campaigns"
DELETED_TABLES = f"{PREFIX}:deleted-tables"  # ids only: they stop a campaign from starting on a table that is going
LULL_SECONDS = 3.0  # for so long, work of the trainer's that nobody waits for is left to be done with its next

# Schedules a campaign's step, and wakes a worker if that is due now. `hasten` only brings forward one that is waiting.
MARK_DUE = f"""{WAKE}
local function mark_due(stage, due, leased, campaign, now, at)
  local is_sooner = redis.call('ZADD', due, 'LT', 'CH', at, campaign) == 1
  if is_sooner and at == now and not redis.call('ZSCORE', leased, campaign) then wake(stage) end
end
local function hasten(due, leased, campaign, now)
  if redis.call('ZSCORE', due, campaign) then mark_due('{TRAINER.name}', due, leased, campaign, now, now) end
end
"""
_HASTEN = f"{MARK_DUE} {UNSYNCED} hasten(KEYS[1], KEYS[2], ARGV[1], ARGV[2])"
# A request that must wait for the trainer leaves the selector alone, since the trainer calls it.
_APPEND = f"""{MARK_DUE}
local state, log, tables, deleted, trainer_due, trainer_leased, selector_due, selector_leased = unpack(KEYS)
local event, position, campaign, now, epoch, added_table, stage, at, needed_revision = unpack(ARGV)
if redis.call('HGET', state, 'epoch') ~= epoch then return 'gone' end
if added_table ~= '' then
  if redis.call('SISMEMBER', deleted, added_table) == 1 then return 'no table' end
  redis.call('SADD', tables, added_table)
end
local length = redis.call('RPUSH', log, event)
local earlier = length - 1 > tonumber(position) and redis.call('LRANGE', log, position, length - 2) or {{}}
if stage == '{TRAINER.name}' then
  mark_due(stage, trainer_due, trainer_leased, campaign, now, #earlier > 0 and now or at)
elseif (tonumber(redis.call('HGET', state, 'reached')) or math.huge) < tonumber(needed_revision) then
  hasten(trainer_due, trainer_leased, campaign, now)
elseif stage == '{SELECTOR.name}' then
  mark_due(stage, selector_due, selector_leased, campaign, now, now)
end
return {{earlier, acknowledge()}}
"""
# KEYS: state, the campaign's tables, the deleted ones, all campaigns, due. ARGV: campaign, now, definition, tables.
_CREATE = """
if redis.call('EXISTS', KEYS[1]) == 1 then return false end
for i = 4, #ARGV do if redis.call('SISMEMBER', KEYS[3], ARGV[i]) == 1 then return ARGV[i] end end
redis.call('HSET', KEYS[1], 'definition', ARGV[3], 'epoch', ARGV[2])
redis.call('SADD', KEYS[2], unpack(ARGV, 4))
redis.call('ZADD', KEYS[4], ARGV[2], ARGV[1])
redis.call('ZADD', KEYS[5], ARGV[2], ARGV[1])
"""
# KEYS: state, log. ARGV: the first and the last position, then fields.
_READ = """
return {redis.call('LRANGE', KEYS[2], ARGV[1], ARGV[2]), redis.call('HMGET', KEYS[1], 'epoch', unpack(ARGV, 3))}
"""
_FOR_SELECTOR = (events.BatchRequested, events.PauseSet)


class ReplacedError(RedisError):
    """The campaign was restored, or lost events, since this copy of it was made. Trying again is right."""


def no_campaign(campaign_id: str) -> NotFoundError:
    return NotFoundError(f"No campaign has the id {campaign_id[:64]!r}.")


class Notice(msgspec.Struct):
    """Published on CHANGES, to end the long polls of one labeler or of all."""

    campaign: str
    labeler: str | None = None

    def encode(self) -> bytes:
        return msgspec.json.encode(self)


class Store:
    def __init__(self, transfer: objects.Transfer = objects.transfer) -> None:
        self.redis: Any = connect()
        self.acknowledged = Acknowledged(self.redis)
        self.tables = TableStore(transfer=transfer)
        self.matrices = MatrixStore()
        self.scores = ScoreStore()
        self.transit = Transit(transfer)

    def run(self, script: str, keys: list[str], arguments: list[Any]) -> Any:
        return run_script(self.redis, script, keys, arguments)

    def create(self, campaign_id: str, definition: Definition) -> None:
        """If the campaign exists, it stays as it is."""
        own = [campaign_key(campaign_id, part) for part in ("state", "tables")]
        deleted = self.run(
            _CREATE,
            [*own, DELETED_TABLES, CAMPAIGNS, TRAINER.due_key],
            [campaign_id, definition.created_at, json_bytes(definition.to_json()), *definition.tables.values()],
        )
        if deleted:
            raise no_table(deleted.decode())
        self.wake(TRAINER)

    def campaign_ids(self) -> list[str]:
        """Newest first."""
        return [stored.decode() for stored in self.redis.zrevrange(CAMPAIGNS, 0, -1)]

    def read(
        self, campaign_id: str, position: int, *fields: str, epoch: bytes | None = None, limit: int = 0
    ) -> tuple[list[bytes], list[bytes | None]]:
        """The events after `position`, up to any `limit`, and some fields of the state, as of one moment."""
        keys = [campaign_key(campaign_id, "state"), campaign_key(campaign_id, "log")]
        last = position + limit - 1 if limit else -1
        stored, (found, *values) = self.acknowledged.run(_READ, keys, [position, last, *fields])
        if found is None:
            raise no_campaign(campaign_id)
        if epoch not in (None, found):
            raise ReplacedError
        return stored, values

    def fields(self, campaign_id: str, *names: str) -> list[bytes | None]:
        values: list[bytes | None] = self.redis.hmget(campaign_key(campaign_id, "state"), names)
        return values

    def append(
        self,
        campaign_id: str,
        epoch: bytes,
        position: int,
        event: events.Event,
        needed_revision: int = 0,
        trainer_in: float = 0,
    ) -> list[bytes]:
        """Store an event durably. Returns the events between `position` and it.

        The selector can do nothing about the event until the trainer has reached `needed_revision`. The trainer may
        leave it for `trainer_in` seconds, unless the log has grown.
        """
        queue = SELECTOR if isinstance(event, _FOR_SELECTOR) else TRAINER
        stage = "" if isinstance(event, events.StreamAdvanced) else queue.name
        state, log, tables = (campaign_key(campaign_id, part) for part in ("state", "log", "tables"))
        table_id = event.table if isinstance(event, events.RowsAdded) else ""
        now = time.time()
        timing = [stage, now + trainer_in, needed_revision]
        answer = self.acknowledged.run(
            _APPEND,
            [state, log, tables, DELETED_TABLES, *TRAINER.keys[:2], *SELECTOR.keys[:2]],
            [events.encode(event), position, campaign_id, now, epoch, table_id, *timing],
        )
        if answer == b"gone":
            raise ReplacedError if self.redis.exists(state) else no_campaign(campaign_id)
        if answer == b"no table":
            raise no_table(table_id)
        earlier, count = answer
        self.acknowledged.note(count)
        return list(earlier)

    def hasten_trainer(self, campaign_id: str) -> None:
        """Have the trainer do now what it has put off."""
        self.run(_HASTEN, TRAINER.keys, [campaign_id, time.time()])

    def accept_loss(self) -> int:
        """Go on with what Redis holds. Returns how many acknowledged changes it lacks."""
        if missing := self.acknowledged.missing():
            with self.redis.pipeline() as writes:
                for campaign_id in self.campaign_ids():
                    writes.hset(campaign_key(campaign_id, "state"), "epoch", time.time())  # cached copies know more
                    for queue in (TRAINER, SELECTOR):
                        Task(queue).schedule(writes, campaign_id)
                self.acknowledged.write_off(writes)
                writes.execute()
        return missing

    def wake(self, queue: Queue) -> None:
        """Have a worker look at the queue now. Without this, it finds a task that is due within 0.25 s."""
        wake(self.redis, queue.name)
