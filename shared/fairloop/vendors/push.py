"""Turn a labeler's batches and the campaign's events into webhooks."""

import math
from collections.abc import Mapping
from datetime import datetime

from msgspec import Struct

from fairloop.vendors.connections import MessageQueue, Storage, WebhookSettings
from fairloop.vendors.session import LabelerSession


class _SentBatch(Struct):
    id: int
    ids: list[str]


class _Sent(Struct):
    """What the vendor has been told."""

    state: str = "resumed"
    changes: int = 0  # of the state; it numbers their messages
    batch: _SentBatch | None = None
    lapsed: bool = False  # whether the last batch expired with rows unanswered


class WebhookPush:
    """A message is queued before it is marked as sent. A crash between the two repeats it under the same id."""

    next_poll = math.inf

    def __init__(
        self, storage: Storage, settings: WebhookSettings, session: LabelerSession, outbox: MessageQueue
    ) -> None:
        self._campaign_id, self._settings, self._session, self._outbox = storage.campaign_id, settings, session, outbox
        self._sent = storage.stored(f"sent:{settings.session}", _Sent)

    def collect(self) -> None:
        """Nothing to fetch: the labels come by callback."""

    def deliver(self) -> None:
        """Queue the messages that are due, and ask for the next batch."""
        sent = self._sent.read()
        self._close_batch(sent)
        self._announce_state(sent)
        if not self._settings.batches:
            return
        if self._session.lease and not sent.batch:
            self._announce_batch()
        elif not (
            sent.lapsed and self._outbox.waiting()
        ):  # a vendor that is down must not hold one batch after another
            self._session.ask()

    def _close_batch(self, sent: _Sent) -> None:
        batch, lease = sent.batch, self._session.lease
        if batch and not (lease and lease.id == batch.id):
            if unanswered := self._session.unanswered(batch.ids):
                self._send("batch.expired", batch.id, {"id": batch.id, "ids": unanswered})
            sent.batch, sent.lapsed = None, bool(unanswered)
            self._sent.write(batch=None, lapsed=sent.lapsed)

    def _announce_state(self, sent: _Sent) -> None:
        ledger = self._session.ledger
        state = "finished" if ledger.finished else "paused" if ledger.paused else "resumed"
        # A correction reopens a finished campaign until it is trained on, which is not announced.
        if state != sent.state and (ledger.finished or not ledger.ending):
            self._send(f"campaign.{state}", sent.changes, {"reason": ledger.finished} if ledger.finished else {})
            self._sent.write(state=state, changes=sent.changes + 1)

    def _announce_batch(self) -> None:
        if batch := self._session.poll():
            until = datetime.fromisoformat(batch["expires_at"]).timestamp()
            self._send("batch.created", batch["id"], {**batch, "callback_url": self._settings.callback_url}, until)
            self._sent.write(batch=_SentBatch(batch["id"], [item["id"] for item in batch["items"]]))

    def _send(self, event_type: str, number: int, data: Mapping[str, object], until: float | None = None) -> None:
        self._outbox.send(
            event_type,
            {"campaign": self._campaign_id, "labeler": self._settings.labeler, **data},
            message_id=f"msg_{self._settings.session}_{event_type.replace('.', '_')}_{number}",
            until=until,
        )
