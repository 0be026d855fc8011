"""A model of each row's group, for rules that will not be told it. It needs no labels."""

import hashlib
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import numpy as np
from scipy.special import expit

from fairloop.arrays import Array, Json, Matrix, pack, remembered, unpack
from fairloop.fairness.groups import UNKNOWN
from fairloop.features.columns import CategoryFeature
from fairloop.features.encoder import Encoder
from fairloop.formats import json_bytes
from fairloop.learners.boosted import Boosted, BoostedLearner, margins_of
from fairloop.learners.logistic import ROUGH_TOLERANCE, fit_logistic
from fairloop.rules.population import Population

CERTAIN = 60.0  # log-odds that leave no doubt about a group
_LEAST_ODDS = -700.0  # whose probability is still over zero
_MAX_ROWS = 20_000
_MAX_TREE_GROUPS, _MIN_TREE_ROWS = 6, 100
_OTHERS_PER_MEMBER, _MIN_OTHERS = 5, 1000
_QUICK_LEARNING_RATE = 0.25


@dataclass(frozen=True, eq=False)
class GroupModel:
    """P(group | row), from log-odds: `matrix @ weights` plus, for some groups, a boosted scorer's.

    They are those of a softmax or, with `against_rest`, of each group against all others.
    """

    weights: Array
    boosted: dict[int, Boosted] = field(default_factory=dict)
    against_rest: bool = False

    @remembered
    def membership(self, matrix: Matrix) -> Array:
        """By [group, row]."""
        odds = np.array((matrix @ self.weights.astype(matrix.dtype)).T, dtype=np.float64, order="C")
        if self.boosted:
            for group, margins in zip(self.boosted, margins_of([*self.boosted.values()], matrix), strict=True):
                odds[group] += margins
        if self.against_rest:
            expit(np.maximum(odds, _LEAST_ODDS, out=odds), out=odds)
        else:
            odds -= odds.max(axis=0)
            np.exp(odds, out=odds)
        return np.asarray(np.divide(odds, odds.sum(axis=0), out=odds))

    def to_json(self) -> Json:
        boosted = [[group, scorer.to_json()] for group, scorer in self.boosted.items()]
        return {"group_weights": pack(self.weights), "boosted_groups": boosted, "against_rest": self.against_rest}

    @classmethod
    def from_json(cls, stored: Json) -> "GroupModel":
        """All versions of a campaign's model have the same one. They share it, and with it what it remembers."""
        parts = stored["group_weights"], stored["boosted_groups"], stored.get("against_rest", False)
        if (model := _loaded.get(digest := hashlib.sha256(json_bytes({"parts": parts})).digest())) is None:
            boosted = {group: Boosted.from_json(scorer) for group, scorer in parts[1]}
            model = _loaded[digest] = cls(unpack(parts[0]), boosted, parts[2])
        return model


_loaded: WeakValueDictionary[bytes, GroupModel] = WeakValueDictionary()


def fit_group_model(population: Population, *, boosts: bool = False, seed: int = 0) -> GroupModel:
    """Trees remember their rows, so a model that `boosts` must be measured on others.

    Each group is set against the rest. Setting it against one other fails where the columns tell those two apart.
    """
    rows = np.arange(0, len(population.groups), -(-len(population.groups) // _MAX_ROWS))
    groups, matrix, shares = population.groups[rows], population.matrix, population.row_shares
    sizes = np.bincount(groups, minlength=len(population.sizes))
    ranked = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
    model = GroupModel(np.zeros((matrix.shape[1], len(sizes))), against_rest=len(ranked) > 2)
    model.weights[-1, sizes == 0] = -CERTAIN
    for place, group in enumerate(ranked if model.against_rest else ranked[1:]):
        members, rest = rows[groups == group], rows[groups != group]
        count = min(len(rest), max(_MIN_OTHERS, _OTHERS_PER_MEMBER * len(members)))
        chosen = np.concatenate([members, rest[np.arange(count) * len(rest) // count]])
        labels = (population.groups[chosen] == group).view(np.int8)
        if boosts:
            grows_trees = place < _MAX_TREE_GROUPS and len(members) >= _MIN_TREE_ROWS
            learner = BoostedLearner(seed, False, _QUICK_LEARNING_RATE, grows_trees)
            model.boosted[group] = learner.fit(matrix, chosen, labels)
        else:
            model.weights[:, group] = fit_logistic(matrix, chosen, labels, tolerance=ROUGH_TOLERANCE).weights
        # A member and another row stand for different numbers of people.
        model.weights[-1, group] += np.log(shares[group] * count / shares[population.groups[rest]].sum())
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
