"""The ledger: who was asked what, what came back and what it cost, folded from a log of events.

`apply` accepts any event in any state, and drops the part that came too late to count. So writers
need no lock: the log's order settles their races, and every reader reaches the same state.
"""

import dataclasses
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import repeat
from typing import assert_never

import numpy as np

from fairloop.arrays import Array
from fairloop.campaign import events
from fairloop.campaign.plan import NO_LABEL, POOL
from fairloop.campaign.progress import AddedRows, ClosedBatch, Draws, ModelHistory, QueuedRow, Revisions
from fairloop.campaign.settings import Settings
from fairloop.evidence.uses import POSTPONED, TRAINING, UNUSED, VALIDATION
from fairloop.strategies.bandits import Arm


@dataclass(slots=True, eq=False)
class Lease:
    """A batch in a labeler's hands."""

    id: int
    labeler: str
    expires_at: float
    open: dict[int, None]  # unanswered rows, in order
    arm: Arm | None
    answered: int = 0


class Ledger:
    """Leases, votes and money. Only `apply` changes it."""

    def __init__(self, settings: Settings, seed_labels: Array) -> None:
        self.settings = settings
        self.position = 0  # events applied
        self.seed_labels = seed_labels
        self.labels = seed_labels.copy()
        self.use = np.where(seed_labels == NO_LABEL, UNUSED, TRAINING).astype(np.int8)
        self.free = seed_labels == NO_LABEL  # may be picked
        self.free_count = int(self.free.sum())
        self.use_counts = np.bincount(self.use, minlength=4).tolist()

        self.spent = self.in_flight = self.extra = 0
        self.batches = 0
        self.leases: dict[str, Lease] = {}
        self.requests: dict[str, events.BatchRequested] = {}
        self.holders: dict[int, list[Lease]] = {}
        self.given: dict[str, set[int]] = defaultdict(set)
        self.picks: dict[int, tuple[int, events.PickedRows]] = {}  # row: its batch, and how it was picked
        self.moved: dict[int, tuple[int, str]] = {}  # row: the use that it was moved to, and why
        self.votes: dict[int, dict[str, int]] = {}  # a withdrawn vote stays, as NO_LABEL: it was paid
        self.checks: dict[int, dict[str, int]] = {}  # answers to known-answer rows
        self.skips: dict[int, set[str]] = {}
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
        """Votes that rows still need, less those for rows that every labeler has already answered."""
        if not self.awaiting:
            return 0
        labelers = max(self.settings.votes, len(self.given))
        return sum(
            needed
            for row, needed in self.awaiting.items()
            if len({*self.votes.get(row, ()), *self.skips.get(row, ())}) < labelers
        )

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
        if self.owed_votes or (self.free_count and left >= self.settings.votes):
            return None
        if self.settings.stream_rate and left >= self.settings.votes:
            return None  # more rows will come
        return (
            "The rest of the budget does not cover a row's votes." if self.free_count else "No rows are left to label."
        )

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
        )

    def apply(self, event: events.Event) -> int:
        """Fold in the log's next event. Returns how many of its answers, if it has any, told something new."""
        self.position += 1
        match event:
            case events.LabelsReceived() | events.LabelsWithdrawn():
                return self._take_answers(event)
            case events.BatchRequested():
                # One that crossed with its batch would bring a second batch, for which nobody waits.
                if not self.lease_of(event.labeler, event.at or event.until):
                    self.requests[event.labeler] = event
            case events.BatchLeased():
                self._lease(event)
            case events.ModelTrained():
                self.history.extend(event)
            case events.RowsMoved():
                self._move(event.moves)
            case events.LeasesExpired():
                self._expire(event.batches)
            case events.SettingsChanged():
                self._change_settings(event)
            case events.RowsAdded():
                self._add_rows(event)
            case events.StreamAdvanced():
                self.added.stream = event.state
            case events.PauseSet():
                self.paused = event.paused
            case events.WaveDrawn():
                self.draws.add(event.wave)
                if not self.free[event.wave.rows].all():  # labels that were there already now count
                    self._changed(in_batch=False)
            case events.Stopped():
                if event.revision in (None, self.revision):
                    self.stopped, self.draws.stopped = event.reason, event.revision is not None
            case events.Finished():
                if event.revision == self.revision:
                    self.finished = self.ending
            case _:
                assert_never(event)
        return 0

    def _lease(self, event: events.BatchLeased) -> None:
        labeler = event.labeler
        if self.paused or self.stopped or labeler in self.leases:
            return
        lease = Lease(self.batches + 1, labeler, event.expires_at, {}, None)
        for pick in event.picks:
            for row in pick.rows:
                if self.left and row not in lease.open and self.may_lease(row, labeler):
                    lease.open[row] = None
                    lease.arm = lease.arm or pick.arm
                    self.in_flight += 1
                    self.draws.note_leased(row, lease.id)
                    self.holders.setdefault(row, []).append(lease)
                    if self.free.item(row):
                        self.picks[row] = (lease.id, pick)
                    self._update_availability(row)
        if lease.open:
            if len(event.picks) > 1:  # scrambled, so that a row's place does not tell its purpose
                lease.open = dict.fromkeys(
                    sorted(lease.open, key=lambda row: (row + lease.id) * 2654435761 % 4294967296)
                )
            self.batches += 1
            self.leases[labeler] = lease
            self.given[labeler].update(lease.open)
            self.requests.pop(labeler, None)

    def may_lease(self, row: int, labeler: str) -> bool:
        wanted = self.free.item(row) or row in self.awaiting or self.seed_labels.item(row) != NO_LABEL
        return wanted and not self.has_answered(row, labeler)

    def _expire(self, batches: list[int]) -> None:
        for lease in [lease for lease in self.leases.values() if lease.id in batches]:
            for row in list(lease.open):
                self._release(lease, row)
                self._update_availability(row)

    def _take_answers(self, event: events.LabelsReceived | events.LabelsWithdrawn) -> int:
        if event.message:  # a replayed callback must not undo a later correction
            if (event.labeler, event.message) in self.messages:
                return 0
            self.messages.add((event.labeler, event.message))
        before = self.revision
        if isinstance(event, events.LabelsReceived):
            accepted = sum(map(self._answer, repeat(event.labeler), event.rows, event.labels))
        else:
            accepted = sum(self._withdraw(event.labeler, row) for row in event.rows)
        self.answers.append(event)
        if self.revision != before:
            self.revisions.labels = self.revision
            if event.labeler:
                self.revisions.by_labeler[event.labeler] = self.revision
        return accepted

    def _answer(self, labeler: str, row: int, label: int) -> bool:
        """Record one answer; False if it tells nothing new."""
        is_seed = self.seed_labels.item(row) != NO_LABEL
        is_check = is_seed and row in self.given.get(labeler, ())
        if self.settings.votes == 1 and not is_seed:  # anyone may answer for the row's one holder
            lease = self.holders[row][0] if row in self.holders else None
        else:
            lease = next((held for held in self.holders.get(row, ()) if held.labeler == labeler), None)
        if label == NO_LABEL:
            return self._skip(labeler, row, lease)
        votes = (self.checks if is_check else self.votes).setdefault(row, {})
        if votes.get(labeler) == label:
            return False
        is_news = is_check or self.settings.votes > 1 or self.labels.item(row) != label
        if lease:
            self.spent += 1
            lease.answered += 1
        elif labeler not in votes:
            is_needed = is_check or (not is_seed and (not votes or row in self.awaiting))
            if is_needed and self.left:
                self.spent += 1
            elif is_needed or row in self.given.get(labeler, ()):
                self.extra += 1
        votes.pop(labeler, None)  # the newest vote stands last
        votes[labeler] = label
        if not is_check:
            self._settle(row, in_batch=lease is not None)
        if lease:
            self._release(lease, row)
        if not lease or self.settings.votes > 1:  # otherwise the row was not free, and still is not
            self._update_availability(row)
        return bool(is_news)

    def _skip(self, labeler: str, row: int, lease: Lease | None) -> bool:
        if lease and lease.labeler != labeler and row in self.given.get(labeler, ()):
            lease = None  # a late skip must not take the row from the labeler who has it now
        elif lease:
            self._release(lease, row)
        if not lease and (self.has_answered(row, labeler) or self.labels[row] != NO_LABEL):
            return False
        self.skips.setdefault(row, set()).add(labeler)
        self._update_availability(row)
        return True

    def _withdraw(self, labeler: str | None, row: int) -> bool:
        """Take back a labeler's vote or, with no labeler, everyone's; False if none was standing."""
        votes = self.votes.get(row, {})
        standing = [name for name, label in votes.items() if label != NO_LABEL and labeler in (name, None)]
        if standing:
            votes.update(dict.fromkeys(standing, NO_LABEL))
            self._settle(row, in_batch=False)
            self._update_availability(row)
        return bool(standing)

    def _release(self, lease: Lease, row: int) -> None:
        self.in_flight -= 1
        del lease.open[row]
        holders = self.holders.pop(row)
        if len(holders) > 1:
            self.holders[row] = [held for held in holders if held is not lease]
        if not lease.open:
            del self.leases[lease.labeler]
            if lease.arm and lease.answered:
                self.history.closed.append(ClosedBatch(lease.id, lease.arm, lease.answered))
            self._changed(in_batch=False)
            self.revisions.by_labeler[lease.labeler] = self.revision  # even if the labels came under another name

    def _leaders(self, row: int) -> list[int]:
        """The labels with the most votes; with one vote a row, the newest is a correction."""
        standing = list(self.votes.get(row, {}).values())
        if NO_LABEL in standing:
            standing = [label for label in standing if label != NO_LABEL]
        if self.settings.votes == 1 or len(standing) < 2:
            return standing[-1:]
        tally = Counter(standing)
        return [label for label, votes in tally.items() if votes == max(tally.values())]

    def _settle(self, row: int, *, in_batch: bool) -> None:
        leaders = self._leaders(row)
        label = leaders[0] if len(leaders) == 1 else int(self.seed_labels[row])
        if label == self.labels.item(row):
            return
        self.labels[row] = label
        keep = self.picks[row][1].keep if row in self.picks else None
        if label == NO_LABEL:
            use = UNUSED
        elif keep == "validation":
            use = VALIDATION
        elif row in self.moved:
            use = self.moved[row][0]
        else:
            use = TRAINING if keep in (None, "positive" if label == 1 else "negative") else POSTPONED
        self._set_use(row, use)
        self._changed(in_batch=in_batch)

    def _set_use(self, row: int, use: int) -> None:
        old = self.use.item(row)
        self.use[row] = use
        self.use_counts[old] -= 1
        self.use_counts[use] += 1
        self.revisions.by_use[old] += 1
        self.revisions.by_use[use] += 1

    def _update_availability(self, row: int) -> None:
        """Work out whether the row may be picked, and whether it waits for votes."""
        if self.seed_labels.item(row) != NO_LABEL:
            return
        taken = len(self.votes.get(row, ())) + len(self.holders.get(row, ()))
        given_up = len(self.skips.get(row, ())) >= self.settings.votes
        is_free = not taken and not given_up
        if is_free != self.free.item(row):
            self.free[row] = is_free
            self.free_count += 1 if is_free else -1
            self.finished = None
        if self.settings.votes > 1:
            tie_break = row not in self.holders and len(self._leaders(row)) > 1
            needed = 0 if is_free or given_up else max(self.settings.votes - taken, int(tie_break))
            self.awaiting.pop(row, None)
            if needed:
                self.awaiting[row] = needed

    def _changed(self, *, in_batch: bool) -> None:
        self.revisions.latest += 1
        if self.draws.stopped:
            self.stopped, self.draws.stopped = None, False
        self.finished = None
        if not in_batch:
            self.revisions.settled = self.revision

    def _move(self, moves: list[events.MovedRows]) -> None:
        for move in moves:
            for row in move.rows:
                if self.use[row] in (TRAINING, POSTPONED) and self.use[row] != move.use:
                    self.moved[row] = (move.use, move.reason)
                    self._set_use(row, move.use)
        self._changed(in_batch=False)
        self.revisions.moves = self.revision

    def _change_settings(self, event: events.SettingsChanged) -> None:
        changed = dataclasses.replace(self.settings, **event.changes)
        self.draws.note_budget(self.settings.budget, changed.budget, self.spent)
        self.settings = dataclasses.replace(changed, budget=max(changed.budget, self.spent + self.in_flight))
        self.stopped = None
        self._changed(in_batch=False)
        self.revisions.labels = self.revisions.moves = self.revision

    def _add_rows(self, event: events.RowsAdded) -> None:
        # Rows that were checked without some that came before them could repeat an id.
        if event.table in self.added.tables or event.follows not in (None, len(self.added.tables)):
            return
        self.draws.plans += bool(self.ending)
        seed_labels = np.full(event.count, NO_LABEL, dtype=np.int8)
        seed_labels[event.labeled] = event.labels
        more = Ledger(self.settings, seed_labels)
        if event.keep:
            for place in np.flatnonzero(more.free).tolist():
                self.added.queued[len(self.free) + place] = QueuedRow(event.origin, event.keep[place])
        self.seed_labels = np.concatenate([self.seed_labels, seed_labels])
        self.labels = np.concatenate([self.labels, seed_labels])
        self.use, self.free = np.concatenate([self.use, more.use]), np.concatenate([self.free, more.free])
        self.free_count += more.free_count
        self.use_counts = [old + new for old, new in zip(self.use_counts, more.use_counts, strict=True)]
        self.revisions.by_use[TRAINING] += bool(event.labeled)
        self.added.tables[event.table] = event.origin
        # Rows that are neither labeled nor in the pool give no cause to steer again.
        self._changed(in_batch=event.origin != POOL)
        self.revisions.moves = self.revision
        if event.origin == POOL:
            self.revisions.labels = self.revision
