"""The ledger: who was asked what, what came back and what it cost, folded from a log of events.

`apply` accepts any event in any state, and drops the part that came too late to count. So writers
need no lock: the log's order settles their races, and every reader reaches the same state.
"""

import dataclasses
from typing import assert_never

import numpy as np

from fairloop.campaign import events
from fairloop.campaign.ledger_answers import AnswerRules
from fairloop.campaign.plan import NO_LABEL, POOL
from fairloop.campaign.progress import QueuedRow
from fairloop.campaign.settings import DESCRIPTIVE
from fairloop.evidence.uses import POSTPONED, TRAINING


class Ledger(AnswerRules):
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
                    self.requests.clear()  # their labelers have been told, and would not collect a later batch
            case _:
                assert_never(event)
        return 0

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
