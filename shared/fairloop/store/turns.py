"""A worker's turn at a campaign: a short lease, and commits that a later turn fences off."""

import time
import uuid
from bisect import bisect_left
from collections.abc import Iterable

from fairloop.arrays import Json
from fairloop.campaign.events import Event, encode
from fairloop.formats import json_bytes
from fairloop.store.campaigns import MARK_DUE, Store, stage_keys
from fairloop.store.connection import CHANGES, SELECTOR, TRAINER, campaign_key, timings_key

LEASE_MILLISECONDS = 2000
TIMING_BOUNDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)  # seconds

_NAMES = (
    MARK_DUE
    + """
local state, log, due, queued, lease, again = unpack(KEYS)
local OWN, OTHER, timings = 3, 7, KEYS[11]
local stage, campaign, owner = ARGV[1], ARGV[2], ARGV[3]
local fence, unfinished = 'fence:' .. stage, 'unfinished:' .. stage
"""
)
# The fence holds the owner of the latest turn, so that it cannot repeat when a campaign is restored.
_BEGIN = (
    _NAMES
    + """
redis.call('DEL', queued)
if redis.call('EXISTS', state) == 0 then redis.call('ZREM', due, campaign) return false end
local holder = redis.call('GET', lease)
if (holder and holder ~= owner) or not redis.call('ZSCORE', due, campaign) then return false end
redis.call('DEL', again)
redis.call('SET', lease, owner, 'PX', ARGV[4])
redis.call('HSET', state, fence, owner .. ':0')
return redis.call('HINCRBY', state, unfinished, 1)
"""
)
# A lease that lapsed while no other turn began is taken up again.
_RENEW = (
    _NAMES
    + """
if string.sub(redis.call('HGET', state, fence) or '', 1, #owner) == owner then
  redis.call('SET', lease, owner, 'PX', ARGV[4])
end
"""
)
_COMMIT = (
    _NAMES
    + """
local commits, now, wake_other, event, seconds, bucket, channel, notice = unpack(ARGV, 4, 11)
if redis.call('HGET', state, fence) ~= owner .. ':' .. commits then return false end
redis.call('HSET', state, fence, owner .. ':' .. (commits + 1))
for i = 12, #ARGV, 2 do
  if ARGV[i + 1] == '' then redis.call('HDEL', state, ARGV[i]) else redis.call('HSET', state, ARGV[i], ARGV[i + 1]) end
end
if event ~= '' then
  redis.call('RPUSH', log, event)
  redis.call('HINCRBY', timings, bucket, 1)
  redis.call('HINCRBYFLOAT', timings, 'sum', seconds)
end
if notice ~= '' then redis.call('PUBLISH', channel, notice) end
return wake_other == '1' and mark_due(OTHER, campaign, now) or 0
"""
)
_END = (
    _NAMES
    + """
local now, next_due = ARGV[4], tonumber(ARGV[5])
if string.sub(redis.call('HGET', state, fence) or '', 1, #owner) ~= owner then return 0 end
redis.call('HDEL', state, fence, unfinished)
redis.call('DEL', lease)
redis.call('ZREM', due, campaign)
if redis.call('EXISTS', again) == 1 or (next_due and next_due <= tonumber(now)) then
  return mark_due(OWN, campaign, now)
end
if next_due then redis.call('ZADD', due, ARGV[5], campaign) end
return 0
"""
)


class FencedError(Exception):
    """Another worker has begun a turn since this one did, so this one's work is void."""


class Turn:
    def __init__(self, store: Store, stage: str, campaign_id: str) -> None:
        self.store, self.stage, self.campaign_id = store, stage, campaign_id
        self.started = self._last_commit = time.monotonic()
        self.attempt = 0  # turns in a row that began and never ended, this one included
        self._other = SELECTOR if stage == TRAINER else TRAINER
        self._keys = [campaign_key(campaign_id, part) for part in ("state", "log")]
        self._keys += [*stage_keys(stage, campaign_id), *stage_keys(self._other, campaign_id), timings_key(stage)]
        self._owner = uuid.uuid4().hex
        self._commits = 0

    def _run(self, script: str, *arguments: object) -> int | None:
        result: int | None = self.store.run(script, self._keys, [self.stage, self.campaign_id, self._owner, *arguments])
        return result

    def begin(self) -> bool:
        """False if nothing is due, or if another worker has the turn; it will see what is new when it ends."""
        self.attempt = self._run(_BEGIN, LEASE_MILLISECONDS) or 0
        return bool(self.attempt)

    def renew(self) -> None:
        self._run(_RENEW, LEASE_MILLISECONDS)

    def commit(
        self,
        fields: dict[str, bytes],
        event: Event | None = None,
        *,
        drop: Iterable[str] = (),
        wake_other: bool = False,
        notice: Json | None = None,
    ) -> None:
        """Write state and an event at once. `notice` tells the gateways which long polls to end."""
        pairs = [part for pair in (fields | dict.fromkeys(drop, b"")).items() for part in pair]
        message = b"" if notice is None else json_bytes(notice | {"campaign": self.campaign_id})
        seconds = time.monotonic() - self._last_commit
        should_wake = self._run(
            _COMMIT, self._commits, time.time(), int(wake_other), encode(event) if event else b"",
            seconds, bisect_left(TIMING_BOUNDS, seconds), CHANGES, message, *pairs,
        )  # fmt: skip
        if should_wake is None:
            raise FencedError
        self._commits, self._last_commit = self._commits + 1, time.monotonic()
        if should_wake:
            self.store.wake(self._other, self.campaign_id)

    def end(self, next_due: float | None) -> None:
        """Give up the lease. If more has become due meanwhile, queue again, behind other campaigns."""
        if self._run(_END, time.time(), "" if next_due is None else next_due):
            self.store.wake(self.stage, self.campaign_id)
