"""A campaign as one connected labeler works on it."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple

from fairloop.batch import Batch, Item
from fairloop.campaign.accounts import StoppedError
from fairloop.campaign.operations import Operations
from fairloop.vendors.connections import ConnectionSettings
from fairloop.vendors.http import VendorError


class Progress(NamedTuple):
    """Where the campaign and the labeler's batch stand."""

    position: int  # the log's length
    finished: str | None  # the reason
    paused: bool
    ending: bool
    batch_id: int | None
    expires_at: float | None


@dataclass
class LabelerSession:
    """Each call holds the campaign only while it runs, and returns copies, so that a slow vendor holds nothing."""

    settings: ConnectionSettings
    campaign: Callable[[], AbstractContextManager[Operations]]
    is_connected: Callable[[], bool]

    def refresh(self) -> None:
        with self.campaign() as campaign:
            campaign.journal.refresh()

    def progress(self) -> Progress:
        """As of everything that has been recorded so far."""
        with self.campaign() as campaign:
            campaign.journal.refresh()
            ledger = campaign.journal.ledger
            lease = ledger.lease_of(self.settings.labeler, time.time())
            batch = (lease.id, lease.expires_at) if lease else (None, None)
            return Progress(ledger.position, ledger.finished, ledger.paused, bool(ledger.ending), *batch)

    def ask(self) -> Batch | None:
        """The open batch, if there is one. If not, one is asked for, unless the campaign is paused."""
        labeler, size, lease_seconds = self.settings.labeler, self.settings.size, self.settings.lease_seconds
        with self.campaign() as campaign:
            ledger = campaign.journal.ledger
            # The connection may have been removed while the vendor took its time.
            if (ledger.paused and not ledger.lease_of(labeler, time.time())) or not self.is_connected():
                return None
            try:
                batch = campaign.ask(labeler, size=size, lease_seconds=lease_seconds, via="connection")
            except StoppedError as error:
                raise VendorError(str(error)) from None
            return batch if batch and batch.ids else None

    def open_ids(self) -> list[str]:
        with self.campaign() as campaign:
            lease = campaign.journal.ledger.lease_of(self.settings.labeler, time.time())
            return campaign.journal.rows.ids(list(lease.open)) if lease else []

    def sent(self, ids: list[str]) -> dict[str, int]:
        """Of these ids, those that the labeler was ever sent, with their rows."""
        with self.campaign() as campaign:
            given = campaign.journal.ledger.given.get(self.settings.labeler, ())
            located = zip(ids, campaign.journal.rows.locate(ids), strict=True)
            return {row_id: row for row_id, row in located if row is not None and row in given}

    def items(self, ids: list[str]) -> list[Item]:
        rows = list(self.sent(ids).values())
        with self.campaign() as campaign:
            return campaign.journal.rows.items(rows, campaign.journal.shown)

    def unanswered(self, ids: list[str]) -> list[str]:
        sent = self.sent(ids)
        with self.campaign() as campaign:
            ledger, labeler = campaign.journal.ledger, self.settings.labeler
            return [
                row_id
                for row_id, row in sent.items()
                if not (ledger.has_answered(row, labeler) or ledger.why_shelved(row, labeler))
            ]

    def tell(self, answers: Sequence[tuple[str, object]], withdrawn: Sequence[str]) -> None:
        """Take back the `withdrawn` labels, and the skips of rows that are labeled now. Then record the answers."""
        labeled = self.sent([row_id for row_id, label in answers if label is not None])
        with self.campaign() as campaign:
            skipped = campaign.journal.ledger.account(self.settings.labeler).skipped
            if withdrawn := [*withdrawn, *(row_id for row_id, row in labeled.items() if row in skipped)]:
                campaign.withdraw(withdrawn, self.settings.labeler, only_given=True)
            if answers:
                campaign.tell(answers, self.settings.labeler, only_given=True)
