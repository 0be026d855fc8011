"""A model of each row's group, for rules that will not be told it. It needs no labels."""

from dataclasses import dataclass, field

import numpy as np

from fairloop.arrays import Array, Json, Matrix, pack, remembered, unpack
from fairloop.fairness.groups import UNKNOWN
from fairloop.features.columns import CategoryFeature
from fairloop.features.encoder import Encoder
from fairloop.learners.boosted import Boosted, BoostedLearner
from fairloop.learners.logistic import ROUGH_TOLERANCE, fit_logistic
from fairloop.rules.population import Population

CERTAIN = 60.0  # log-odds that leave no doubt about a group
_MAX_ROWS = 20_000
_MAX_BOOSTED_GROUPS, _MIN_BOOSTED_ROWS = 6, 100
_QUICK_LEARNING_RATE = 0.25


@dataclass(frozen=True, eq=False)
class GroupModel:
    """P(group | row), as a softmax of `matrix @ weights` plus, for some groups, a boosted scorer's log-odds."""

    weights: Array
    boosted: dict[int, Boosted] = field(default_factory=dict)

    @remembered
    def membership(self, matrix: Matrix) -> Array:
        """By [group, row]."""
        odds = np.array((matrix @ self.weights.astype(matrix.dtype)).T, dtype=np.float64, order="C")
        for group, scorer in self.boosted.items():
            odds[group] += scorer.decision_function(matrix)
        odds -= odds.max(axis=0)
        np.exp(odds, out=odds)
        return np.asarray(np.divide(odds, odds.sum(axis=0), out=odds))

    def to_json(self) -> Json:
        boosted = [[group, scorer.to_json()] for group, scorer in self.boosted.items()]
        return {"group_weights": pack(self.weights), "boosted_groups": boosted}

    @classmethod
    def from_json(cls, stored: Json) -> "GroupModel":
        boosted = {group: Boosted.from_json(scorer) for group, scorer in stored["boosted_groups"]}
        return cls(unpack(stored["group_weights"]), boosted)


def fit_group_model(population: Population, *, boosts: bool = False, seed: int = 0) -> GroupModel:
    """Each group against the largest, which gives the multinomial's log-odds (Begg and Gray, 1984).

    Trees remember their rows, so a model that `boosts` must be measured on others.
    """
    rows = np.arange(0, len(population.groups), -(-len(population.groups) // _MAX_ROWS))
    groups, matrix = population.groups[rows], population.matrix
    sizes = np.bincount(groups, minlength=len(population.sizes))
    largest, *others = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
    model = GroupModel(np.zeros((matrix.shape[1], len(sizes))))
    model.weights[-1, sizes == 0] = -CERTAIN
    learner = BoostedLearner(seed, cross_validates=False, learning_rate=_QUICK_LEARNING_RATE)
    for group in others:
        pair = rows[(groups == group) | (groups == largest)]
        labels = (population.groups[pair] == group).view(np.int8)
        if boosts and sizes[group] >= _MIN_BOOSTED_ROWS and len(model.boosted) < _MAX_BOOSTED_GROUPS:
            model.boosted[group] = learner.fit(matrix, pair, labels)
        else:
            model.weights[:, group] = fit_logistic(matrix, pair, labels, tolerance=ROUGH_TOLERANCE).weights
        model.weights[-1, group] += np.log(population.row_shares[group] / population.row_shares[largest])
    return model


def read_group_model(
    encoder: Encoder, sensitive: list[str], groups: list[tuple[str, ...]], count: int
) -> GroupModel | None:
    """A model that reads each row's group off its encoded columns; None if some of those are not features."""
    weights, start, found = np.zeros((encoder.width, count)), 0, 0
    weights[-1, len(groups) :] = -CERTAIN
    for feature in encoder.features:
        if isinstance(feature, CategoryFeature) and feature.name in sensitive:
            own = [group[sensitive.index(feature.name)] for group in groups]
            matches = np.array([name or UNKNOWN for name in feature.keys])[:, None] == np.array(own)
            weights[start : start + feature.width, : len(groups)] = CERTAIN * matches
            found += 1
        start += feature.width
    return GroupModel(weights) if found == len(sensitive) else None
