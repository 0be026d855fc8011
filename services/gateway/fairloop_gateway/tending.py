"""The gateway's two duties: delivering an outbox, and tending a connection."""

import logging
import time
from contextlib import suppress

import gevent
from redis import RedisError
from werkzeug.exceptions import Gone

from fairloop.arrays import Json
from fairloop.store.outbox import ANSWER_SECONDS, Outbox
from fairloop.vendors.connections import HEALTHY, WEBHOOK, Connection
from fairloop.vendors.desk import Desk
from fairloop.vendors.label_studio.sync import Sync
from fairloop.vendors.push import Push
from fairloop.vendors.wire import VendorError, back_off
from fairloop_gateway.background import look_now
from fairloop_gateway.context import context, current
from fairloop_gateway.polling import next_batch

log = logging.getLogger(__name__)

_LOOK_SECONDS = 1
_REST_SECONDS = 60  # between looks at a finished campaign, which may get corrections or more budget
_MAX_PAUSE_SECONDS = 60
_MAX_STEP_SECONDS = 3600


def deliver(key: str) -> float | None:
    outbox = Outbox(context().store.redis, key)
    while True:
        try:
            # A socket's timeout starts anew with each byte, so an answer that trickles needs a deadline too.
            with gevent.Timeout(3 * ANSWER_SECONDS, VendorError("The receiver's answer never ended.")):
                due = outbox.deliver()
        except VendorError as error:
            outbox.note_failure(error)
            continue
        if due is None or due > time.time():
            return due


def desk_of(connection: Connection, definition: Json) -> Desk:
    campaign_id, labeler = connection.campaign_id, definition["labeler"]

    def poll() -> Json | None:
        with suppress(Gone):
            if connection.find():  # it may have been removed while the vendor took its time
                return next_batch(campaign_id, labeler, 0, definition["size"], definition["lease_seconds"])
        return None

    return Desk(labeler, lambda: current(campaign_id), poll)


def tend(subject: str) -> float | None:
    connection = Connection(context().store.redis, *subject.split())
    definition = connection.find()
    if definition is None:
        return None
    retry_at: float = connection.memory.read().get("retry_at", 0)
    if retry_at > time.time():
        return retry_at
    try:
        return _keep_in_step(connection, definition)
    except RedisError:
        raise
    except Exception as error:
        is_current = connection.find() == definition
        return _note_failure(connection, error) if is_current else time.time()


def _note_failure(connection: Connection, error: Exception) -> float:
    failures, is_theirs = connection.memory.read().get("failures", 0) + 1, isinstance(error, VendorError)
    # Any other message may quote a row.
    cause = str(error) if is_theirs else f"The gateway failed with {type(error).__name__}; its log has the details."
    if failures == 1 or not is_theirs:
        about = {"campaign": connection.campaign_id, "connection": connection.id}
        log.warning("A connection is failing. %s", cause, exc_info=not is_theirs, extra=about)
    retry_at = time.time() + back_off(failures, _MAX_PAUSE_SECONDS, getattr(error, "retry_after", 0))
    connection.memory.write({"failures": failures, "error": cause, "retry_at": retry_at})
    return retry_at


def _keep_in_step(connection: Connection, definition: Json) -> float:
    """Until the campaign finishes or the definition changes."""
    campaign_id, desk = connection.campaign_id, desk_of(connection, definition)
    connector = (Push if definition["kind"] == WEBHOOK else Sync)(connection, definition, desk)
    was_woken = True
    with context().waiters.watching(campaign_id, desk.labeler) as news:
        while connection.find() == definition:
            news.clear()
            memory = connection.memory.read()
            rested_at = memory.get("rested_at")
            with gevent.Timeout(_MAX_STEP_SECONDS, VendorError("The vendor's answer never ended.")):
                connector.collect()
                if rested_at is None or context().store.read(campaign_id, rested_at)[0]:
                    desk.refresh()
                    ledger = desk.replica.ledger
                    rested_at = ledger.position if ledger.finished else None
                    connector.deliver()
            if "error" in memory or rested_at != memory.get("rested_at"):
                connection.memory.write(HEALTHY | {"rested_at": rested_at})
            if rested_at is not None:
                return time.time() + _REST_SECONDS
            if was_woken:  # there may be a new message to deliver
                look_now.set()
            was_woken = news.wait(_LOOK_SECONDS)
    return time.time()
