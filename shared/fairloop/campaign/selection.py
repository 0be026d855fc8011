"""The select step: credit rewards, postpone or recall, and make the next batch. No I/O."""

from itertools import islice

import msgspec
import numpy as np
from msgspec.structs import replace

from fairloop.arrays import Array, Json, one_thread
from fairloop.campaign import events
from fairloop.campaign.assessing import Assessor, learning_uses
from fairloop.campaign.dataset import Dataset
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import NO_LABEL
from fairloop.campaign.proving import (
    FIRST_SEED_ROWS,
    draw_wave,
    evidence_due,
    evidence_planned,
    has_verdict,
    waiting_rows,
)
from fairloop.campaign.rule_fitting import reuse_group_model
from fairloop.campaign.training import Trained
from fairloop.evidence.history import stopped_helping
from fairloop.evidence.uses import POSTPONED, TRAINING, VALIDATION
from fairloop.formats import FORMAT, migrated
from fairloop.seeds import Stream
from fairloop.strategies import strategy_named
from fairloop.strategies.bandits import Bandit
from fairloop.strategies.base import Move, Pick, Round
from fairloop.strategies.picking import cover_groups
from fairloop.strategies.refits import Executor, in_turn
from fairloop.strategies.state import SteeringMemory, memory_from_format_1

_PLANS, _LATE_PLANS = 20, 5
_FOR_VALIDATION, _FOR_EVIDENCE = "validation: random sample", "evidence: drawn with a known probability"


class Selection(msgspec.Struct, frozen=True):
    """The selector's state. The postponed rows are in the ledger, where the selector's moves put them."""

    bandits: dict[str, Bandit] = {}
    memory: SteeringMemory = msgspec.field(default_factory=SteeringMemory)
    credited: int = 0  # rewards so far
    steered_round: int = 0
    steered_labels: int = 0  # the labels revision that the steps below are counted from
    steps: int = 0
    decided: bool = False  # the verdict that the campaign stops at was in, at `steered_round`
    planned: int | None = None  # the labels that the campaign's own model is to be measured on
    planned_for: tuple[int, int, int] = (0, 0, 0)  # that model's version, the budget, and the step of it

    def to_json(self) -> Json:
        return {"format": FORMAT, **msgspec.to_builtins(self)}

    @classmethod
    def from_json(cls, stored: Json) -> "Selection":
        return msgspec.convert(migrated(stored, lambda old: old | {"memory": memory_from_format_1(old["memory"])}), cls)


def select(
    data: Dataset, ledger: Ledger, trained: Trained, selection: Selection, now: float, executor: Executor = in_turn
) -> tuple[Selection, events.Event | None]:
    """Do the next thing that is due. Returns the new state and an event, or None when nothing is due.

    `executor` runs the refits of the strategies that need many.
    """
    overdue = [lease.id for lease in ledger.leases.values() if lease.expires_at <= now]
    if overdue:
        return selection, events.LeasesExpired(now, overdue)
    selection = _credit(selection, ledger.history.rewards)
    is_idle = selection.steered_round == trained.round and ledger.leases and not ledger.requests
    if is_idle or trained.revision < max(ledger.revisions.moves, 1):
        return selection, None
    with one_thread():
        reuse_group_model(data, trained.latest.model, trained.latest.rule_basis)
        if selection.steered_round != trained.round:
            selection, moves = _steer(data, ledger, trained, selection)
            if moves:
                listed = [events.MovedRows(move.rows.tolist(), move.use, move.reason) for move in moves]
                retrains = any(move.use not in learning_uses(data.plan) for move in moves)
                return selection, events.RowsMoved(now, listed, retrains or not data.plan.mitigation.guides_picks)
        if ledger.ending and not ledger.is_asked_for(now):
            is_due = not ledger.finished and trained.revision == ledger.revision
            return selection, events.Finished(now, ledger.revision) if is_due else None
        if ledger.paused or ledger.stopped:
            return selection, None
        if stop := _stop(data, ledger, trained, selection, now):
            return selection, stop
        for labeler, request in ledger.requests.items():
            if (
                request.until >= now
                and labeler not in ledger.leases
                and trained.revision >= ledger.revisions.by_labeler.get(labeler, 0)
            ):
                selection = _with_plan(data, ledger, trained, selection)
                owed, new_rows = _owed_rows(ledger, request)
                new_rows *= not selection.decided
                evidence = evidence_due(data, ledger, selection.planned, new_rows) if data.draws_evidence else 0
                if evidence and (drawing := _draw(data, ledger, trained, labeler, evidence, now)):
                    return selection, drawing
                context = _round(data, ledger, trained, selection, executor)
                picks = _fill_batch(data, ledger, context, labeler, owed, new_rows, evidence)
                if context:
                    selection = replace(selection, bandits=context.bandits, memory=context.memory)
                if picks:
                    return selection, _batch_event(ledger, request, picks, now)
    return selection, None


def _stop(data: Dataset, ledger: Ledger, trained: Trained, selection: Selection, now: float) -> events.Stopped | None:
    """A verdict ends a campaign once the labels that are already paid for have not overturned it."""
    if selection.decided and trained.revision == ledger.revision and not (ledger.leases or ledger.owed_votes):
        return events.Stopped(now, "The verdict is in.", ledger.revision)
    if (
        ledger.settings.stop_early
        and not data.verified
        and stopped_helping(ledger.history.checkpoints, ledger.settings.goal)
    ):
        return events.Stopped(now, "More labels have stopped helping.")
    return None


def _draw(
    data: Dataset, ledger: Ledger, trained: Trained, labeler: str, size: int, now: float
) -> events.WaveDrawn | events.Stopped | None:
    """A new wave, if fewer than `size` drawn rows wait for this labeler."""
    if (short := size - len(waiting_rows(ledger, ledger.free_for(labeler)))) <= 0:
        return None
    if (wave := draw_wave(data, ledger, trained.latest.model, short)).rows:
        return events.WaveDrawn(now, wave)
    is_over = data.verified and not (ledger.leases or ledger.owed_votes or len(waiting_rows(ledger, ledger.free)))
    return events.Stopped(now, "Every row that can be drawn has been.") if is_over else None


def _with_plan(data: Dataset, ledger: Ledger, trained: Trained, selection: Selection) -> Selection:
    """The budget is divided anew for each version of the model, and in small steps towards its end."""
    model, budget = trained.latest.model, ledger.settings.budget
    basis = trained.latest.version, budget, min(_PLANS * ledger.left // budget, _LATE_PLANS)
    if not data.draws_evidence or basis == selection.planned_for:
        return selection
    planned = evidence_planned(ledger, Assessor(data, ledger, model.scorer).assess(model)) if model else None
    return replace(selection, planned=planned, planned_for=basis)


def _credit(selection: Selection, rewards: list[events.Reward]) -> Selection:
    if selection.credited == len(rewards):
        return selection
    bandits = dict(selection.bandits)
    for reward in rewards[selection.credited :]:
        arm = reward.arm
        bandits[arm.bandit] = bandits[arm.bandit].credited(arm.index, arm.probability, reward.gain, reward.labels)
    return replace(selection, bandits=bandits, credited=len(rewards))


def _round(data: Dataset, ledger: Ledger, trained: Trained, selection: Selection, executor: Executor) -> Round | None:
    """What the strategy sees, with its own copy of what it may change; None until there is a model."""
    if not trained.latest.model:
        return None
    context = trained.latest.round(data, ledger)
    context.bandits, context.memory, context.executor = dict(selection.bandits), replace(selection.memory), executor
    return context


def _steer(data: Dataset, ledger: Ledger, trained: Trained, selection: Selection) -> tuple[Selection, list[Move]]:
    step = selection.steps if selection.steered_labels == ledger.revisions.labels else 0
    memory, moves = selection.memory, []
    if context := _round(data, ledger, trained, selection, in_turn):
        sample = _validation_rows(data, ledger, context)
        # A sample is random only if it also counts the rows that were already bought for training.
        bought = sample[(ledger.use[sample] == TRAINING) | (ledger.use[sample] == POSTPONED)] if len(sample) else sample
        strategy = strategy_named(ledger.settings.strategy)
        moves = [Move(bought, VALIDATION, _FOR_VALIDATION)] if len(bought) else strategy.steer(context, step)
        memory = context.memory
    elif ledger.use_counts[POSTPONED]:
        moves = [Move(ledger.rows_in(POSTPONED), TRAINING, "recalled: a model needs labels of two classes")]
    elif data.verified:
        selection = replace(selection, decided=ledger.settings.stop_early and has_verdict(data, ledger))
    labels = ledger.revisions.labels
    return replace(selection, memory=memory, steered_round=trained.round, steered_labels=labels, steps=step + 1), moves


def _validation_rows(data: Dataset, ledger: Ledger, context: Round | None) -> Array:
    """The rows that the validation sample should hold."""
    design, settings = data.design, ledger.settings
    if design.validation_table or data.draws_evidence:
        return np.zeros(0, dtype=int)
    share = strategy_named(settings.strategy).validation_share(context) if context else settings.validation_share
    return design.validation_rows(round(share * min(settings.budget // settings.votes, design.pool_sizes.sum())))


def _owed_rows(ledger: Ledger, request: events.BatchRequested) -> tuple[tuple[list[int], list[int]], int]:
    """A batch's further votes and known answers, and how many new rows it then has room for."""
    settings, labeler = ledger.settings, request.labeler
    size = min(int(request.size or settings.batch_size), ledger.left)
    spare = max(0, ledger.left - ledger.owed_votes)
    for_checks = min(settings.known_answers, size - 1, spare - settings.votes * bool(ledger.affordable_rows))
    checks = _known_answers(ledger, labeler, for_checks) if for_checks > 0 else []
    votes = list(islice((row for row in ledger.awaiting if ledger.may_lease(row, labeler)), max(0, size - len(checks))))
    new_rows = min(size - len(checks) - len(votes), ledger.affordable_rows, (spare - len(checks)) // settings.votes)
    return (votes, checks), new_rows


def _fill_batch(
    data: Dataset,
    ledger: Ledger,
    context: Round | None,
    labeler: str,
    owed: tuple[list[int], list[int]],
    new_rows: int,
    evidence: int,
) -> list[Pick]:
    votes, checks = owed
    picks = [Pick(np.array(votes), "a further vote")] if votes else []
    if new_rows > 0:
        picks += _new_rows(data, ledger, context, labeler, new_rows, evidence)
    if picks and checks:
        picks.append(Pick(np.array(checks), "known answer"))
    return picks


def _new_rows(
    data: Dataset, ledger: Ledger, context: Round | None, labeler: str, size: int, evidence: int
) -> list[Pick]:
    free = ledger.free_for(labeler)
    if free is not ledger.free:
        size = min(size, int(np.count_nonzero(free)))
    if ledger.added.queued and (queued := data.rows.waiting(free)[:size].tolist()):
        return [Pick(np.array([row]), *ledger.added.queued[row]) for row in queued]
    sampled, free = (
        _drawn_rows(data, ledger, free, size, evidence)
        if data.draws_evidence
        else _sample_rows(data, ledger, context, free, size)
    )
    reason = _FOR_EVIDENCE if data.draws_evidence else _FOR_VALIDATION
    picks, rest = [Pick(sampled, reason, "validation")] if len(sampled) else [], size - len(sampled)
    if not rest or data.verified or (context and ledger.settings.stream_rate):
        return picks
    if context:
        context = context if free is ledger.free else context.among(free)
        return picks + strategy_named(ledger.settings.strategy).pick(context, rest)
    random = Stream.SEED_ROWS.generator(ledger.settings.seed, ledger.batches)
    rows = cover_groups(data.features, data.membership.members, free, rest, random)
    return [*picks, Pick(rows, "seed: covers the groups")]


def _drawn_rows(data: Dataset, ledger: Ledger, free: Array, size: int, evidence: int) -> tuple[Array, Array]:
    """A batch's evidence, and the rows that are free for the rest: none of the measured ones, while others last."""
    waiting = waiting_rows(ledger, free)
    if data.verified:
        return waiting[:size], free
    others = free.copy()
    others[data.design.measured.rows] = others[waiting] = False
    if np.count_nonzero(others) < size - len(waiting[:evidence]):
        others = free.copy()
        others[waiting] = False
    return waiting[: max(evidence, size - int(np.count_nonzero(others)))], others


def _sample_rows(data: Dataset, ledger: Ledger, context: Round | None, free: Array, size: int) -> tuple[Array, Array]:
    """Likewise for a plain validation sample, which is bought first."""
    sample = _validation_rows(data, ledger, context)
    missing = sample[free[sample]]
    if len(missing):
        free = free.copy()
        free[missing] = False
    for_training = 0 if context else min(FIRST_SEED_ROWS, size, int(np.count_nonzero(free)))
    return missing[: size - for_training], free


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
