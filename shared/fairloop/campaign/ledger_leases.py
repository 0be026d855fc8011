"""The ledger's rules for handing rows out, and for taking them back."""

from zlib import crc32

from fairloop.campaign import events
from fairloop.campaign.ledger_state import Lease, LedgerState
from fairloop.campaign.plan import NO_LABEL
from fairloop.campaign.progress import ClosedBatch

_MIX = 2654435761


class LeaseRules(LedgerState):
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
        room = self.left
        for pick in event.picks:
            for row in pick.rows:
                if len(lease.open) != room and row not in lease.open and self.may_lease(row, labeler):
                    lease.open[row] = None
                    lease.arm = lease.arm or pick.arm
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
            self.in_flight += len(lease.open)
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
