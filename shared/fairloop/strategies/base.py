"""The contract between the steps and a strategy."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fairloop.arrays import Array, Json
from fairloop.evidence.samples import Sample
from fairloop.fairness.counts import count
from fairloop.fairness.intervals import weighted_rate
from fairloop.learners.base import Predictor
from fairloop.learners.logistic import Logistic
from fairloop.seeds import Stream
from fairloop.strategies import picker_named
from fairloop.strategies.bandits import Arm, Bandit
from fairloop.strategies.view import DataView, StrategySettings


@dataclass
class Study:
    """What a strategy works out in the trainer, for its own use in the selector."""

    notes: Json = field(default_factory=dict)
    guides: dict[str, Logistic] = field(default_factory=dict)


@dataclass(kw_only=True)
class Round:
    """All that a strategy may look at. It may change `bandits` and `memory`, which the selector keeps."""

    data: DataView
    settings: StrategySettings
    labels: Array
    use: Array
    free: Array  # rows that may be picked
    use_revisions: list[int]  # for each use, a number that changes when its rows or labels do
    use_counts: list[int]
    is_last: bool  # no more labels will be asked for
    number: int  # batches so far
    left: int  # of the budget
    model: Predictor
    study: Study
    cache: dict[Any, Any]  # lives as long as the model; must not change any result
    bandits: dict[str, Bandit] = field(default_factory=dict)
    memory: Json = field(default_factory=dict)

    @cached_property
    def random(self) -> np.random.Generator:
        return Stream.STRATEGY.generator(self.settings.seed, self.number)

    def uniform(self, purpose: str) -> float:
        """One seeded number in [0, 1), at a small part of the cost of starting `random`."""
        digest = hashlib.blake2b(f"{self.settings.seed} {self.number} {purpose}".encode(), digest_size=6).digest()
        return int.from_bytes(digest) / 2**48

    def rows_in(self, use: int) -> Array:
        return np.asarray(self.use == use).nonzero()[0]

    def margins(self, group: int | None = None) -> Array:
        """The model's log-odds for all rows, or for a group's members."""
        if ("margins", group) not in self.cache:
            if isinstance(self.model, Logistic):
                matrix = self.data.features.for_linear(group)
            else:
                matrix = self.data.features.block(group)
            self.cache["margins", group] = self.model.decision_function(matrix)
        margins: Array = self.cache["margins", group]
        return margins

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

    def excluding(self, rows: Array) -> "Round":
        """The same round, for the next part of a batch."""
        other = Round.__new__(Round)
        vars(other).update(vars(self), free=self.free.copy())
        other.free[rows] = False
        return other


@dataclass(frozen=True)
class Pick:
    """Rows to buy. With `keep` "positive" or "negative", any other answer is postponed; with "neither", all are."""

    rows: Array
    reason: str
    keep: str | None = None
    arm: Arm | None = None


@dataclass(frozen=True)
class Move:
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

    def study(self, context: Round, earlier_model: Predictor | None, earlier: Study) -> tuple[Study, float]:
        """In the trainer, after a fit: this strategy's study, and the gain in fairness since the earlier one."""
        return Study(), 0.0

    def steer(self, context: Round, step: int) -> list[Move]:
        """In the selector, before buying: rows to postpone or recall. After any, the model is refitted
        and this is called again with the next `step`."""
        return []

    def validation_share(self, context: Round) -> float:
        return context.settings.validation_share

    def pick(self, context: Round, size: int) -> list[Pick]:
        name = self._picker or context.settings.accuracy_strategy
        return [Pick(picker_named(name)(context, size), f"accuracy: {name}")]
