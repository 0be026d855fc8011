"""The ledger: who was asked what, what came back and what it cost, folded from a log of events.

`apply` accepts any event in any state, and drops the part that came too late to count. So writers
need no lock: the log's order settles their races, and every reader reaches the same state.
"""

import dataclasses
from itertools import repeat
from typing import assert_never
from zlib import crc32

import numpy as np

from fairloop.batch import DEFAULT_LABELER
from fairloop.campaign import events
from fairloop.campaign.ledger_state import Lease, LedgerState, Shelved
from fairloop.campaign.plan import NO_LABEL, POOL
from fairloop.campaign.progress import ClosedBatch, QueuedRow
from fairloop.campaign.settings import DESCRIPTIVE
from fairloop.evidence.uses import POSTPONED, TRAINING, UNUSED, VALIDATION

_MIX = 2654435761
_SPARE_SKIPS = 2  # a row is given up once so many more labelers have skipped it than it needs votes


class Ledger(LedgerState):
    """Only `apply` changes it."""

    def apply(self, event: events.Event) -> int:
        """Fold in the log's next event. Returns how many of its answers, if it has any, told something new."""
        self.position += 1
        match event:
            case events.LabelsReceived() | events.LabelsWithdrawn():
                return self._take_answers(event)
            case events.BatchRequested():
                self._request(event)
            case events.BatchLeased():
                self._lease(event)
            case events.ModelTrained():
                self.history.extend(event)
            case events.RowsMoved():
                self._move(event)
            case events.LeasesExpired():
                self._expire(event.batches)
            case events.LabelerReleased():
                self._dismiss(event.labeler)
            case events.AnswersSetAside():
                return self._set_aside(event)
            case events.BoundsSet():
                self.accounts[event.labeler].own_bounds.update(event.changes)
                self.accounts[event.labeler].is_outsider = True
            case events.SettingsChanged():
                self._change_settings(event)
            case events.RowsAdded():
                self._add_rows(event)
            case events.StreamAdvanced():
                self.added.stream = event.state
                self.added.note_offer(event.offer, len(self.free))
            case events.PauseSet():
                self.paused = event.paused
            case events.WaveDrawn():
                self.draws.add(event.wave)
                if not self.free[event.wave.rows].all():  # labels that were there already now count
                    self._changed(in_batch=not self.settings.prediction)  # only a verdict is steered by them
            case events.Stopped():
                if event.revision in (None, self.revision):
                    self.stopped, self.draws.stopped = event.reason, event.revision is not None
            case events.Finished():
                if event.revision == self.revision:
                    self.finished = self.ending
            case _:
                assert_never(event)
        return 0

    def _request(self, event: events.BatchRequested) -> None:
        account = self.accounts[event.labeler]
        account.is_outsider |= event.outsider
        account.has_left = False
        # A request that arrives just after its batch was leased would bring a second one, for which nobody waits.
        if not self.lease_of(event.labeler, event.at or event.until):
            self.requests[event.labeler] = event

    def _lease(self, event: events.BatchLeased) -> None:
        labeler, account = event.labeler, self.accounts[event.labeler]
        if self.paused or self.stopped or labeler in self.leases or account.has_left:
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
                        self.moved.pop(row, None)
                    if row in self.shelved:  # bought anew
                        self.shelved[row].pop(labeler, None)
                    self._update_availability(row)
        if lease.open:
            # Scrambled, so that a row's place tells neither its group nor why it was picked.
            lease.open = dict.fromkeys(
                sorted(lease.open, key=lambda row: crc32(b"%d %d" % (row, lease.id)) * _MIX % 2**32)
            )
            account.leased += len(lease.open)
            account.largest_batch = max(account.largest_batch, len(lease.open))
            self.finished = None
            self.batches += 1
            self.leases[labeler] = lease
            self.given[labeler].update(lease.open)
            self.requests.pop(labeler, None)

    def _expire(self, batches: list[int]) -> None:
        for lease in [lease for lease in self.leases.values() if lease.id in batches]:
            self._give_up(lease.labeler, len(lease.open))
            self._take_back(lease)

    def _take_back(self, lease: Lease) -> None:
        for row in list(lease.open):
            self._release(lease, row)
            self._update_availability(row)

    def _give_up(self, labeler: str, rows: int = 1) -> None:
        if (account := self.accounts[labeler]).is_outsider:
            account.given_up += rows
            if account.is_stopped:
                self.requests.pop(labeler, None)

    def _dismiss(self, labeler: str) -> None:
        was_ending = self.ending
        self.accounts[labeler].has_left = True
        self.requests.pop(labeler, None)
        if labeler in self.leases:
            self._take_back(self.leases[labeler])
        elif self.ending and not was_ending:
            self._changed(in_batch=False)

    def _take_answers(self, event: events.LabelsReceived | events.LabelsWithdrawn) -> int:
        if event.message:  # a replayed callback must not undo a later correction
            if (event.labeler, event.message) in self.messages:
                return 0
            self.messages.add((event.labeler, event.message))
        if event.labeler and event.outsider:
            self.accounts[event.labeler].is_outsider = True
            self.accounts[event.labeler].stored_answers += max(1, len(event.rows))
        before = self.revision
        if isinstance(event, events.LabelsReceived):
            answer = self._answer if event.rules > 1 else self._answer_under_rules_1
            accepted = sum(map(answer, repeat(event), event.rows, event.labels))
        else:
            withdraw = self._withdraw if event.rules > 1 else self._withdraw_under_rules_1
            accepted = sum(map(withdraw, repeat(event), event.rows))
        self.answers.append(event)
        if self.revision != before:
            self.revisions.labels = self.revision
            if event.labeler:
                self.revisions.by_labeler[event.labeler] = self.revision
        return accepted

    def _answer(self, event: events.LabelsReceived, row: int, label: int) -> bool:
        """Record one answer; False if it tells nothing new."""
        labeler, outcome = event.labeler, self.judge(event, row, label)
        if outcome is None:
            return False
        why = self.why_shelved(row, labeler) if row in self.shelved else None
        is_paid = why in ("undone", "struck", "late")
        if outcome == "skip":
            self._skip(labeler, row, is_paid=is_paid)
        elif outcome == "label":
            return self._label(labeler, row, label, is_paid=is_paid)
        else:
            self.extra += outcome == "late" and not is_paid and labeler not in self.votes.get(row, ())
            self.shelved.setdefault(row, {})[labeler] = Shelved(label, outcome)
        return True

    def _lease_answered(self, labeler: str, row: int) -> Lease | None:
        """The lease that an answer fills. With one vote a row, anyone may answer for the row's holder."""
        holders = self.holders.get(row, ())
        if self.settings.votes == 1 and self.seed_labels.item(row) == NO_LABEL:
            return holders[0] if holders else None
        return next((held for held in holders if held.labeler == labeler), None)

    def _label(self, labeler: str, row: int, label: int, *, is_paid: bool) -> bool:
        lease, was_sent = self._lease_answered(labeler, row), row in self.given.get(labeler, ())
        if lease and lease.labeler == labeler:
            return self._count(labeler, row, label, lease)
        is_correction = self.vote_of(row, labeler) != NO_LABEL
        if was_sent and not is_correction:
            account = self.accounts[labeler]
            account.given_up = max(0, account.given_up - 1)
            if lease:  # if the holder does the work all the same, theirs is the label
                self.displaced[row, lease.labeler] = lease.expires_at
        self.displaced.pop((row, labeler), None)
        self.skips.get(row, set()).discard(labeler)
        self.accounts[labeler].skipped.discard(row)
        if self.why_shelved(row, labeler) not in (None, "struck"):
            del self.shelved[row][labeler]
        return self._count(labeler, row, label, lease, is_paid=is_paid, in_place=was_sent and is_correction)

    def _count(
        self, labeler: str, row: int, label: int, lease: Lease | None, *, is_paid: bool = False, in_place: bool = False
    ) -> bool:
        """Charge for a label and let it count. It stands last, unless it corrects the labeler's own `in_place`."""
        ballots, account = self.ballots(row, labeler), self.accounts[labeler]
        votes, is_check = ballots.setdefault(row, {}), ballots is self.checks
        if votes.get(labeler) == label:
            return False
        is_news = is_check or self.settings.votes > 1 or self.labels.item(row) != label
        if lease:
            lease.answered += 1
        if not is_paid and (lease or labeler not in votes):
            is_needed = is_check or (self.seed_labels.item(row) == NO_LABEL and (not votes or row in self.awaiting))
            if lease or (is_needed and self.left):
                self.spent += 1
                account.spent += 1
            elif is_needed or row in self.given.get(labeler, ()):
                self.extra += 1
        account.labeled += labeler not in votes
        if not in_place:
            votes.pop(labeler, None)
        votes[labeler] = label
        if not is_check:
            self._settle(row, in_batch=lease is not None)
        if lease:
            self._release(lease, row)
        if not lease or self.settings.votes > 1:  # otherwise the row was not free, and still is not
            self._update_availability(row)
        return bool(is_news)

    def _skip(self, labeler: str, row: int, *, is_paid: bool) -> None:
        lease, was_sent = self._lease_answered(labeler, row), row in self.given.get(labeler, ())
        if lease and (lease.labeler == labeler or not was_sent):  # a late skip takes nothing from the new holder
            self._note_skip(lease.labeler, row)
            self._give_up(lease.labeler)
            self._release(lease, row)
        elif is_paid:  # the label was undone, which makes this a plain skip
            del self.shelved[row][labeler]
            if was_sent and self.extra:
                self.extra -= 1
            elif was_sent and self.accounts[labeler].spent:
                self.spent -= 1
                self.accounts[labeler].spent -= 1
            self._changed(in_batch=False)
        self._note_skip(labeler, row)
        if self.credible_skips(row) >= self.settings.votes + _SPARE_SKIPS:
            self.retired.add(row)
        self._update_availability(row)

    def _note_skip(self, labeler: str, row: int) -> None:
        self.skips.setdefault(row, set()).add(labeler)
        self.accounts[labeler].skipped.add(row)

    def _withdraw(self, event: events.LabelsWithdrawn, row: int) -> bool:
        """Take back a labeler's answer or, with no labeler, everyone's; False if none was standing."""
        names = self.withdrawn_from(event, row)
        for name in names:
            account, shelved = self.accounts[name], self.shelved.setdefault(row, {})
            if (label := self._remove_vote(name, row)) == NO_LABEL:
                shelved[name] = Shelved(label, "unskipped")
            elif event.outsider or (not account.is_outsider and name in (event.labeler, DEFAULT_LABELER)):
                shelved[name] = Shelved(label, "undone")
                account.labeled -= 1
                self._give_up(name)
            else:
                shelved[name] = Shelved(label, "struck")
        if names:
            self.finished = None
            self._settle(row, in_batch=False)
            self._update_availability(row)
        return bool(names)

    def _remove_vote(self, labeler: str, row: int) -> int:
        corrected = self.votes.get(row, {}).pop(labeler, NO_LABEL)
        return self.checks.get(row, {}).pop(labeler, corrected)

    def _set_aside(self, event: events.AnswersSetAside) -> int:
        labeler, account, count = event.labeler, self.accounts[event.labeler], 0
        if labeler not in self.leases and not account.skipped and not account.labeled + account.spent * event.refund:
            return 0
        if self.ending:  # the user has seen the final verdict
            self.draws.plans += 1
        elif event.refund:  # which moves that look as a larger budget does
            self.draws.note_budget(self.settings.budget, self.settings.budget + account.spent, self.spent)
        self._dismiss(labeler)
        for row in sorted(account.skipped):
            self.skips[row].remove(labeler)
            self.retired.discard(row)
            self._update_availability(row)
        account.skipped.clear()
        account.labeled = 0
        for row in sorted({row for row, votes in (*self.votes.items(), *self.checks.items()) if labeler in votes}):
            label = self._remove_vote(labeler, row)
            self.shelved.setdefault(row, {})[labeler] = Shelved(label, "set aside")
            self.redone.add(row)
            self._settle(row, in_batch=False)
            self._update_availability(row)
            count += label != NO_LABEL
        if event.refund:
            self.spent, account.spent = self.spent - account.spent, 0
        self.stopped = None
        self._changed(in_batch=False)
        self.revisions.labels = self.revisions.moves = self.revisions.grounds = self.revision
        return count

    def _answer_under_rules_1(self, event: events.LabelsReceived, row: int, label: int) -> bool:
        """Any label counts, and as many skips as a row needs votes give it up."""
        labeler = event.labeler
        lease = self._lease_answered(labeler, row)
        if label != NO_LABEL:
            return self._count(labeler, row, label, lease)
        if lease and (lease.labeler == labeler or row not in self.given.get(labeler, ())):
            self._release(lease, row)
        elif self.has_answered(row, labeler) or self.labels[row] != NO_LABEL:
            return False
        self._note_skip(labeler, row)
        if len(self.skips[row]) >= self.settings.votes:
            self.retired.add(row)
        self._update_availability(row)
        return True

    def _withdraw_under_rules_1(self, event: events.LabelsWithdrawn, row: int) -> bool:
        """A withdrawn vote keeps its place, so the row is not bought again."""
        votes = self.votes.get(row, {})
        standing = [name for name, label in votes.items() if label != NO_LABEL and event.labeler in (name, None)]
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

    def _settle(self, row: int, *, in_batch: bool) -> None:
        leaders = self.leaders(row)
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
        given_up, is_redone = row in self.retired, row in self.redone
        is_free = not (taken or given_up or is_redone)
        (self.passed.add if is_free and self.skips.get(row) else self.passed.discard)(row)
        if is_free != self.free.item(row):
            self.free[row] = is_free
            self.free_count += 1 if is_free else -1
            self.finished = None
        if self.settings.votes > 1 or is_redone:
            tie_break = row not in self.holders and len(self.leaders(row)) > 1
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

    def _move(self, event: events.RowsMoved) -> None:
        for move in event.moves:
            for row in move.rows:
                if self.use[row] in (TRAINING, POSTPONED) and self.use[row] != move.use:
                    self.moved[row] = (move.use, move.reason)
                    self._set_use(row, move.use)
        if event.retrains:
            self._changed(in_batch=False)
            self.revisions.moves = self.revision

    def _change_settings(self, event: events.SettingsChanged) -> None:
        changed = dataclasses.replace(self.settings, **event.changes)
        if event.changes.keys() <= set(DESCRIPTIVE):
            self.settings = changed
            return
        is_new_goal = changed.goal != self.settings.goal
        self.draws.note_budget(self.settings.budget, changed.budget, self.spent)
        self.settings = dataclasses.replace(changed, budget=max(changed.budget, self.spent + self.in_flight))
        self.stopped = None
        self._changed(in_batch=False)
        self.revisions.labels = self.revisions.moves = self.revision
        if is_new_goal:
            self.revisions.grounds = self.revision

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
        self.added.note_offer(event.offer, len(self.free) - event.count)
        self.added.stream = event.stream or self.added.stream
        if event.digest:
            self.added.digests.add(event.digest)
        # Rows that are neither labeled nor in the pool give no cause to steer again.
        self._changed(in_batch=event.origin != POOL)
        self.revisions.moves = self.revision
        if event.origin == POOL:
            self.revisions.labels = self.revisions.grounds = self.revision
