"""A campaign as one connected labeler works on it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from fairloop.arrays import Json
from fairloop.campaign import requests
from fairloop.campaign.events import Event, LeasesExpired, Receipt
from fairloop.campaign.ledger import Lease, Ledger
from fairloop.campaign.rows import Rows


class CampaignCopy(Protocol):
    ledger: Ledger

    @property
    def rows(self) -> Rows: ...

    def record(self, event: Event) -> int: ...


@dataclass
class LabelerSession:
    labeler: str
    current: Callable[[], CampaignCopy]
    poll: Callable[[], Json | None]  # the open batch or, having asked for a new one, None

    @cached_property
    def replica(self) -> CampaignCopy:
        """Loaded on first use, so that a finished campaign with no news stays out of memory."""
        return self.current()

    @property
    def rows(self) -> Rows:
        return self.replica.rows

    @property
    def ledger(self) -> Ledger:
        return self.replica.ledger

    def refresh(self) -> None:
        self.replica = self.current()

    @property
    def lease(self) -> Lease | None:
        return self.replica.ledger.lease_of(self.labeler, time.time())

    def open_ids(self) -> list[str]:
        return self.replica.rows.ids(list(lease.open)) if (lease := self.lease) else []

    def ask(self) -> None:
        """Ask for a batch. It is there at a later look."""
        ledger = self.replica.ledger
        if not (self.lease or ledger.paused or ledger.finished):
            self.poll()

    def sent(self, ids: list[str]) -> dict[str, int]:
        """The rows, by id, of those that this labeler was ever sent."""
        given = self.replica.ledger.given.get(self.labeler, ())
        located = zip(ids, self.replica.rows.locate(ids), strict=True)
        return {row_id: row for row_id, row in located if row is not None and row in given}

    def unanswered(self, ids: list[str]) -> list[str]:
        ledger = self.replica.ledger
        return [row_id for row_id, row in self.sent(ids).items() if not ledger.has_answered(row, self.labeler)]

    def tell(self, answers: list[tuple[Any, Any]], message: str | None = None) -> Receipt:
        rows, ledger = self.replica.rows, self.replica.ledger
        event = requests.labels(rows, ledger, self.labeler, answers, time.time(), only_given=True, message=message)
        return event.receipt(self.replica.record(event))

    def withdraw(self, ids: list[Any], message: str | None = None) -> Receipt:
        rows, ledger = self.replica.rows, self.replica.ledger
        event = requests.withdrawal(rows, ledger, self.labeler, ids, time.time(), only_given=True, message=message)
        return event.receipt(self.replica.record(event))

    def leave(self) -> None:
        """Ask for nothing more, and give the open batch back."""
        self.replica.record(requests.batch_request(self.labeler, 0, 0))
        if lease := self.replica.ledger.leases.get(self.labeler):
            self.replica.record(LeasesExpired(time.time(), [lease.id]))
