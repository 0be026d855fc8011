"""The trainer's share of simulations and refits.

They run in a child process of low priority, which lives only while there are any. So no campaign waits
behind one, and one that runs out of memory takes no campaign with it.
"""

import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress

from redis import RedisError

from fairloop.arrays import Json, one_thread, pack
from fairloop.errors import FairloopError
from fairloop.store.campaigns import Store
from fairloop.store.connection import connect
from fairloop.store.jobs import LEASE_SECONDS, Jobs, Part
from fairloop.store.replica import Replicas
from fairloop.strategies.refits import Refits

log = logging.getLogger(__name__)

_WATCH_SECONDS, _POLL_SECONDS, _IDLE_SECONDS = 0.5, 0.05, 120
_NICENESS = 10
_CHILD = [sys.executable, "-P", "-m", "fairloop_trainer", "jobs"]


def watch() -> None:
    """In a thread of the trainer: keep a child running for as long as parts are open."""
    jobs = Jobs(connect())
    while True:
        time.sleep(_WATCH_SECONDS)
        with suppress(RedisError):
            if jobs.any_open():
                # The pipe closes when the trainer dies, however it dies, and the child follows.
                with subprocess.Popen(_CHILD, stdin=subprocess.PIPE, process_group=0) as child:
                    child.wait()


class Runner:
    def __init__(self) -> None:
        self._store = Store()
        self._jobs, self._replicas = Jobs(self._store.redis), Replicas(self._store)
        self._part: Part | None = None

    def run(self) -> None:
        os.nice(_NICENESS)
        for duty in (self._renew, _follow_parent):
            threading.Thread(target=duty, daemon=True).start()
        last_work = time.monotonic()
        while time.monotonic() - last_work < _IDLE_SECONDS:
            self._part = None
            with suppress(RedisError):
                self._part = part = self._jobs.claim()
                if part:
                    self._attempt(part)
                    last_work = time.monotonic()
                    continue
            time.sleep(_POLL_SECONDS)

    def _attempt(self, part: Part) -> None:
        try:
            result = self._refit(part) if part.job["kind"] == "refits" else self._replay(part)
        except RedisError:
            raise
        except FairloopError as error:
            self._jobs.fail(part, str(error))
        except Exception as error:
            log.exception("A part of a %s job failed", part.job["kind"])
            self._jobs.fail(part, f"A trainer failed with {type(error).__name__}; its log has the details.")
        else:
            self._jobs.finish(part, result)

    def _refit(self, part: Part) -> Json:
        replica = self._replicas[part.job["campaign"]]
        replica.catch_up()
        with one_thread():
            return pack(Refits.from_json(part.job["refits"]).work(replica.data.view)(part.place))

    def _replay(self, part: Part) -> Json:
        from fairloop.simulation.comparison import Comparison
        from fairloop.simulation.running import replay_alone

        settings = Comparison(**part.job["comparison"]).settings_of(part.place)
        return replay_alone(self._store.tables.get(part.job["table"]), settings)

    def _renew(self) -> None:
        while True:
            time.sleep(LEASE_SECONDS / 5)
            with suppress(RedisError):
                if part := self._part:
                    self._jobs.renew(part)


def _follow_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)
