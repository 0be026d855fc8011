"""A step of the trainer or the selector on one campaign, which writes only while it holds its lease."""

import logging
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable

from redis import RedisError

from fairloop.broker.connection import CHANGES, campaign_key, timings_key
from fairloop.campaign.events import Event, encode
from fairloop.errors import FairloopError
from fairloop.store.campaigns import MARK_DUE, Notice, Store
from fairloop.store.connections import sync_connections
from fairloop.store.journal import RedisJournal
from fairloop.store.leases import SELECTOR, TRAINER, FencedError, Lease
from fairloop.store.runner import RETRY_SECONDS, Context, Handler

log = logging.getLogger(__name__)

TIMING_BOUNDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)  # seconds
_MAX_ATTEMPTS = 5

_COMMIT = f"""{MARK_DUE}
local state, log, timings, other_due, other_leased = unpack(KEYS)
local campaign, now, other, other_at, position, event, seconds, bucket, notice = unpack(ARGV, 1, 9)
if other_at ~= '' and position ~= '' and redis.call('LLEN', log) > tonumber(position) then other_at = now end
for i = 10, #ARGV, 2 do
  if ARGV[i + 1] == '' then redis.call('HDEL', state, ARGV[i]) else redis.call('HSET', state, ARGV[i], ARGV[i + 1]) end
end
if event ~= '' then
  redis.call('RPUSH', log, event)
  redis.call('HINCRBY', timings, bucket, 1)
  redis.call('HINCRBYFLOAT', timings, 'sum', seconds)
end
if notice ~= '' then redis.call('PUBLISH', '{CHANGES}', notice) end
if other_at ~= '' then mark_due(other, other_due, other_leased, campaign, now, other_at) end
"""


class Step:
    def __init__(self, store: Store, lease: Lease) -> None:
        self._store, self._lease = store, lease
        self._last_commit = time.monotonic()

    def commit(
        self,
        fields: dict[str, bytes],
        event: Event | None = None,
        *,
        drop: Iterable[str] = (),
        other_in: float | None = None,
        position: int | None = None,
        notice: Notice | None = None,
    ) -> None:
        """Write state and an event at once. `notice` tells the gateways which long polls to end.

        The other step is due in `other_in` seconds, or at once if the log has grown past a given `position`.
        """
        campaign_id, own, now = self._lease.subject, self._lease.queue, time.time()
        other = SELECTOR if own == TRAINER else TRAINER
        keys = [campaign_key(campaign_id, "state"), campaign_key(campaign_id, "log"), timings_key(own.name)]
        pairs = [part for pair in (fields | dict.fromkeys(drop, b"")).items() for part in pair]
        seconds = time.monotonic() - self._last_commit
        arguments = [
            campaign_id, now, other.name, "" if other_in is None else now + other_in,
            "" if position is None else position, encode(event) if event else b"",
            seconds, bisect_left(TIMING_BOUNDS, seconds), notice.encode() if notice else b"", *pairs,
        ]  # fmt: skip
        self._lease.commit(self._store.redis, _COMMIT, [*keys, *other.keys], arguments)
        self._last_commit = time.monotonic()


def step_handler(work: Callable[[Step, RedisJournal], float | None]) -> Handler:
    """Run `work` on the task's campaign. If it fails, the campaign's status gives the cause until it succeeds."""

    def handle(context: Context, lease: Lease) -> float | None:
        step, campaign_id, stage = Step(context.store, lease), lease.subject, lease.queue.name
        try:
            if lease.attempt > _MAX_ATTEMPTS:
                raise FairloopError(f"It died {_MAX_ATTEMPTS} times in a row on this campaign, perhaps out of memory.")
            next_due = work(step, context.journals[campaign_id])
            sync_connections(context.store, campaign_id)  # whatever changes a campaign leads to a step
            return next_due
        except (FencedError, RedisError):
            raise
        except Exception as error:
            context.journals.forget(campaign_id)
            if context.store.fields(campaign_id, "epoch") == [None]:  # it was deleted
                return None
            log.exception("The step failed", extra={"campaign": campaign_id})
            cause = str(error) if isinstance(error, FairloopError) else f"{type(error).__name__}: {error}"
            message = f"The {stage} failed, and will try again. {cause}".encode(errors="replace")
            step.commit({f"error:{stage}": message}, notice=Notice(campaign_id))
            return time.time() + RETRY_SECONDS

    return handle
