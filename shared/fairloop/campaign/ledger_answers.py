"""The ledger's rules for labels, skips and withdrawals: which count, and what they cost."""

from itertools import repeat

from fairloop.batch import DEFAULT_LABELER
from fairloop.campaign import events
from fairloop.campaign.ledger_leases import LeaseRules
from fairloop.campaign.ledger_state import Lease, Shelved
from fairloop.campaign.plan import NO_LABEL
from fairloop.evidence.uses import POSTPONED, TRAINING, UNUSED, VALIDATION

_SPARE_SKIPS = 2  # a row is given up once so many more labelers have skipped it than it needs votes


class AnswerRules(LeaseRules):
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
        if (lease := self.leases.get(labeler)) and row in lease.open:
            return self._count(labeler, row, label, lease)
        lease, was_sent = self._lease_answered(labeler, row), row in self.given.get(labeler, ())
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
