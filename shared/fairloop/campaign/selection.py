"""The select step: credit rewards, postpone or recall, and make the next batch. No I/O."""

from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from fairloop.arrays import Array, Json, one_thread
from fairloop.campaign import events
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import NO_LABEL
from fairloop.campaign.training import Trained
from fairloop.evidence.uses import POSTPONED, TRAINING, VALIDATION
from fairloop.evidence.verdict import stopped_helping
from fairloop.formats import FORMAT, migrated
from fairloop.seeds import Stream
from fairloop.strategies import strategy_named
from fairloop.strategies.bandits import Bandit
from fairloop.strategies.base import Move, Pick, Round
from fairloop.strategies.picking import cover_groups

_FIRST_SEED_ROWS = 40  # of a large first batch, so many train the first model before the rest goes to validation
_SURVEY = "validation: random sample"


@dataclass(frozen=True)
class Selection:
    """The selector's state. The postponed buffer is in the ledger, where the selector's moves put it."""

    bandits: dict[str, Bandit] = field(default_factory=dict)
    memory: Json = field(default_factory=dict)
    credited: int = 0
    steered_round: int = 0
    steered_labels: int = 0  # the labels revision that the steps below are counted from
    steps: int = 0

    def with_learning(self, bandits: dict[str, Bandit], memory: Json, credited: int) -> "Selection":
        return Selection(bandits, memory, credited, self.steered_round, self.steered_labels, self.steps)

    def to_json(self) -> Json:
        return vars(self) | {
            "format": FORMAT,
            "bandits": {name: bandit.to_json() for name, bandit in self.bandits.items()},
        }

    @classmethod
    def from_json(cls, stored: Json) -> "Selection":
        migrated(stored)
        state = {name: value for name, value in stored.items() if name != "format"}
        state["bandits"] = {name: Bandit(**bandit) for name, bandit in stored["bandits"].items()}
        return cls(**state)


def select(
    data: Dataset, ledger: Ledger, trained: Trained, selection: Selection, now: float
) -> tuple[Selection, events.Event | None]:
    """Do the next thing that is due. Returns the new state and an event, or None when nothing is due."""
    overdue = [lease.id for lease in ledger.leases.values() if lease.expires_at <= now]
    if overdue:
        return selection, events.LeasesExpired(now, overdue)
    selection = _credit(selection, ledger.history.rewards)
    is_idle = selection.steered_round == trained.round and ledger.leases and not ledger.requests
    if is_idle or trained.revision < max(ledger.revisions.moves, 1):
        return selection, None
    with one_thread():
        if selection.steered_round != trained.round:
            selection, moves = _steer(data, ledger, trained, selection)
            if moves:
                listed = [events.MovedRows(move.rows.tolist(), move.use, move.reason) for move in moves]
                return selection, events.RowsMoved(now, listed)
        if ledger.ending:
            is_due = not ledger.finished and trained.revision == ledger.revision
            return selection, events.Finished(now, ledger.revision) if is_due else None
        if ledger.paused or ledger.stopped:
            return selection, None
        if ledger.settings.stop_early and stopped_helping(ledger.history.checkpoints, ledger.settings):
            return selection, events.Stopped(now, "More labels have stopped helping.")
        for labeler, request in ledger.requests.items():
            if (
                request.until >= now
                and labeler not in ledger.leases
                and trained.revision >= ledger.revisions.by_labeler.get(labeler, 0)
            ):
                selection, picks = _fill_batch(data, ledger, trained, selection, request)
                if picks:
                    return selection, _batch_event(ledger, request, picks, now)
    return selection, None


def _credit(selection: Selection, rewards: list[events.Reward]) -> Selection:
    if selection.credited == len(rewards):
        return selection
    bandits = dict(selection.bandits)
    for reward in rewards[selection.credited :]:
        arm = reward.arm
        bandits[arm.bandit] = bandits[arm.bandit].credited(arm.index, arm.probability, reward.gain, reward.labels)
    return selection.with_learning(bandits, selection.memory, len(rewards))


def _round(data: Dataset, ledger: Ledger, trained: Trained, selection: Selection) -> Round:
    now = trained.latest.round(data, ledger)
    now.bandits, now.memory = dict(selection.bandits), dict(selection.memory)
    return now


def _steer(data: Dataset, ledger: Ledger, trained: Trained, selection: Selection) -> tuple[Selection, list[Move]]:
    step = selection.steps if selection.steered_labels == ledger.revisions.labels else 0
    memory, moves = selection.memory, []
    if trained.latest.model:
        now = _round(data, ledger, trained, selection)
        survey = _survey(data, ledger, now)
        # A sample is random only if it also counts the rows that were already bought for training.
        bought = survey[(ledger.use[survey] == TRAINING) | (ledger.use[survey] == POSTPONED)] if len(survey) else survey
        moves = (
            [Move(bought, VALIDATION, _SURVEY)]
            if len(bought)
            else strategy_named(ledger.settings.strategy).steer(now, step)
        )
        memory = now.memory
    elif ledger.use_counts[POSTPONED]:
        moves = [Move(ledger.rows_in(POSTPONED), TRAINING, "recalled: a model needs labels of two classes")]
    return Selection(
        selection.bandits, memory, selection.credited, trained.round, ledger.revisions.labels, step + 1
    ), moves


def _survey(data: Dataset, ledger: Ledger, now: Round | None) -> Array:
    """The rows that the validation sample should hold."""
    if data.design.validation_table:
        return np.zeros(0, dtype=int)
    settings = ledger.settings
    share = strategy_named(settings.strategy).validation_share(now) if now else settings.validation_share
    return data.design.validation_rows(
        round(share * min(settings.budget // settings.votes, data.design.pool_sizes.sum()))
    )


def _fill_batch(
    data: Dataset, ledger: Ledger, trained: Trained, selection: Selection, request: events.BatchRequested
) -> tuple[Selection, list[Pick]]:
    settings, labeler = ledger.settings, request.labeler
    size = min(int(request.size or settings.batch_size), ledger.left)
    spare = max(0, ledger.left - ledger.owed_votes)
    for_checks = min(settings.known_answers, size - 1, spare - settings.votes * bool(ledger.affordable_rows))
    checks = _known_answers(ledger, labeler, for_checks) if for_checks > 0 else []
    votes = list(islice((row for row in ledger.awaiting if ledger.may_lease(row, labeler)), max(0, size - len(checks))))
    new_rows = min(size - len(checks) - len(votes), ledger.affordable_rows, (spare - len(checks)) // settings.votes)
    picks = [Pick(np.array(votes), "a further vote")] if votes else []
    if new_rows > 0:
        now = _round(data, ledger, trained, selection) if trained.latest.model else None
        picks += _new_rows(data, ledger, now, labeler, new_rows)
        if now:
            selection = selection.with_learning(now.bandits, now.memory, selection.credited)
    if picks and checks:
        picks.append(Pick(np.array(checks), "known answer"))
    return selection, picks


def _new_rows(data: Dataset, ledger: Ledger, now: Round | None, labeler: str, size: int) -> list[Pick]:
    free = ledger.free
    if ledger.settings.votes > 1:  # a skipped row stays free, but only for other labelers
        free = free.copy()
        free[[row for row, names in ledger.skips.items() if labeler in names]] = False
        size = min(size, int(free.sum()))
    if ledger.added.queued and (queued := data.rows.waiting(free)[:size].tolist()):
        return [Pick(np.array([row]), *ledger.added.queued[row]) for row in queued]
    survey = _survey(data, ledger, now)
    missing = survey[free[survey]]
    if len(missing):
        free = free.copy()
        free[missing] = False
    others = 0 if now else min(_FIRST_SEED_ROWS, size, int(free.sum()))
    sampled = missing[: size - others]
    picks = [Pick(sampled, _SURVEY, "validation")] if len(sampled) else []
    if len(sampled) == size or (now and ledger.settings.stream_rate):
        return picks
    if now:
        now.free = free
        return picks + strategy_named(ledger.settings.strategy).pick(now, size - len(sampled))
    random = Stream.SEED_ROWS.generator(ledger.settings.seed, ledger.batches)
    return [
        *picks,
        Pick(
            cover_groups(data.features, data.membership.members, free, size - len(sampled), random),
            "seed: covers the groups",
        ),
    ]


def _known_answers(ledger: Ledger, labeler: str, size: int) -> list[int]:
    seeds = np.flatnonzero(ledger.seed_labels != NO_LABEL)
    unseen = np.setdiff1d(seeds, list(ledger.given.get(labeler, ())), assume_unique=True)
    random = Stream.KNOWN_ANSWERS.generator(ledger.settings.seed, ledger.batches)
    return [int(row) for row in random.choice(unseen, min(size, len(unseen)), replace=False)]


def _batch_event(ledger: Ledger, request: events.BatchRequested, picks: list[Pick], now: float) -> events.BatchLeased:
    listed = [events.PickedRows(pick.rows.tolist(), pick.reason, pick.keep, pick.arm) for pick in picks]
    return events.BatchLeased(
        request.labeler, now, now + (request.lease_seconds or ledger.settings.lease_seconds), listed
    )
