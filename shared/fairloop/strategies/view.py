"""What strategies may know of a campaign's rows and settings. The test table is no part of it."""

from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from fairloop.arrays import Array, Matrix, nbytes
from fairloop.evidence.design import SamplingDesign
from fairloop.evidence.label_model import LabelModel
from fairloop.fairness.goal import Goal
from fairloop.fairness.membership import Membership
from fairloop.learners.base import Learner
from fairloop.learners.encoded import EncodedRows
from fairloop.rules import Mitigation
from fairloop.strategies.boundary import Boundary
from fairloop.strategies.expected_labels import ExpectedLabels


class StrategySettings(msgspec.Struct, frozen=True):
    """The campaign's settings that strategies read."""

    goal: Goal
    accuracy_strategy: str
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


class GroupedRows:
    """Short names for what is read most of encoded rows and their groups."""

    features: EncodedRows
    membership: Membership

    @property
    def matrix(self) -> Matrix:
        return self.features.matrix

    @property
    def groups(self) -> Array:
        return self.membership.codes

    @property
    def group_names(self) -> list[str]:
        return self.membership.names


@dataclass(frozen=True, kw_only=True, eq=False)
class DataView(GroupedRows):
    """A campaign's rows: their features, their groups and the samples drawn from them."""

    features: EncodedRows
    membership: Membership
    design: SamplingDesign
    n_classes: int
    given_rows: int  # those that came in the user's tables
    learner: Learner
    mitigation: Mitigation
    _expected: list[ExpectedLabels] = field(default_factory=list, init=False, repr=False)  # the latest only

    @property
    def priority(self) -> Array:
        return self.features.priority

    def fingerprints(self, rows: Array) -> Array:
        return self.features.fingerprints(rows)

    @cached_property
    def boundary(self) -> Boundary:
        """Finds the rows nearest to a linear model's boundary, faster from one round to the next."""
        return Boundary(self.features)

    def expected_labels(self, model: LabelModel) -> ExpectedLabels:
        if not self._expected or self._expected[0].model != model:
            self._expected[:] = [ExpectedLabels(model, self.design)]
        return self._expected[0]

    @property
    def nbytes(self) -> int:
        return nbytes(self.features, self.membership, self.design, self.boundary)
