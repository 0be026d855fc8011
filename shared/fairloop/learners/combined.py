"""Scorers that the mitigations build: a small network, and a blend of other scorers."""

from dataclasses import dataclass

import numpy as np

from fairloop.arrays import Array, Json, Matrix, pack, unpack
from fairloop.learners import load_scorer
from fairloop.learners.base import BinaryScorer, Scorer


@dataclass(frozen=True)
class Network(BinaryScorer):
    """Linear layers with a ReLU between them. A layer's last row is its intercept."""

    layers: list[Array]

    def decision_function(self, matrix: Matrix) -> Array:
        values = matrix @ self.layers[0].astype(matrix.dtype)
        for layer in self.layers[1:]:
            values = np.maximum(values, 0) @ layer[:-1] + layer[-1]
        return np.asarray(values[:, 0])

    def to_json(self) -> Json:
        return {"kind": "network", "layers": [pack(layer) for layer in self.layers]}

    @classmethod
    def from_json(cls, stored: Json) -> "Network":
        return cls([unpack(layer) for layer in stored["layers"]])


@dataclass(frozen=True)
class Blend(BinaryScorer):
    """A weighted sum of other scorers' log-odds."""

    members: list[Scorer]
    shares: list[float]

    def decision_function(self, matrix: Matrix) -> Array:
        parts = zip(self.members, self.shares, strict=True)
        return np.asarray(sum(share * member.decision_function(matrix) for member, share in parts))

    def to_json(self) -> Json:
        return {"kind": "blend", "members": [member.to_json() for member in self.members], "shares": self.shares}

    @classmethod
    def from_json(cls, stored: Json) -> "Blend":
        return cls([load_scorer(member) for member in stored["members"]], stored["shares"])
