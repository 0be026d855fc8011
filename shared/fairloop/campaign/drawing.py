"""The evidence that a campaign draws in waves: what is back, what it shows, and which rows come next."""

import zlib
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from msgspec.structs import replace

from fairloop.arrays import Array
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import NO_LABEL
from fairloop.campaign.rows import Rows
from fairloop.evidence.cross_fitting import CrossFittedModel
from fairloop.evidence.draws import Wave, next_wave, sample_weights
from fairloop.evidence.estimates import AssistedEstimate, LabeledDraws
from fairloop.evidence.importance import importance
from fairloop.evidence.samples import PoolSample
from fairloop.seeds import Stream

_WAVE_GROWTH = 0.4
_MIN_JOINING_DRAWS = 40  # fewer would not show how far off the label model is on added rows
_fits: WeakKeyDictionary[PoolSample, tuple[CrossFittedModel, int, Array]] = WeakKeyDictionary()


class Drawn:
    """The rows of a campaign's waves, in order, and how they stand."""

    def __init__(self, rows: Rows, ledger: Ledger) -> None:
        self.ledger, draws = ledger, ledger.draws
        self.given = _given_wave(rows) if ledger.settings.random_labels else []
        given = [row for wave in self.given for row in wave.rows]
        self.waves = [*self.given, *draws.waves]
        self.rows = np.array([*given, *draws.first_batch], dtype=np.intp)
        self._batches = np.array([0] * len(given) + [*draws.first_batch.values()], dtype=int)

    @cached_property
    def returned(self) -> Array:
        """Marks the rows that count. A batch counts only once it is closed, since easy rows may be answered first."""
        returned = (self._batches > 0) & ~np.isin(self._batches, [lease.id for lease in self.ledger.leases.values()])
        # A row that needs no labeler counts when its turn has come, so that what counts stays a random part.
        queue = np.flatnonzero((self._batches > 0) | self.ledger.free[self.rows])
        if not len(queue):
            return np.ones(len(self.rows), dtype=bool)
        turns = queue[np.searchsorted(queue, np.arange(len(self.rows))).clip(max=len(queue) - 1)]
        returned = returned[turns]
        returned[: sum(len(wave.rows) for wave in self.given)] = True
        return np.asarray(returned)

    @cached_property
    def weights(self) -> Array:
        """How many rows each stands for; 0 for one that does not count yet."""
        return sample_weights(self.waves, self.returned)

    @cached_property
    def table_rows(self) -> int:
        """The rows that the sample speaks for. Added ones join them once enough draws that they were open to count."""
        covered, start = self.waves[0].table_rows if self.waves else len(self.ledger.labels), 0
        for wave in self.waves:
            if np.count_nonzero(self.weights[start:]) >= min(_MIN_JOINING_DRAWS, wave.table_rows - covered):
                covered = wave.table_rows
            start += len(wave.rows)
        return covered

    def teaching(self, *, latest: bool) -> Array:
        """Marks the rows that teach the label model. The wave in progress waits, unless `latest` is asked for."""
        teaches = self.ledger.labels != NO_LABEL
        held_back = ~self.returned
        if held_back.any() and not latest and not self.ledger.ending:
            held_back[len(self.rows) - len(self.waves[-1].rows) :] = True
        teaches[self.rows[held_back & (self._batches > 0)]] = False
        return np.asarray(teaches)

    def estimate(self, frame: PoolSample, decisions: Array, probabilities: Array) -> AssistedEstimate:
        """For the `frame`'s rows, with these decisions and probabilities of a positive label."""
        counts = (self.weights > 0) & frame.holds(self.rows) & (self.rows < self.table_rows)
        labels, places = self.ledger.labels[self.rows[counts]], frame.places(self.rows[counts])
        draws = LabeledDraws(places, np.where(labels == NO_LABEL, -1, labels == 1), self.weights[counts])
        return AssistedEstimate(frame.groups, len(frame.weights), decisions, probabilities, draws)

    def next_wave(
        self, data: Dataset, decisions: Array, probabilities: Array, size: int, least: int, *, is_fair: bool = False
    ) -> Wave:
        """At least `size` more rows, and `least` if the budget allows.

        Waves grow with the sample, so each rests on clearly more than the last.
        """
        estimate, goal = self.estimate(data.design.measured, decisions, probabilities), self.ledger.settings.goal
        shares = importance(estimate, goal, data.families, tuned=not data.verified, is_fair=is_fair)
        return self._wave(data, shares, size, least)

    def plain_wave(self, data: Dataset, size: int) -> Wave:
        """With no model to aim by: groups get rows by the square root of their size, as in a plain sample."""
        groups = data.design.measured.groups
        shares = np.bincount(groups)[groups] ** -0.5
        return self._wave(data, shares / shares.sum(), size, 0)

    def _wave(self, data: Dataset, measured_shares: Array, size: int, least: int) -> Wave:
        ledger, frame, shares = self.ledger, data.design.measured, np.zeros(len(data.rows))
        shares[frame.rows] = measured_shares
        lottery = Stream.LOTTERY.generator(ledger.settings.seed).random(len(shares))
        for wave in self.given:  # as if the table's labeled rows had drawn the lowest numbers
            lottery[: wave.table_rows] += wave.probabilities[0] * (1 - lottery[: wave.table_rows])
        size = min(max(size, least, round(_WAVE_GROWTH * len(self.rows))), max(size, ledger.affordable_rows))
        size = round(size / max(1 - shares[ledger.seed_labels != NO_LABEL].sum(), 0.1))  # seed labels are free
        order = Stream.WAVE_ORDER.generator(ledger.settings.seed, len(self.waves))
        return replace(next_wave(self.waves, shares, lottery, size, order), group_weights=frame.weights.tolist())


def _given_wave(rows: Rows) -> list[Wave]:
    """The first table's labels, which the user has said are a simple random sample."""
    count = len(rows) - sum(table.num_rows for table in rows.added)
    labeled = np.flatnonzero(rows.seed_labels[:count] != NO_LABEL).tolist()
    return [Wave(labeled, [len(labeled) / count] * len(labeled), count)] if labeled else []


def verified_probabilities(data: Dataset, ledger: Ledger, teaches: Array) -> Array:
    """The label model for a user's own decisions, on the measured rows. It is kept until its labels change."""
    assert data.verified is not None
    frame = data.design.measured
    places = np.flatnonzero(teaches[frame.rows])
    labels = ledger.labels[frame.rows[places]] == 1
    checksum = zlib.crc32(places.tobytes() + labels.tobytes())
    if not (kept := _fits.get(frame)) or kept[1] != checksum:
        guess = data.verified.margins[frame.rows], data.verified.decisions[frame.rows]
        model = kept[0] if kept else CrossFittedModel(*guess, frame.groups, frame.matrix)
        kept = _fits[frame] = model, checksum, model.probabilities(places, labels.astype(float))
    return kept[2]
