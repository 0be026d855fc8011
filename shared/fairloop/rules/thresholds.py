"""Move the plain model's threshold for each group, by as little as meets the aim.

The rule is: yes when 2q(x) - 1 > sum over g of m[g] P(g | x) w(x) / n[g], where w(x) is what a yes adds
to the rate and n[g] is the group's denominator. The multipliers m are found two at a time, as in
sequential minimal optimisation, and each step is measured on the population's true groups.
"""

from dataclasses import replace

import numpy as np

from fairloop.arrays import Array
from fairloop.fairness.counts import Rate
from fairloop.fairness.groups import UNKNOWN
from fairloop.features.columns import CategoryFeature
from fairloop.features.encoder import Encoder
from fairloop.learners.logistic import Logistic, exact_chances, fit_logistic
from fairloop.learners.shrinkage import fit_shrunk
from fairloop.rules.problem import Population, Problem
from fairloop.rules.rules import CERTAIN, Thresholded, memberships, priced_margins

_TOLERANCE = 0.001
_STEPS_PER_MULTIPLIER = 12
_PARTIAL_STEPS = 40
_GROUP_MODEL_ROWS = 50_000


def fit(problem: Problem) -> Thresholded:
    calibrated = None
    if problem.learner.is_linear:  # the rule is only as good as its probabilities
        calibrated = Logistic.of(fit_shrunk(problem.training.matrix, problem.training.labels)[0])
        problem = replace(problem, scorer=calibrated)
    population, rates = problem.measured, problem.goal.rates
    group_weights = fit_group_weights(population) if problem.group_weights is None else problem.group_weights
    probabilities, membership = (
        exact_chances(problem.unmitigated_margins),
        memberships(population.matrix, group_weights),
    )
    unit_prices = _unit_prices(population, rates, population.counts(probabilities > 0.5))
    multipliers = np.zeros((len(rates), len(population.sizes)))
    slopes = np.ones_like(multipliers) * population.sizes.sum() / np.maximum(population.sizes, 1)  # a first guess
    band, prices = max(problem.aim - _TOLERANCE, 0), np.zeros((2, len(population.sizes)))
    margins = unpriced = 2 * probabilities - 1
    counts = population.counts(margins > 0)
    tried = [(problem.assess_counts(counts), prices)]
    for _ in range(_STEPS_PER_MULTIPLIER * multipliers.size):
        if not (chosen := _next_pair(rates, counts, population.steers, multipliers, slopes, band)):
            break
        which, high, low, excess = chosen
        change = np.zeros_like(prices)
        change[:, high], change[:, low] = unit_prices[which, :, high], -unit_prices[which, :, low]
        pair = sorted((high, low))
        cost = unpriced - priced_margins(probabilities, membership[pair], change[:, pair])
        # A multiplier stops at zero, where its group moves to the other edge of the band.
        step = min(
            _step(population, rates[which], counts, margins, cost, (high, low), excess),
            *(value if value > 0 else np.inf for value in (-multipliers[which, high], multipliers[which, low])),
        )
        if not step:
            break
        multipliers[which, [high, low]] += step, -step
        prices, margins, before = prices + step * change, margins - step * cost, rates[which].values(counts)
        counts = population.counts(margins > 0)
        moved = np.nan_to_num(np.abs(rates[which].values(counts) - before)[[high, low]])
        slopes[which, [high, low]] = (slopes[which, [high, low]] + moved / step) / 2
        tried.append((problem.assess_counts(counts), prices))
    if tried[-1][0].headroom < 0:  # part of the way may keep to the floors
        for share in np.arange(1, _PARTIAL_STEPS) / _PARTIAL_STEPS:
            tried.append((problem.assess(unpriced + share * (margins - unpriced)), share * prices))
    return Thresholded(group_weights, min(tried, key=lambda pair: pair[0])[1], calibrated)


def fit_group_weights(population: Population) -> Array:
    """A logistic model of the group, for when the group will not be known. It needs no labels."""
    sizes = np.bincount(population.groups, minlength=len(population.sizes))
    rows = np.arange(0, len(population.groups), -(-len(population.groups) // _GROUP_MODEL_ROWS))
    groups, largest = population.groups[rows], sizes.argmax()
    weights = np.zeros((population.matrix.shape[1], len(sizes)))
    for group in np.flatnonzero(np.arange(len(sizes)) != largest):
        if (groups == group).any():  # each against the largest gives the multinomial's log-odds (Begg and Gray, 1984)
            pair = rows[(groups == group) | (groups == largest)]
            weights[:, group] = fit_logistic(population.matrix, pair, population.groups[pair] == group).weights
        else:
            weights[-1, group] = -CERTAIN
    return weights


def read_group_weights(
    encoder: Encoder, sensitive: list[str], groups: list[tuple[str, ...]], count: int
) -> Array | None:
    """Weights that read each row's group off its encoded columns; None if some of those are not features."""
    weights, start, found = np.zeros((encoder.width, count)), 0, 0
    weights[-1, len(groups) :] = -CERTAIN
    for feature in encoder.features:
        if isinstance(feature, CategoryFeature) and feature.name in sensitive:
            own = [group[sensitive.index(feature.name)] for group in groups]
            matches = np.array([name or UNKNOWN for name in feature.keys])[:, None] == np.array(own)
            weights[start : start + feature.width, : len(groups)] = CERTAIN * matches
            found += 1
        start += feature.width
    return weights if found == len(sensitive) else None


def _unit_prices(population: Population, rates: list[Rate], counts: Array) -> Array:
    """How much a yes raises each rate, by [rate, label, group], for a row that is the whole population."""
    prices = []
    for rate in rates:
        hits, total = rate.parts(counts)
        level = hits.sum() / max(total.sum(), 1)
        by_label = np.diff(np.subtract(rate.numerator, level * np.array(rate.denominator)).reshape(2, 2))
        prices.append(by_label * len(population.groups) / np.maximum(total, 1))
    return np.array(prices)


def _next_pair(
    rates: list[Rate], counts: Array, steers: Array, multipliers: Array, slopes: Array, band: float
) -> tuple[int, int, int, float] | None:
    """A rate, two groups, and how much too far apart they are; None if no two are.

    The pair is the one whose step promises most. Taking the widest would zigzag around a group whose rate is touchy.
    """
    values = np.array([np.where(steers & (rate.parts(counts)[1] > 1), rate.values(counts), np.nan) for rate in rates])
    over = values - np.where(multipliers >= 0, band, -band) / 2
    under = values - np.where(multipliers > 0, band, -band) / 2
    excess = np.nan_to_num(over[:, :, None] - under[:, None])
    gains = np.where(excess > _TOLERANCE, excess**2 / (slopes[:, :, None] + slopes[:, None]), 0)
    which, high, low = map(int, np.unravel_index(gains.argmax(), gains.shape))
    return (which, high, low, float(excess[which, high, low])) if gains.any() else None


def _step(
    population: Population, rate: Rate, counts: Array, margins: Array, cost: Array, pair: tuple[int, int], excess: float
) -> float:
    """The least t at which `margins - t * cost` narrows the pair's difference by `excess`, or by most."""
    rows = np.flatnonzero((population.groups == pair[0]) | (population.groups == pair[1]))
    rows = rows[((margins[rows] > 0) == (cost[rows] > 0)) & (np.abs(cost[rows]) > 1e-9)]
    if not len(rows):
        return 0.0
    turns = margins[rows] / cost[rows]
    order = np.argsort(turns)
    rows, turns = rows[order], turns[order]
    sign, probabilities = np.where(margins[rows] > 0, -1.0, 1.0), population.probabilities[rows]
    after = []
    for group in pair:
        own = sign * (population.groups[rows] == group)
        flips, positives = own.cumsum(), (own * probabilities).cumsum()
        hits, total = (
            start + (mask[1] - mask[0]) * (flips - positives) + (mask[3] - mask[2]) * positives
            for start, mask in zip(rate.parts(counts[group]), (rate.numerator, rate.denominator), strict=True)
        )
        after.append(hits / np.maximum(total, 1))
    before = rate.values(counts)
    narrowed = before[pair[0]] - before[pair[1]] - (after[0] - after[1])
    following = np.append(turns[1:], 2 * turns[-1] + 1e-9)
    narrowed[following - turns < 1e-12] = -np.inf  # equal rows can only turn together
    enough = narrowed >= excess
    last = enough.argmax() if enough.any() else narrowed.argmax()
    return float(turns[last] + following[last]) / 2 if narrowed[last] > 0 else 0.0
