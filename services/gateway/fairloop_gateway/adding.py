"""Adding rows to a campaign: one request at a time, since each is checked against all rows before it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import gevent
import pyarrow as pa
from redis import RedisError
from werkzeug.exceptions import ServiceUnavailable

from fairloop.campaign import requests
from fairloop.campaign.plan import POOL
from fairloop.errors import InputError, NotFoundError, field_errors
from fairloop.store.connection import campaign_key
from fairloop.store.replica import Replica
from fairloop_gateway.context import context, current, offload

_LOCK_SECONDS = 3
_PATIENCE_SECONDS = 30


def named_table(table_id: str, field: str) -> pa.Table:
    """The stored table that a field of the request names."""
    with field_errors(field):
        try:
            return offload(context().store.tables.get, table_id)
        except NotFoundError as error:
            raise InputError(str(error)) from None


def _busy() -> ServiceUnavailable:
    return ServiceUnavailable("Another request is adding rows to this campaign. Send this again.", retry_after=1)


def _keep(lock: Any) -> None:
    while True:
        gevent.sleep(_LOCK_SECONDS / 3)
        with suppress(RedisError):
            lock.reacquire()


@contextmanager
def adding_rows(campaign_id: str) -> Iterator[Replica]:
    """The campaign as it stands, to which no other request adds rows during the block."""
    key = campaign_key(current(campaign_id).id, "lease:rows")
    lock = context().store.redis.lock(key, timeout=_LOCK_SECONDS, sleep=0.01, thread_local=False)
    if not lock.acquire(blocking_timeout=_PATIENCE_SECONDS):
        raise _busy()
    keeper = gevent.spawn(_keep, lock)
    try:
        yield current(campaign_id)
    finally:
        keeper.kill()
        with suppress(RedisError):
            lock.release()


def add_rows(
    replica: Replica,
    table: pa.Table,
    origin: str = POOL,
    keep: list[str | None] | None = None,
    *,
    table_id: str | None = None,
) -> None:
    """Check, store and record the rows, inside `adding_rows`. `table_id` says that they are stored already."""
    follows = len(replica.ledger.added.tables)
    offload(replica.data.extended, table, origin)
    table_id = table_id or offload(replica.store.tables.put, table)
    event = requests.added_rows(table_id, offload(replica.plan.labels_of, table), time.time(), follows, origin, keep)
    replica.record(event)
    if table_id not in replica.ledger.added.tables:  # the lock lapsed, and other rows came first
        raise _busy()
