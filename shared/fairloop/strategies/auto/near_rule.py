"""Rows to buy under a decision rule: at random, but mostly where the rule decides.

The rule's threshold differs from row to row, so that is seldom where the probability is 0.5. Taking the very nearest
rows would leave the model blind to all others, and spoil its ranking. EXP3 chooses how widely to draw.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairloop.arrays import Array, take_unchecked
from fairloop.learners.logistic import exact_probabilities
from fairloop.rules.rules import Predictor
from fairloop.strategies.base import Pick, Round, ScoreCache
from fairloop.strategies.falcon import draw_arm
from fairloop.strategies.picking import best_rows
from fairloop.strategies.state import StrategyState, Surprise


class _Way(NamedTuple):
    width: float  # in the rule's margin, which is 2q - 1 less a price
    for_small_groups: bool
    prior: float  # log weight; budgets are too short to learn from nothing


_WAYS = {
    "at the threshold": _Way(0.08, False, 0.0),
    "near the threshold": _Way(0.14, False, 0.0),
    "near the threshold, in small groups": _Way(0.1, True, -1.0),
    "anywhere in doubt": _Way(np.inf, False, -3.0),
}
_BANDIT = "near the rule"
_EXPLORATION = 0.08
_MAX_ROWS_A_DRAW = 50  # the rest of a larger batch is spread over the ways, so that one draw cannot spoil it
_REWARD_WIDTH = 0.3
_MIN_WEIGHT = 1e-4


def _scored(context: Round) -> Array:
    """For the tuning rows: the probability of a positive label, and the distance from the rule."""
    pool, kept = context.data.design.tuning, context.cache.near_rule
    if (pool, None) not in kept:
        scores = exact_probabilities(context.model.decision_function(pool.matrix))
        kept[pool, None] = np.array([scores, np.abs(context.model.rule.margins(context.model.scorer, pool.matrix))])
    return kept[pool, None]


def _weights(context: Round, name: str) -> Array:
    """The tuning rows' shares of one way's draws."""
    design, way, kept = context.data.design, _WAYS[name], context.cache.near_rule
    if (pool := design.tuning, name) not in kept:
        scores, distances = _scored(context)
        weights = np.sqrt(scores * (1 - scores)) * np.exp(-distances / way.width) + _MIN_WEIGHT
        weights *= design.pool_sizes[pool.groups] ** -0.5 if way.for_small_groups else 1
        kept[pool, name] = weights / weights.sum()
    return kept[pool, name]


def near_rule_picks(context: Round, size: int) -> list[Pick]:
    """Up to `size` tuning rows, each drawn with a probability in proportion to its weight."""
    rows = context.data.design.tuning.rows
    if not (free := take_unchecked(context.free, rows)).any():
        return []
    ways, priors = list(_WAYS), [way.prior for way in _WAYS.values()]
    arm = draw_arm(
        context, _BANDIT, ways, [*range(len(ways))], [True] * len(ways), prior=priors, exploration=_EXPLORATION
    )
    drawn = _draw(context, _weights(context, arm.name), free, min(size, _MAX_ROWS_A_DRAW))
    picks = [Pick(drawn, f"learning: {arm.name}", arm=arm)]
    if size > _MAX_ROWS_A_DRAW and free.any():
        mixed = np.array(list(arm.probabilities.values())) @ [_weights(context, way) for way in ways]
        picks.append(Pick(_draw(context, mixed, free, size - _MAX_ROWS_A_DRAW), "learning: all ways"))
    return picks


def _draw(context: Round, weights: Array, free: Array, size: int) -> Array:
    """A weighted sample without replacement (Efraimidis and Spirakis, 2006). Its rows are no longer `free`."""
    pool = context.data.design.tuning
    rows = best_rows(context.data, weights / context.random.standard_exponential(len(weights)), free, size, pool.rows)
    free[pool.places(rows)] = False
    return rows


def surprise_state(
    context: Round, earlier_model: Predictor | None, earlier: StrategyState
) -> tuple[StrategyState, float]:
    """The new state, and the reward: how much the new labels surprised the model that picked them, on average."""
    now = then = _surprise(context)
    if earlier_model and earlier_model is not context.model:
        then = _surprise(replace(context, model=earlier_model, cache=ScoreCache()))
    before = earlier.surprise or then
    return StrategyState(surprise=now), max(0.0, then.total - before.total) / max(1, then.labels - before.labels)


def _surprise(context: Round) -> Surprise:
    labels = take_unchecked(context.labels, context.data.design.tuning.rows)
    if not len(known := np.flatnonzero(labels >= 0)):
        return Surprise(0.0, 0)
    scores, distances = _scored(context)[:, known]
    return Surprise(float(np.abs(labels[known] - scores) @ np.exp(-distances / _REWARD_WIDTH)), len(known))
