"""Decision rules, which turn a scorer's scores into decisions, and the predictor that joins the two."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from fairloop.arrays import Array, Json, Matrix, pack, unpack
from fairloop.learners import load_scorer
from fairloop.learners.base import Scorer
from fairloop.learners.logistic import exact_probabilities
from fairloop.rules.group_model import GroupModel

if TYPE_CHECKING:
    from fairloop.learners.logistic import Logistic


class DecisionRule(ABC):
    cell_weights: Array | None = None  # of a training row, by [group, label], if the rule was fitted with any

    @abstractmethod
    def margins(self, scorer: Scorer, matrix: Matrix) -> Array:
        """Positive where the decision is the positive class."""

    def predict(self, scorer: Scorer, matrix: Matrix) -> Array:
        return (self.margins(scorer, matrix) > 0).view(np.int8)

    def deciding_scorer(self, scorer: Scorer) -> Scorer:
        """The one whose probabilities the decisions rest on."""
        return scorer

    def with_own_scorer(self, changed: Callable[[Scorer], Scorer]) -> "DecisionRule":
        """With any scorer that the user's learner fitted for it changed."""
        return self

    @abstractmethod
    def to_json(self) -> Json: ...


class Argmax(DecisionRule):
    """The likeliest class."""

    def margins(self, scorer: Scorer, matrix: Matrix) -> Array:
        return scorer.decision_function(matrix)

    def predict(self, scorer: Scorer, matrix: Matrix) -> Array:
        return scorer.predict(matrix)

    def to_json(self) -> Json:
        return {"kind": "argmax"}


ARGMAX = Argmax()


@dataclass(frozen=True)
class Cutoff(DecisionRule):
    """Yes where the scorer's log-odds are over one threshold."""

    threshold: float

    def margins(self, scorer: Scorer, matrix: Matrix) -> Array:
        return scorer.decision_function(matrix) - self.threshold

    def to_json(self) -> Json:
        return {"kind": "cutoff", "threshold": self.threshold}


@dataclass(frozen=True)
class Refitted(DecisionRule):
    """The decisions of a second scorer, which was fitted under the goal."""

    scorer: Scorer
    cell_weights: Array | None = None

    def margins(self, scorer: Scorer, matrix: Matrix) -> Array:
        return self.scorer.decision_function(matrix)

    def deciding_scorer(self, scorer: Scorer) -> Scorer:
        return self.scorer

    def with_own_scorer(self, changed: Callable[[Scorer], Scorer]) -> DecisionRule:
        return Refitted(changed(self.scorer), self.cell_weights)

    def to_json(self) -> Json:
        weights = None if self.cell_weights is None else pack(self.cell_weights)
        return {"kind": "refitted", "scorer": self.scorer.to_json(), "cell_weights": weights}


@dataclass(frozen=True)
class Thresholded(DecisionRule):
    """Yes where 2q - 1 exceeds the price of a yes, which depends on the row's likely group and label."""

    group_model: GroupModel
    prices: Array  # by [label, group]
    calibrated: Scorer | None = None  # gives q, where it has better probabilities than the scorer

    def margins(self, scorer: Scorer, matrix: Matrix) -> Array:
        probabilities = exact_probabilities(self.deciding_scorer(scorer).decision_function(matrix))
        return priced_margins(probabilities, self.group_model.membership(matrix), self.prices)

    def deciding_scorer(self, scorer: Scorer) -> Scorer:
        return self.calibrated or scorer

    def to_json(self) -> Json:
        arrays = self.group_model.to_json() | {"prices": pack(self.prices)}
        return {"kind": "thresholded", "calibrated": self.calibrated.to_json() if self.calibrated else None, **arrays}


def priced_margins(probabilities: Array, membership: Array, prices: Array) -> Array:
    return np.asarray(2 * probabilities - 1 - price_of_yes(probabilities, membership, prices))


def price_of_yes(probabilities: Array, membership: Array, prices: Array) -> Array:
    """For each row, the `prices` by [label, group], weighted by how likely each label and group is."""
    if_negative, more_if_positive = prices[0] @ membership, prices[1] - prices[0]
    if more_if_positive.any():  # under parity, the label makes no difference
        if_negative += more_if_positive @ membership * probabilities
    return np.asarray(if_negative)


@dataclass(eq=False)
class Predictor:
    """A scorer and a decision rule. Scores are the scorer's, and decisions are the rule's."""

    scorer: Scorer
    _rule: DecisionRule | Callable[[], DecisionRule] = field(default=ARGMAX)  # one that no pick needs is tuned on use

    @property
    def rule(self) -> DecisionRule:
        if callable(self._rule):
            self._rule = self._rule()
        return self._rule

    @property
    def linear(self) -> "Logistic | None":
        return self.scorer.linear if self._rule is ARGMAX else None

    def decision_function(self, matrix: Matrix) -> Array:
        return self.scorer.decision_function(matrix)

    def predict_proba(self, matrix: Matrix) -> Array:
        return self.scorer.predict_proba(matrix)

    def predict(self, matrix: Matrix) -> Array:
        return self.rule.predict(self.scorer, matrix)

    def to_json(self) -> Json:
        return {"scorer": self.scorer.to_json(), "rule": self.rule.to_json()}


def load_predictor(stored: Json) -> Predictor:
    stored = _from_format_1(stored) if "kind" in stored else stored
    return Predictor(load_scorer(stored["scorer"]), _load_rule(stored["rule"]))


def _load_rule(stored: Json) -> DecisionRule:
    match stored["kind"]:
        case "argmax":
            return ARGMAX
        case "cutoff":
            return Cutoff(stored["threshold"])
        case "refitted":
            return Refitted(load_scorer(stored["scorer"]), stored["cell_weights"] and unpack(stored["cell_weights"]))
        case "thresholded":
            calibrated = stored["calibrated"] and load_scorer(stored["calibrated"])
            return Thresholded(GroupModel.from_json(stored), unpack(stored["prices"]), calibrated)
    raise KeyError(stored["kind"])


def _from_format_1(stored: Json) -> Json:
    """Format 1 stored a bare scorer, or a `mitigated` one whose rule held the scorer that it decided by."""
    if stored["kind"] != "mitigated":
        return {"scorer": stored, "rule": ARGMAX.to_json()}
    plain, rule = stored["plain"], stored["rule"]
    if rule["kind"] == "thresholded":
        added = {"calibrated": plain and rule["plain"], "boosted_groups": []}
        return {"scorer": plain or rule["plain"], "rule": rule | added}
    refitted = {"kind": "refitted", "scorer": rule.get("model", rule), "cell_weights": rule.get("cell_weights")}
    return {"scorer": plain, "rule": refitted}
