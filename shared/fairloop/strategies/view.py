"""What strategies may know of a campaign's rows and settings. The test table is no part of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import msgspec

from fairloop.arrays import Array, Matrix, nbytes
from fairloop.evidence.design import SamplingDesign
from fairloop.fairness.membership import Membership
from fairloop.learners.base import Predictor
from fairloop.learners.encoded import EncodedRows
from fairloop.strategies.boundary import Boundary


class StrategySettings(msgspec.Struct, frozen=True):
    """The campaign's settings that strategies read."""

    strategy: str
    accuracy_strategy: str
    learner: object
    mitigation: str
    metric: str
    max_gap: float
    min_accuracy: float | None
    budget: int
    batch_size: int
    votes: int
    seed: int
    validation_share: float
    fairness_share: float
    postponing: bool
    risks: tuple[float, ...]
    bandit: str
    normalisation: bool
    propagation: bool
    shortlist: int | None
    disagreement: float

    @classmethod
    def of(cls, settings: object) -> "StrategySettings":
        return msgspec.convert(settings, cls, from_attributes=True)


class Fitter(Protocol):
    def __call__(self, matrix: Matrix, rows: Array, labels: Array, *, start: Predictor | None = None) -> Predictor:
        """Fit the campaign's learner on `matrix[rows]`; `start` only saves time."""


@dataclass(frozen=True, kw_only=True, eq=False)
class DataView:
    """A campaign's rows: their features, their groups and the samples drawn from them."""

    features: EncodedRows
    membership: Membership
    design: SamplingDesign
    n_classes: int
    given_rows: int  # those that came in the user's tables
    fitter: Fitter

    @property
    def matrix(self) -> Matrix:
        return self.features.matrix

    @property
    def groups(self) -> Array:
        return self.membership.codes

    @property
    def group_names(self) -> list[str]:
        return self.membership.names

    @property
    def priority(self) -> Array:
        return self.features.priority

    def fingerprints(self, rows: Array) -> Array:
        return self.features.fingerprints(rows)

    @cached_property
    def boundary(self) -> Boundary:
        """Finds the rows nearest to a linear model's boundary, faster from one round to the next."""
        return Boundary(self.features)

    @property
    def nbytes(self) -> int:
        return nbytes(self.features, self.membership, self.design, self.boundary)
