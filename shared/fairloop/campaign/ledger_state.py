"""What the ledger holds, and the questions that it answers. The other `ledger` modules change it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from fairloop.arrays import Array, frozen
from fairloop.campaign import events
from fairloop.campaign.accounts import Account
from fairloop.campaign.plan import NO_LABEL
from fairloop.campaign.progress import AddedRows, Draws, ModelHistory, Revisions
from fairloop.campaign.settings import Settings
from fairloop.evidence.uses import TRAINING, UNUSED
from fairloop.strategies.bandits import Arm

Why = Literal[
    "undone",  # withdrawn by its labeler, who may give it again
    "struck",  # withdrawn by the operator, so the same label again is a retry
    "late",  # the row had its answers from others
    "skipped",  # the labeler had given the row up
    "unskipped",  # no label yet: the labeler took a skip back
    "set aside",
]


@dataclass(slots=True, eq=False)
class Lease:
    """A batch in a labeler's hands."""

    id: int
    labeler: str
    expires_at: float
    open: dict[int, None]  # unanswered rows, in order
    arm: Arm | None
    answered: int = 0


class Shelved(NamedTuple):
    """A labeler's answer that is on record and does not count."""

    label: int
    why: Why


class LedgerState:
    """Leases, votes and money, and what follows from them."""

    def __init__(self, settings: Settings, seed_labels: Array) -> None:
        self.settings = settings
        self.position = 0  # events applied
        self.seed_labels = seed_labels
        self.labels = seed_labels.copy()
        self.use = np.where(seed_labels == NO_LABEL, UNUSED, TRAINING).astype(np.int8)
        self.free: Array = seed_labels == NO_LABEL  # may be picked
        self.free_count = int(self.free.sum())
        self._views: list[Array] = []
        self.use_counts = np.bincount(self.use, minlength=4).tolist()

        self.spent = self.in_flight = self.extra = 0
        self.batches = 0
        self.leases: dict[str, Lease] = {}
        self.requests: dict[str, events.BatchRequested] = {}
        self.holders: dict[int, list[Lease]] = {}
        self.given: dict[str, set[int]] = defaultdict(set)
        self.picks: dict[int, tuple[int, events.PickedRows]] = {}  # row: its batch, and how it was picked
        self.moved: dict[int, tuple[int, str]] = {}  # row: the use that it was moved to, and why
        self.votes: dict[int, dict[str, int]] = {}  # one that was withdrawn under rules 1 stays, as NO_LABEL
        self.checks: dict[int, dict[str, int]] = {}  # answers to known-answer rows
        self.skips: dict[int, set[str]] = {}
        self.shelved: dict[int, dict[str, Shelved]] = {}
        self.displaced: dict[tuple[int, str], float] = {}  # holders who lost a row to a late label: their lease's end
        self.passed: set[int] = set()  # free rows that somebody has skipped
        self.retired: set[int] = set()  # rows that so many have skipped that they go to nobody else
        self.redone: set[int] = set()  # rows whose answers were set aside, which go out first
        self.accounts: dict[str, Account] = defaultdict(Account)
        self.awaiting: dict[int, int] = {}  # row: votes that it needs and that nobody holds
        self.answers: list[events.LabelsReceived | events.LabelsWithdrawn] = []
        self.messages: set[tuple[str | None, str]] = set()  # vendors' ids for their callbacks, by labeler

        self.revisions, self.history, self.added = Revisions(), ModelHistory(), AddedRows()
        self.draws = Draws()
        self.paused = False
        self.stopped: str | None = None
        self.finished: str | None = None

    @property
    def revision(self) -> int:
        return self.revisions.latest

    @property
    def left(self) -> int:
        return self.settings.budget - self.spent - self.in_flight

    @property
    def owed_votes(self) -> int:
        """Votes that rows still need, and that some labeler could give."""
        return sum(self.awaiting[row] for row in self._unseen(self.awaiting)) if self.awaiting else 0

    def _unseen(self, rows: Iterable[int]) -> Iterator[int]:
        """The rows that wait for a labeler who is still here, or who is yet to come."""
        labelers = max(self.settings.votes, len(self.given))
        absent = [name for name in self.given if self.account(name).is_absent]
        for row in rows:
            votes, skips = self.votes.get(row, ()), self.skips.get(row, ())
            barred = [name for name, answer in self.shelved.get(row, {}).items() if answer.why == "set aside"]
            if len({*votes, *skips, *barred, *absent}) < labelers or not (votes or self.credible_skips(row)):
                yield row

    def credible_skips(self, row: int) -> int:
        return sum(self.account(name).is_credible for name in self.skips.get(row, ()))

    @property
    def _has_new_rows(self) -> bool:
        """With one vote a row, a skipped one does not keep the campaign open; see `has_rows_for`."""
        if self.free_count > len(self.passed):
            return True
        if self.settings.votes == 1:
            return not all(map(self.credible_skips, self.passed))
        return any(True for _ in self._unseen(self.passed))

    @property
    def affordable_rows(self) -> int:
        """New rows that the budget covers, after the votes that earlier rows still need."""
        return min(self.free_count, max(0, self.left - self.owed_votes) // self.settings.votes)

    @property
    def ending(self) -> str | None:
        """Why no more labels will be asked for, if that is so."""
        if self.leases:
            return None
        if self.stopped:
            return self.stopped
        if not (left := self.left):
            return "The budget is spent."
        has_rows = self._has_new_rows
        if self.owed_votes or (has_rows and left >= self.settings.votes):
            return None
        if self.settings.stream_rate and left >= self.settings.votes:
            return None  # more rows will come
        return "The rest of the budget does not cover a row's votes." if has_rows else "No rows are left to label."

    def read_only(self) -> list[Array]:
        """Views of `labels`, `use` and `free` for strategies. Added rows replace all three arrays."""
        if not self._views or self._views[0].base is not self.labels:
            self._views = [frozen(array.view()) for array in (self.labels, self.use, self.free)]
        return self._views

    def rows_in(self, use: int) -> Array:
        return np.asarray(self.use == use).nonzero()[0]

    def lease_of(self, labeler: str, now: float) -> Lease | None:
        lease = self.leases.get(labeler)
        return lease if lease and lease.expires_at > now else None

    def has_answered(self, row: int, labeler: str) -> bool:
        return (
            labeler in self.votes.get(row, ())
            or labeler in self.checks.get(row, ())
            or labeler in self.skips.get(row, ())
            or (row in self.shelved and self.why_shelved(row, labeler) == "set aside")
        )

    def account(self, labeler: str) -> Account:
        return self.accounts.get(labeler) or Account()

    def why_shelved(self, row: int, labeler: str) -> Why | None:
        answer = self.shelved.get(row, {}).get(labeler)
        return answer.why if answer else None

    def may_lease(self, row: int, labeler: str) -> bool:
        wanted = self.free.item(row) or row in self.awaiting or self.seed_labels.item(row) != NO_LABEL
        return wanted and not self.has_answered(row, labeler)

    def free_for(self, labeler: str) -> Array:
        """Marks the rows that may be picked for a labeler: a skipped row is free only for the others."""
        if not self.passed or not (skipped := self.passed & self.account(labeler).skipped):
            return self.free
        free = self.free.copy()
        free[list(skipped)] = False
        return free

    def has_rows_for(self, labeler: str) -> bool:
        """Whether a campaign at its end would go on for this labeler, with rows that the others could not settle."""
        if self.stopped or not self.left or not (self.awaiting or self.passed):
            return False
        rows = chain(self.awaiting, self.passed if self.left >= self.settings.votes else ())
        return any(self.may_lease(row, labeler) for row in rows)

    def is_asked_for(self, now: float) -> bool:
        """Whether such a labeler is waiting."""
        return any(request.until >= now and self.has_rows_for(name) for name, request in self.requests.items())

    def ballots(self, row: int, labeler: str) -> dict[int, dict[str, int]]:
        """Where the labeler's answer to the row belongs."""
        is_check = self.seed_labels.item(row) != NO_LABEL and row in self.given.get(labeler, ())
        return self.checks if is_check else self.votes

    def vote_of(self, row: int, labeler: str) -> int:
        return self.ballots(row, labeler).get(row, {}).get(labeler, NO_LABEL)

    def is_used(self, row: int, labeler: str, label: int) -> bool:
        """Whether the label stands, as a vote or a check."""
        is_replaced = self.settings.votes == 1 and self.labels.item(row) != label
        return self.vote_of(row, labeler) == label and not (is_replaced and self.seed_labels.item(row) == NO_LABEL)

    def judge(self, event: events.LabelsReceived, row: int, label: int) -> Literal["label", "skip"] | Why | None:
        """What an answer is taken as, or why it is shelved. None if it tells nothing new."""
        labeler = event.labeler
        if (lease := self.leases.get(labeler)) and row in lease.open:
            return "skip" if label == NO_LABEL else "label"
        own, shelved = self.vote_of(row, labeler), self.shelved.get(row, {}).get(labeler)
        was_sent, has_skipped = row in self.given.get(labeler, ()), labeler in self.skips.get(row, ())
        why = shelved.why if shelved else None
        if label == NO_LABEL:
            if own != NO_LABEL or has_skipped or why not in (None, "undone"):
                return None
            return "skip" if was_sent or self.labels.item(row) == NO_LABEL else None
        if label == own or (shelved and shelved.label == label and why in ("struck", "late", "set aside")):
            return None
        if why == "set aside":
            return why
        if own != NO_LABEL or not was_sent:  # a correction, or the operator's own label
            return "label"
        is_wanted = self.free.item(row) or row in self.awaiting or self.seed_labels.item(row) != NO_LABEL
        is_wanted = is_wanted or not (row in self.holders or self.leaders(row))
        if has_skipped:  # an outsider must first take the skip back
            if is_wanted and self.left and (why == "unskipped" or not event.outsider):
                return "label"
            return None if shelved == (label, "skipped") else "skipped"
        is_in_time = event.at <= self.displaced.get((row, labeler), -math.inf)
        return "label" if is_wanted or is_in_time or (self.settings.votes == 1 and row in self.holders) else "late"

    def withdrawn_from(self, event: events.LabelsWithdrawn, row: int) -> list[str]:
        """Whose answers to the row a withdrawal takes back. Only a labeler's own takes back a skip."""
        if (labeler := event.labeler) is None:
            standing = self.votes.get(row, {}) | self.checks.get(row, {})
            return [name for name, label in standing.items() if label != NO_LABEL]
        has_skipped = labeler in self.skips.get(row, ()) and self.why_shelved(row, labeler) in (None, "skipped")
        return [labeler] if has_skipped or self.vote_of(row, labeler) != NO_LABEL else []

    def leaders(self, row: int) -> list[int]:
        """The labels with the most votes; with one vote a row, the last one stands."""
        standing = list(self.votes.get(row, {}).values())
        if NO_LABEL in standing:
            standing = [label for label in standing if label != NO_LABEL]
        if self.settings.votes == 1 or len(standing) < 2:
            return standing[-1:]
        tally = Counter(standing)
        return [label for label, votes in tally.items() if votes == max(tally.values())]
