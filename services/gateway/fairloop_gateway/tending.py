"""The gateway's two duties: delivering an outbox, and tending a connection."""

import logging
import time
from contextlib import suppress

import gevent
from redis import RedisError
from werkzeug.exceptions import Gone

from fairloop.arrays import Json
from fairloop.store.connections import Connection
from fairloop.store.outbox import Outbox
from fairloop.vendors.connections import ConnectionSettings, WebhookSettings
from fairloop.vendors.http import VendorError, back_off
from fairloop.vendors.label_studio.sync import ProjectSync
from fairloop.vendors.push import WebhookPush
from fairloop.vendors.session import LabelerSession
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
    while (due := outbox.deliver()) is not None and due <= time.time():
        pass
    return due


def session_of(connection: Connection, settings: ConnectionSettings) -> LabelerSession:
    campaign_id = connection.campaign_id

    def poll() -> Json | None:
        with suppress(Gone):
            if connection.find():  # it may have been removed while the vendor took its time
                return next_batch(campaign_id, settings.labeler, 0, settings.size, settings.lease_seconds)
        return None

    return LabelerSession(settings.labeler, lambda: current(campaign_id), poll)


def tend(subject: str) -> float | None:
    connection = Connection(context().store.redis, *subject.split())
    settings = connection.find()
    if settings is None:
        return None
    if (retry_at := connection.state.read().retry_at or 0) > time.time():
        return retry_at
    try:
        return _keep_in_step(connection, settings)
    except RedisError:
        raise
    except Exception as error:
        return _note_failure(connection, error) if connection.find() == settings else time.time()


def _note_failure(connection: Connection, error: Exception) -> float:
    failures, is_theirs = connection.state.read().failures + 1, isinstance(error, VendorError)
    # Any other message may quote a row.
    cause = str(error) if is_theirs else f"The gateway failed with {type(error).__name__}; its log has the details."
    if failures == 1 or not is_theirs:
        about = {"campaign": connection.campaign_id, "connection": connection.id}
        log.warning("A connection is failing. %s", cause, exc_info=not is_theirs, extra=about)
    retry_at = time.time() + back_off(failures, _MAX_PAUSE_SECONDS, getattr(error, "retry_after", 0))
    connection.state.write(failures=failures, error=cause, retry_at=retry_at)
    return retry_at


def _keep_in_step(connection: Connection, settings: ConnectionSettings) -> float:
    """Until the campaign finishes or the settings changes."""
    campaign_id, desk = connection.campaign_id, session_of(connection, settings)
    connector = (
        WebhookPush(connection, settings, desk, connection.outbox)
        if isinstance(settings, WebhookSettings)
        else ProjectSync(connection, settings, desk)
    )
    was_woken = True
    with context().waiters.watching(campaign_id, desk.labeler) as news:
        while connection.find() == settings:
            news.clear()
            memory = connection.state.read()
            rested_at = memory.finished_position
            with gevent.Timeout(_MAX_STEP_SECONDS, VendorError("The vendor's answer never ended.")):
                connector.collect()
                if rested_at is None or context().store.read(campaign_id, rested_at)[0]:
                    desk.refresh()
                    ledger = desk.replica.ledger
                    rested_at = ledger.position if ledger.finished else None
                    connector.deliver()
            if memory.error or rested_at != memory.finished_position:
                connection.mark_healthy(rested_at)
            if rested_at is not None:
                return time.time() + _REST_SECONDS
            if was_woken:  # there may be a new message to deliver
                look_now.set()
            was_woken = news.wait(_LOOK_SECONDS)
    return time.time()
