"""A Celery worker for one stage, with the thread that renews its lease and finds stalled work."""

import logging
import os
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from celery.exceptions import SecurityWarning
from celery.signals import worker_ready
from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown
from redis import RedisError

from fairloop.errors import FairloopError
from fairloop.store.campaigns import QUEUED_MILLISECONDS, Store
from fairloop.store.connection import QUEUES, campaign_key, check_at_start, due_key, heartbeat_key
from fairloop.store.replica import Replica, Replicas
from fairloop.store.turns import FencedError, Turn

log = logging.getLogger(__name__)

# Does what is due, and returns when it next has work even if nothing else happens.
Step = Callable[[Turn, Replica], float | None]

_TICK_SECONDS = 0.5
_TIDY_SECONDS = 5
_RETRY_SECONDS = 30
_DEADLINE_SECONDS = 3600
_MAX_ATTEMPTS = 5

# Campaigns that are due, yet neither leased nor queued: their message or their worker was lost.
# KEYS: due, the queue. ARGV: now, then a campaign's lease and its queued mark, as formats.
_STALLED = f"""
local stalled, is_empty = {{}}, redis.call('LLEN', KEYS[2]) == 0
for _, campaign in ipairs(redis.call('ZRANGEBYSCORE', KEYS[1], 0, ARGV[1])) do
  local lease, queued = string.format(ARGV[2], campaign), string.format(ARGV[3], campaign)
  if redis.call('EXISTS', lease) == 0 and (is_empty or redis.call('EXISTS', queued) == 0) then
    redis.call('SET', queued, 1, 'PX', {QUEUED_MILLISECONDS})
    table.insert(stalled, campaign)
  end
end
return stalled
"""


class _PromptConsumer(Consumer):  # type: ignore[misc]
    def ensure_connected(self, conn: Any) -> Any:
        """Celery's own pauses between tries grow to 32 s."""
        self.first_connection_attempt = False
        return conn.ensure_connection(interval_start=0.2, interval_step=0, interval_max=0.2, callback=maybe_shutdown)


class Worker:
    def __init__(self, stage: str, step: Step) -> None:
        self._stage, self._step = stage, step
        self._store = Store()
        self._replicas = Replicas(self._store)
        self._turn: Turn | None = None
        self._next_due = 0.0
        self._look_sooner = threading.Event()

    def run(self) -> None:
        def wake_up(campaign_id: str) -> None:
            self.take_turn(campaign_id)

        if not check_at_start():
            log.warning("Waiting for Redis")
            while not check_at_start():
                time.sleep(0.2)
        warnings.filterwarnings("ignore", category=SecurityWarning)  # its notice about running as root
        app = self._store.celery
        app.conf.worker_consumer = _PromptConsumer
        app.task(name=f"fairloop.{self._stage}")(wake_up)
        threading.Thread(target=self._keep_watch, daemon=True).start()
        worker_ready.connect(lambda **_: log.info("Ready"), weak=False)
        quiet = ["--without-mingle", "--without-gossip", "--without-heartbeat", "--loglevel=WARNING"]
        app.worker_main(["--quiet", "worker", "--pool=solo", f"--queues={self._stage}", *quiet])

    def take_turn(self, campaign_id: str) -> None:
        turn = Turn(self._store, self._stage, campaign_id)
        try:
            if turn.begin():
                self._turn = turn
                self._attempt(turn)
        except FencedError:
            log.warning("Lost the turn to another worker", extra={"campaign": campaign_id})
        except RedisError:
            log.warning("Redis is away; the turn will be taken again", extra={"campaign": campaign_id})
        finally:
            self._turn = None

    def _attempt(self, turn: Turn) -> None:
        try:
            if turn.attempt > _MAX_ATTEMPTS:  # or a campaign that kills its worker would starve the rest
                raise FairloopError(f"It died {_MAX_ATTEMPTS} times in a row on this campaign, perhaps out of memory.")
            replica = self._replicas[turn.campaign_id]
            next_due = self._step(turn, replica)
            turn.end(next_due)
        except (FencedError, RedisError):
            raise
        except Exception as error:
            log.exception("The step failed", extra={"campaign": turn.campaign_id})
            cause = str(error) if isinstance(error, FairloopError) else f"{type(error).__name__}: {error}"
            self._replicas.forget(turn.campaign_id)
            message = f"The {self._stage} failed, and will try again. {cause}".encode(errors="replace")
            turn.commit({f"error:{self._stage}": message}, notice={"labeler": None})
            turn.end(time.time() + _RETRY_SECONDS)
        else:
            if next_due and next_due < time.time() + _TICK_SECONDS:
                self._next_due = next_due
                self._look_sooner.set()

    def _keep_watch(self) -> None:
        tidied = time.monotonic()
        while True:
            if self._look_sooner.wait(_TICK_SECONDS):
                self._look_sooner.clear()
                time.sleep(max(0.0, self._next_due - time.time()))
            with suppress(RedisError):
                if turn := self._turn:
                    if time.monotonic() - turn.started > _DEADLINE_SECONDS:
                        log.error("The step hung, so the worker exits", extra={"campaign": turn.campaign_id})
                        os._exit(1)  # the solo pool cannot stop a task
                    turn.renew()
                if self._store.redis.pttl(heartbeat_key(self._stage)) < 3000:
                    self._store.redis.set(heartbeat_key(self._stage), 1, ex=5)
                self._reconcile()
                if time.monotonic() - tidied > _TIDY_SECONDS:
                    tidied = time.monotonic()
                    self._replicas.tidy()

    def _reconcile(self) -> None:
        formats = [campaign_key("%s", f"{part}:{self._stage}") for part in ("lease", "queued")]
        for stalled in self._store.run(_STALLED, [due_key(self._stage), QUEUES + self._stage], [time.time(), *formats]):
            self._store.wake(self._stage, stalled.decode())
