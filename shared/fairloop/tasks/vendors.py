"""Work that waits for vendors: delivering webhooks, and keeping connections in step with their campaigns.

These tasks share one process, each on a thread of its own.
"""

import logging
import math
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple
from weakref import WeakValueDictionary

from redis import RedisError

from fairloop.campaign.operations import Operations
from fairloop.store.calls import call
from fairloop.store.connections import SYNC, Connection
from fairloop.store.leases import DUTIES, Lease
from fairloop.store.outbox import DELIVERY, Outbox
from fairloop.store.runner import Context
from fairloop.vendors.connections import ConnectionSettings, ConnectionState, LabelStudioSettings, WebhookSettings
from fairloop.vendors.http import VendorError, back_off
from fairloop.vendors.label_studio.project import SetUp, set_up
from fairloop.vendors.label_studio.sync import ProjectSync
from fairloop.vendors.push import WebhookPush
from fairloop.vendors.session import LabelerSession

log = logging.getLogger(__name__)

_IDLE_SECONDS = 20  # between syncs that nothing asks for; a request for a batch lasts longer
_FINISHED_SECONDS = 60  # between syncs of a finished campaign, which may get corrections
_MAX_PAUSE_SECONDS = 60


class _KeptSync(NamedTuple):
    sync: ProjectSync
    settings: LabelStudioSettings
    id: str  # the connection's `synced_by`, unless another process has synced it since
    kept_at: float


_kept_syncs: dict[str, _KeptSync] = {}  # by the task's subject; each holds a project's tasks and an access token
_campaign_locks: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
_creating_lock = threading.Lock()


@call(queue=DUTIES)
def set_up_label_studio(
    _: Context, campaign_id: str, settings: LabelStudioSettings, instructions: str, with_webhook: bool
) -> SetUp:
    return set_up(campaign_id, settings, instructions, with_webhook)


def deliver_webhook(context: Context, lease: Lease) -> float | None:
    return Outbox(context.store.redis, lease.subject).deliver()


def sync_connection(context: Context, lease: Lease) -> float | None:
    """Take in what the vendor has, and send it what is due. A failure is shown in the connection's status."""
    connection = Connection(context.store, *lease.subject.split())
    kept = _kept_syncs.pop(connection.subject, None)
    state = connection.state.read()  # first, or a disconnection just now would look like a new connection
    if (settings := connection.find()) is None:
        return None
    if state.retry_at and state.retry_at > time.time():
        return state.retry_at
    try:
        return _sync(context, connection, settings, state, kept)
    except RedisError:
        raise
    except Exception as error:
        return _record_failure(connection, error) if connection.find() == settings else time.time()


def _sync(
    context: Context,
    connection: Connection,
    settings: ConnectionSettings,
    state: ConnectionState,
    kept: _KeptSync | None,
) -> float:
    session = LabelerSession(
        settings, partial(_locked_campaign, context, connection.campaign_id), lambda: bool(connection.find())
    )
    if isinstance(settings, WebhookSettings):
        connector: WebhookPush | ProjectSync = WebhookPush(connection, settings, session, connection.outbox)
    else:
        if kept is None or (kept.settings, kept.id) != (settings, state.synced_by):
            kept = _KeptSync(ProjectSync(connection, settings, session), settings, uuid.uuid4().hex, 0)
            connection.state.write(synced_by=kept.id)
        connector = kept.sync
        connector.collect()
    finished_at, expires_at = state.finished_position, None
    # A finished campaign with no new events is not loaded into memory.
    if finished_at is None or context.store.read(connection.campaign_id, finished_at)[0]:
        progress = session.progress()
        finished_at, expires_at = progress.position if progress.finished else None, progress.expires_at
        connector.deliver(progress)
    if state.error or finished_at != state.finished_position:
        connection.mark_healthy(finished_at)
    if finished_at is not None:
        return time.time() + _FINISHED_SECONDS
    if kept:
        _keep(connection.subject, kept)
    return min(time.time() + _IDLE_SECONDS, expires_at or math.inf, kept.sync.next_poll if kept else math.inf)


def _keep(subject: str, kept: _KeptSync) -> None:
    now = time.monotonic()
    _kept_syncs[subject] = kept._replace(kept_at=now)
    for other, each in _kept_syncs.copy().items():
        if now - each.kept_at > 10 * _IDLE_SECONDS:  # another process has taken it over
            _kept_syncs.pop(other, None)


@contextmanager
def _locked_campaign(context: Context, campaign_id: str) -> Iterator[Operations]:
    """A journal is for one thread at a time."""
    with _creating_lock:
        lock = _campaign_locks.setdefault(campaign_id, threading.Semaphore())
    with lock:
        yield context.campaign(campaign_id)


def _record_failure(connection: Connection, error: Exception) -> float:
    failures, is_vendors = connection.state.read().failures + 1, isinstance(error, VendorError)
    # Any other error's message may quote a row.
    cause = str(error) if is_vendors else f"The trainer failed with {type(error).__name__}; its log has the details."
    if failures == 1 or not is_vendors:
        about = {"campaign": connection.campaign_id, "connection": connection.id}
        log.warning("A connection is failing. %s", cause, exc_info=not is_vendors, extra=about)
    retry_at = time.time() + back_off(failures, _MAX_PAUSE_SECONDS, getattr(error, "retry_after", 0))
    connection.state.write(failures=failures, error=getattr(error, "explained", cause), retry_at=retry_at)
    return retry_at


HANDLERS = {DELIVERY: deliver_webhook, SYNC: sync_connection}
