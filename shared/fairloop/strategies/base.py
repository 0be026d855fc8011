"""The contract between the steps and a strategy."""

import copy
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairloop.arrays import Array, frozen, nbytes, take_unchecked
from fairloop.evidence.samples import PoolSample, Sample
from fairloop.evidence.uses import TRAINING
from fairloop.fairness.counts import count
from fairloop.fairness.intervals import weighted_rate
from fairloop.learners.logistic import Logistic
from fairloop.rules.rules import Predictor
from fairloop.seeds import Stream
from fairloop.strategies import picker_named
from fairloop.strategies.bandits import Arm, Bandit
from fairloop.strategies.refits import Change, Executor, Refits, in_turn, run_refits
from fairloop.strategies.state import SteeringMemory, StrategyState
from fairloop.strategies.view import DataView, StrategySettings


class ScoreCache:
    """One model's outputs, kept from round to round. Losing them changes no result."""

    def __init__(self) -> None:
        self.clear()

    def clear(self, rows: int = 0) -> None:
        """Start again, for a table of so many rows."""
        self.rows = rows
        self.margins: dict[int | None, Array] = {}
        self.sample_margins: dict[tuple[PoolSample, bytes], Array] = {}
        self.sample_decisions: dict[PoolSample, Array] = {}
        self.near_rule: dict[tuple[PoolSample, str | None], Array] = {}

    @property
    def nbytes(self) -> int:
        parts = self.margins, self.sample_margins, self.sample_decisions, self.near_rule
        return sum(nbytes(*part.values()) for part in parts)


@dataclass(kw_only=True)
class Round:
    """All that a strategy may look at. It may change only `bandits` and `memory`, which the selector keeps."""

    data: DataView
    settings: StrategySettings
    labels: Array  # this, `use` and `free` are read-only
    use: Array
    free: Array  # rows that may be picked
    use_revisions: Sequence[int]  # for each use, a number that changes when its rows or labels do
    use_counts: Sequence[int]
    is_last: bool  # no more labels will be asked for
    number: int  # batches so far
    left: int  # of the budget
    model: Predictor
    state: StrategyState
    cache: ScoreCache
    executor: Executor = in_turn
    bandits: dict[str, Bandit] = field(default_factory=dict)
    memory: SteeringMemory = field(default_factory=SteeringMemory)

    def __post_init__(self) -> None:
        if self.cache.rows != len(self.use):
            self.cache.clear(len(self.use))

    @cached_property
    def random(self) -> np.random.Generator:
        """The only source of random numbers that keeps a campaign repeatable."""
        return Stream.STRATEGY.generator(self.settings.seed, self.number)

    def uniform(self, purpose: str) -> float:
        """One seeded number in [0, 1), at a small part of the cost of starting `random`."""
        digest = hashlib.blake2b(f"{self.settings.seed} {self.number} {purpose}".encode(), digest_size=6).digest()
        return int.from_bytes(digest) / 2**48

    def happens(self, purpose: str, probability: float) -> bool:
        """One seeded toss of a coin."""
        return probability >= 1 or self.uniform(purpose) < probability

    def rows_in(self, use: int) -> Array:
        return np.asarray(self.use == use).nonzero()[0]

    def margins(self, group: int | None = None) -> Array:
        """The model's log-odds for all rows, or for a group's members."""
        if group not in self.cache.margins:
            features = self.data.features
            matrix = features.for_linear(group) if self.model.linear else features.block(group)
            self.cache.margins[group] = self.model.decision_function(matrix)
        return self.cache.margins[group]

    def sample_margins(self, model: Logistic, sample: PoolSample) -> Array:
        """The log-odds of the model, or of a helper, on a sample of the pool."""
        key = sample, model.weights.tobytes()
        if key not in self.cache.sample_margins:
            is_picked_by = model is self.model.linear and not self.data.mitigation.guides_picks
            self.cache.sample_margins[key] = (
                take_unchecked(self.margins(), sample.rows)
                if is_picked_by and self.data.design.is_mostly_measured
                else model.decision_function(sample.for_linear)
            )
        return self.cache.sample_margins[key]

    def sample_decisions(self, sample: PoolSample) -> Array:
        """Whether the model says yes, on a sample of the pool."""
        if linear := self.model.linear:
            return self.sample_margins(linear, sample) > 0
        if sample not in self.cache.sample_decisions:
            self.cache.sample_decisions[sample] = self.model.predict(sample.matrix) == 1
        return self.cache.sample_decisions[sample]

    @cached_property
    def validation(self) -> Sample:
        return self.data.design.validation(self.labels, self.use)

    @cached_property
    def validation_decisions(self) -> Array:
        return self.model.predict(self.validation.matrix)

    def validation_counts(self, model: Predictor) -> Array:
        sample = self.validation
        decisions = self.validation_decisions if model is self.model else model.predict(sample.matrix)
        return count(sample.groups, sample.labels == 1, decisions == 1, len(self.data.group_names))

    def validation_accuracy(self) -> float | None:
        sample, groups = self.validation, len(self.data.group_names)
        rows = np.bincount(sample.groups, minlength=groups)
        correct = np.bincount(sample.groups, self.validation_decisions == sample.labels, groups)
        found = weighted_rate(correct, rows, self.data.design.validation_weights(rows))
        return found[0] if found else None

    def refit(self, changes: Sequence[Change], judged: Array | None, *, scores: bool = False) -> Array:
        """Refit the learner once for each change to the training set; see `Refits`."""
        rows, start = self.rows_in(TRAINING), self.model.scorer if self.data.learner.is_linear else None
        return run_refits(Refits(self.data, rows, self.labels[rows], changes, judged, scores, start), self.executor)

    def among(self, free: Array) -> "Round":
        """The same round, in which only the marked rows may be picked."""
        other = copy.copy(self)
        other.free = frozen(free.view())
        return other

    def excluding(self, rows: Array) -> "Round":
        """The same round, for the next part of a batch."""
        free = self.free.copy()
        free[rows] = False
        return self.among(free)


class Pick(NamedTuple):
    """Rows to buy. With `keep` "positive" or "negative", any other answer is postponed; with "neither", all are."""

    rows: Array
    reason: str
    keep: str | None = None
    arm: Arm | None = None


class Move(NamedTuple):
    """Labeled rows to put to another use."""

    rows: Array
    use: int
    reason: str


# Chooses so many distinct free rows; the round has at least that many.
Picker = Callable[[Round, int], Array]


class Strategy:
    """Buys rows for accuracy and trains on them all. Fair strategies override what they need."""

    def __init__(self, picker: str | None = None) -> None:
        self._picker = picker

    def update(
        self, context: Round, earlier_model: Predictor | None, earlier: StrategyState
    ) -> tuple[StrategyState, float]:
        """Called in the trainer after each fit. Returns the new state, and the fall in the gap since `earlier`."""
        return StrategyState(), 0.0

    def steer(self, context: Round, step: int) -> list[Move]:
        """Called in the selector before buying. Returns the rows to postpone or recall.

        After any move, the model is refitted and this is called again with the next `step`.
        """
        return []

    def validation_share(self, context: Round) -> float:
        """The share of the budget that the validation sample should have by now."""
        return context.settings.validation_share

    def pick(self, context: Round, size: int) -> list[Pick]:
        """Choose `size` free rows to buy."""
        name = self._picker or context.settings.accuracy_strategy
        return [Pick(picker_named(name)(context, size), f"accuracy: {name}")]
