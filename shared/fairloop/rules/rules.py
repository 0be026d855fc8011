"""What the mitigations produce: rules that say yes where their margin is positive, stored as JSON."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fairloop.arrays import Array, Json, Matrix, pack, unpack
from fairloop.learners.base import Predictor, load_predictor
from fairloop.learners.logistic import exact_chances

CERTAIN = 60.0  # log-odds that leave no doubt about a group


class Rule(Protocol):
    def decision_function(self, matrix: Matrix) -> Array: ...

    def to_json(self) -> Json: ...


@dataclass(frozen=True)
class Network:
    """Linear layers with a ReLU between them. A layer's last row is its intercept."""

    layers: list[Array]

    def decision_function(self, matrix: Matrix) -> Array:
        values = matrix @ self.layers[0].astype(matrix.dtype)
        for layer in self.layers[1:]:
            values = np.maximum(values, 0) @ layer[:-1] + layer[-1]
        return np.asarray(values[:, 0])

    def to_json(self) -> Json:
        return {"kind": "network", "layers": [pack(layer) for layer in self.layers]}


def linear(weights: Array) -> Network:
    return Network([weights[:, None]])


@dataclass(frozen=True)
class Blend:
    """A weighted sum of other rules' margins."""

    members: list[Rule]
    shares: list[float]

    def decision_function(self, matrix: Matrix) -> Array:
        return np.asarray(
            sum(share * rule.decision_function(matrix) for rule, share in zip(self.members, self.shares, strict=True))
        )

    def to_json(self) -> Json:
        return {"kind": "blend", "members": [rule.to_json() for rule in self.members], "shares": self.shares}


@dataclass(frozen=True)
class Reweighed:
    model: Rule
    cell_weights: Array  # of a training row, by [group, label]

    def decision_function(self, matrix: Matrix) -> Array:
        return self.model.decision_function(matrix)

    def to_json(self) -> Json:
        return {"kind": "reweighed", "model": self.model.to_json(), "cell_weights": pack(self.cell_weights)}


@dataclass(frozen=True)
class Thresholded:
    """Yes where 2q - 1 exceeds the price of a yes, which depends on the row's likely group and label."""

    plain: Predictor
    group_weights: Array
    prices: Array  # by [label, group]

    def decision_function(self, matrix: Matrix) -> Array:
        return priced_margins(
            exact_chances(self.plain.decision_function(matrix)), memberships(matrix, self.group_weights), self.prices
        )

    def to_json(self) -> Json:
        arrays = {"group_weights": pack(self.group_weights), "prices": pack(self.prices)}
        return {"kind": "thresholded", "plain": self.plain.to_json(), **arrays}


def memberships(matrix: Matrix, group_weights: Array) -> Array:
    """P(group | row), by [group, row]."""
    odds = np.ascontiguousarray((matrix @ group_weights.astype(matrix.dtype)).T)
    odds = np.exp(odds - odds.max(axis=0))
    return np.asarray(odds / odds.sum(axis=0), dtype=np.float64)


def priced_margins(chances: Array, membership: Array, prices: Array) -> Array:
    if_negative, if_positive = prices @ membership
    return np.asarray(chances * (1 - if_positive) - (1 - chances) * (1 + if_negative))


def load_rule(stored: Json) -> Rule:
    match stored["kind"]:
        case "network":
            return Network([unpack(layer) for layer in stored["layers"]])
        case "blend":
            return Blend([load_rule(member) for member in stored["members"]], stored["shares"])
        case "reweighed":
            return Reweighed(load_rule(stored["model"]), unpack(stored["cell_weights"]))
        case "thresholded":
            plain = load_predictor(stored["plain"])
            return Thresholded(plain, unpack(stored["group_weights"]), unpack(stored["prices"]))
    return load_predictor(stored)
