"""Turn a labeler's batches and the campaign's events into webhooks."""

from collections.abc import Mapping
from datetime import datetime

from msgspec import Struct

from fairloop.batch import Batch
from fairloop.vendors.connections import MessageQueue, Storage, WebhookSettings
from fairloop.vendors.session import LabelerSession, Progress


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

    def __init__(
        self, storage: Storage, settings: WebhookSettings, session: LabelerSession, outbox: MessageQueue
    ) -> None:
        self._campaign_id, self._settings, self._session, self._outbox = storage.campaign_id, settings, session, outbox
        self._sent = storage.stored(f"sent:{settings.session}", _Sent)

    def deliver(self, progress: Progress) -> None:
        """Queue the messages that are due, and ask for the next batch."""
        sent = self._sent.read()
        self._close_batch(sent, progress.batch_id)
        self._announce_state(sent, progress)
        # A vendor that is down must not hold one batch after another.
        is_unheard = progress.batch_id is None and sent.lapsed and self._outbox.waiting()
        if self._settings.batches and not sent.batch and not is_unheard and (batch := self._session.ask()):
            self._announce_batch(batch)

    def _close_batch(self, sent: _Sent, open_batch_id: int | None) -> None:
        if (batch := sent.batch) and batch.id != open_batch_id:
            if unanswered := self._session.unanswered(batch.ids):
                self._send("batch.expired", batch.id, {"id": batch.id, "ids": unanswered})
            sent.batch, sent.lapsed = None, bool(unanswered)
            self._sent.write(batch=None, lapsed=sent.lapsed)

    def _announce_state(self, sent: _Sent, progress: Progress) -> None:
        state = "finished" if progress.finished else "paused" if progress.paused else "resumed"
        # A correction reopens a finished campaign until it is trained on, which is not announced.
        if state != sent.state and (progress.finished or not progress.ending):
            self._send(f"campaign.{state}", sent.changes, {"reason": progress.finished} if progress.finished else {})
            self._sent.write(state=state, changes=sent.changes + 1)

    def _announce_batch(self, batch: Batch) -> None:
        assert batch.id is not None
        assert batch.expires_at is not None
        data = {
            "id": batch.id,
            "expires_at": batch.expires_at,
            "choices": batch.choices,
            "instructions": batch.instructions,
        }
        data |= {"items": self._session.items(batch.ids), "callback_url": self._settings.callback_url}
        self._send("batch.created", batch.id, data, datetime.fromisoformat(batch.expires_at).timestamp())
        self._sent.write(batch=_SentBatch(batch.id, batch.ids))

    def _send(self, event_type: str, number: int, data: Mapping[str, object], until: float | None = None) -> None:
        self._outbox.send(
            event_type,
            {"campaign": self._campaign_id, "labeler": self._settings.labeler, **data},
            message_id=f"msg_{self._settings.session}_{event_type.replace('.', '_')}_{number}",
            until=until,
        )
