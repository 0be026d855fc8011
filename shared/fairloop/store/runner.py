"""A process that runs tasks for a worker, which holds their leases. It keeps the campaigns that it has opened."""

import logging
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from threading import Lock

import msgspec
import pyarrow as pa
from redis import RedisError

from fairloop.campaign.operations import Operations
from fairloop.store.campaigns import Store
from fairloop.store.journal import JournalCache
from fairloop.store.leases import FencedError, Lease, Task
from fairloop.strategies import strategy_named

log = logging.getLogger(__name__)

RETRY_SECONDS = 30
_TIDY_SECONDS = 5


class Context:
    """What the tasks of one process share."""

    def __init__(self) -> None:
        self.store = Store()
        self.journals = JournalCache(self.store)

    def campaign(self, campaign_id: str) -> Operations:
        return Operations(self.journals[campaign_id])


# Does a task's work, and returns when it is next due; None for never, until it is scheduled again.
Handler = Callable[[Context, Lease], float | None]


class Outcome(msgspec.Struct):
    token: str
    next_due: float | None = None
    is_abandoned: bool = False  # the lease is left to run out, and the task is then claimed again


def preload() -> None:
    """Import what campaigns load on use, once for all the processes that a worker forks."""
    import sklearn.ensemble  # noqa: F401

    strategy_named("auto")
    with suppress(OSError):  # it lacks OpenMP, which a fit explains
        import lightgbm  # noqa: F401


def run_tasks(pipe: Connection, handlers: Mapping[Task, Handler], threads: int, niceness: int) -> None:
    """Run each lease that comes through the pipe and answer with its outcome, until the worker closes it."""
    os.nice(niceness)
    context, pool, sending, tidied_at = Context(), ThreadPoolExecutor(threads), Lock(), time.monotonic()

    def run(lease: Lease) -> None:
        outcome = _attempt(context, handlers, lease)
        with sending:
            pipe.send_bytes(msgspec.json.encode(outcome))

    def tidy() -> None:
        with suppress(RedisError):
            context.journals.tidy()
        pa.default_memory_pool().release_unused()

    tidying = pool.submit(lambda: None)
    with suppress(EOFError, ConnectionError):
        while True:
            if pipe.poll(_TIDY_SECONDS):
                pool.submit(run, msgspec.json.decode(pipe.recv_bytes(), type=Lease))
            if time.monotonic() - tidied_at >= _TIDY_SECONDS and tidying.done():
                tidying, tidied_at = pool.submit(tidy), time.monotonic()


def _attempt(context: Context, handlers: Mapping[Task, Handler], lease: Lease) -> Outcome:
    about = {"task": lease.name}
    try:
        return Outcome(lease.token, handlers[Task(lease.queue, lease.kind)](context, lease))
    except FencedError:
        log.warning("Lost the lease, so the work is void", extra=about)
    except RedisError:
        log.warning("Redis is away; the task will run again", extra=about)
    except BaseException:  # the pool would keep it unseen, and the worker would wait for an outcome
        log.exception("The task failed, and will run again", extra=about)
        return Outcome(lease.token, time.time() + RETRY_SECONDS)
    return Outcome(lease.token, is_abandoned=True)
