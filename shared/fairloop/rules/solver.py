"""The most accurate decisions that meet a goal, as a price for each group.

The best such rule says yes where 2q(x) - 1 exceeds a sum of prices, each weighted by P(group | x) (Menon and
Williamson, 2018). The prices come from the Lagrange multipliers of the goal's limits, found by sequential quadratic
programming. Each step is planned with the likely groups, all that the rule sees, and measured on the true ones.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from fairloop.arrays import Array, take_unchecked
from fairloop.fairness.goal import NEGLIGIBLE_GAP, Goal, goal_loss
from fairloop.rules.population import Population
from fairloop.rules.rules import price_of_yes

_INSIDE = 3e-4  # steps aim this and half a row inside each limit, since rates move a row at a time
_NEAR_MISS = 0.005  # and further inside after a step that misses by less than this
_HARD_STEPS, _MAX_STEPS, _PATIENCE = 16, 26, 2
_MAX_STRETCH, _MAX_SHIFT = 1.5, 0.3  # of a step: as a multiple of the planned one, and as the margins' typical change
_NEAR_SHARE = 0.1  # of the rows, those nearest the threshold, show how quickly the rates move
_MIN_DAMPING, _MAX_DAMPING = 0.003, 100.0
_FIRST_SOFTNESS = 50.0  # where hard limits fail or cost too much, they give way, in proportion to each rate's variance
_TOLERATED_ERROR, _TOLERATED_AMONG_MANY = 0.05, 0.025  # standard errors beyond which a group's limits are widened
_MIN_SIGNAL, _CHANCE_ERRORS = 2.5, 2.0  # both in standard errors
_MAX_SIGNAL_ROWS = 20_000
_TILT = 0.2
_HALVINGS = 12
_TIE = 1e-6  # margins that differ by less stay together, as single precision could not keep them apart


def solve(population: Population, scores: Array, membership: Array, goal: Goal) -> Array:
    """The prices, by [label, group], of the best rule that meets the goal on the population, with no room to spare.

    `scores` are the rows' probabilities of a positive label, and `membership` is P(group | row), by [group, row].
    Where the goal cannot be met, or only under its accuracy floor, the rule comes as near as it can.
    """
    search = _Search(population, scores, membership, goal)
    accurate = fair = trial = search.plain  # the best trials so far: that keeps to the floor, and of all
    floor, inside, softness, stale = goal.accuracy_floor(trial.cells), _INSIDE, 0.0, 0
    for step in range(1, 1 + (_MAX_STEPS if trial.excess else 0)):
        if not (following := search.step(trial, inside, softness)):
            break
        trial, stale = following, 0 if following.rank < fair.rank else stale + 1
        inside += trial.excess / 2 if trial.excess < _NEAR_MISS else 0
        fair, holds = min(fair, trial, key=lambda one: one.rank), trial.cells.trace() >= floor
        accurate = trial if holds and trial.rank < accurate.rank else accurate
        if not fair.excess and stale == _PATIENCE:
            break
        if not holds or step == _HARD_STEPS:
            trial, softness = accurate, max(_FIRST_SOFTNESS, 4 * softness)
    for _ in range(_HALVINGS if fair.cells.trace() < floor < accurate.cells.trace() else 0):
        middle = search.trial((accurate.multipliers + fair.multipliers) / 2, (accurate.margins + fair.margins) / 2)
        accurate, fair = (middle, fair) if middle.cells.trace() >= floor else (accurate, middle)
    return search.prices(accurate)


class _Trial(NamedTuple):
    multipliers: Array  # one for each compared rate, and last for the share of yeses
    margins: Array
    values: Array  # of those rates
    excess: float  # how far the worst limit is broken
    cost: float
    cells: Array  # shares by [label, decision]

    @property
    def rank(self) -> tuple[bool, float]:
        return self.excess > 0, goal_loss(self.excess, self.cost, 0)


class _Search:
    """The goal as linear limits on rates, `limits @ values <= bounds`, and the steps towards them."""

    def __init__(self, population: Population, scores: Array, membership: Array, goal: Goal) -> None:
        self._population, self._goal = population, goal
        self._shares = take_unchecked(population.row_shares, population.groups)
        self._gap, self._unpriced = max(goal.max_gap, NEGLIGIBLE_GAP), 2 * scores - 1
        shift = 1 - 2 * goal.cutoff if goal.selection_rate is None else self._shift_to_quota(self._unpriced)
        self._plain_yes = (margins := self._unpriced + shift) > 0
        self._plain_chosen = population.expected(np.flatnonzero(self._plain_yes))
        counts = population.counts_of(self._plain_chosen)
        cells, merged, (parts, families) = population.whole(counts), population.merged(counts), population.compared
        one_row = merged.sum(axis=(1, 2)) / np.maximum(parts @ counts.sum(axis=(1, 2)), 1)
        totals = np.array([rate.parts(merged)[1] for rate in goal.rates])
        self._rates = kinds, compared = np.nonzero(totals > one_row)
        totals = totals[self._rates]

        # What a yes adds to each rate, by [rate, label, group], for a row that stands for everyone.
        levels = np.fmax([rate.values(cells) for rate in goal.rates], 0)[kinds]
        numerators, denominators = np.array([(rate.numerator, rate.denominator) for rate in goal.rates])[
            kinds
        ].swapaxes(0, 1)
        by_label = np.diff((numerators - levels[:, None] * denominators).reshape(-1, 2, 2)) / totals[:, None, None]
        # Where a yes at the cutoff changes nothing, as for the error rate, a price would turn all rows at once.
        is_flat = np.abs(by_label[:, :, 0] @ (1 - goal.cutoff, goal.cutoff)) < 1e-9
        by_label[is_flat] += _TILT * np.abs(by_label[is_flat])
        self._slopes = np.concatenate([by_label * parts[compared, None], np.ones((1, 2, parts.shape[1]))])
        self._scores, self._membership, self._centre = scores, membership, shift
        self._errors = np.sqrt(levels * (1 - levels) * one_row[compared] / totals)
        # Evening out noise costs accuracy and gains nothing. Among many small groups, some lie far out by chance.
        extreme = 2 * np.log(max(2, len(parts)) / 2) * (self._errors - _TOLERATED_AMONG_MANY)
        slack = np.maximum(self._errors - _TOLERATED_ERROR, extreme).clip(0)
        # A group that the columns do not give away differs by chance alone, and no price would hold for other rows.
        is_hidden = _signals(parts, population.groups, membership)[compared] < _MIN_SIGNAL
        slack = np.maximum(slack, is_hidden * _CHANCE_ERRORS * self._errors)
        self._limits, self._bounds = self._limits_on(kinds * len(families) + families[compared], slack, cells)
        self._half_rows = np.abs(self._limits[:-2, :-1]) @ (one_row[compared] / totals) / 2
        self._damping, self._binding = _MIN_DAMPING, np.zeros(0, dtype=np.intp)
        self.plain = self.trial(np.zeros(len(kinds) + 1), margins)

    def _limits_on(self, sets: Array, slack: Array, cells: Array) -> tuple[Array, Array]:
        """For each pair of rates in one set, and last for the share of yeses."""
        goal, unit = self._goal, np.eye(len(sets) + 1)
        high, low = np.nonzero((sets[:, None] == sets) & ~np.eye(len(sets), dtype=bool))
        limits, bounds = [unit[high] - unit[low]], [self._gap + slack[high] + slack[low]]
        if ratio := min(goal.min_ratio or 0, 1 - 10 * NEGLIGIBLE_GAP):
            limits.append(ratio * unit[high] - unit[low])
            bounds.append(ratio * slack[high] + slack[low])
        # Giving everyone one answer would close any gap, so the rarer answer may not become much rarer.
        least = min(*cells.sum(axis=0), goal.min_rare_answers(cells))
        lowest, highest = (least, 1 - least) if goal.selection_rate is None else (goal.selection_rate,) * 2
        return np.vstack([*limits, unit[-1], -unit[-1]]), np.concatenate([*bounds, [highest, -lowest]])

    def _shift_to_quota(self, margins: Array) -> float:
        """What to add to the margins for `selection_rate` of all people to get a yes, as nearly as ties allow."""
        if self._goal.selection_rate is None:
            return 0.0
        return -quota_threshold(margins, self._shares, self._goal.selection_rate)

    def _priced(self, multipliers: Array) -> Array:
        """What these multipliers add to the prices, by [label, group]."""
        return np.asarray(multipliers @ self._slopes.reshape(len(multipliers), -1)).reshape(2, -1)

    def prices(self, trial: _Trial) -> Array:
        return self._priced(trial.multipliers) - self._centre

    def trial(self, multipliers: Array, margins: Array) -> _Trial:
        """`margins` are those that the multipliers give."""
        population, goal = self._population, self._goal
        if shift := self._shift_to_quota(margins):
            margins, multipliers = margins + shift, np.append(multipliers[:-1], multipliers[-1] - shift)
        turned = np.flatnonzero((margins > 0) != self._plain_yes)  # few, so only those are counted
        signs = 1.0 - 2.0 * take_unchecked(self._plain_yes, turned)
        counts = population.counts_of(self._plain_chosen + population.expected(turned, signs))
        cells, merged = population.whole(counts), population.merged(counts)
        values = np.array([rate.values(merged) for rate in goal.rates])[self._rates]
        values = np.append(np.fmax(values, 0), cells[:, 1].sum())
        broken = (self._limits @ values - self._bounds)[: None if goal.selection_rate is None else -2]
        excess = float(broken[broken > 1e-9].max(initial=0))
        return _Trial(multipliers, margins, values, excess, goal.cost(cells), cells)

    def step(self, trial: _Trial, inside: float, softness: float) -> _Trial | None:
        """The next trial; None if this one is as good as they get. Soft limits give way to a high price."""
        near = self._curvature(trial.margins)
        give = softness * np.append(self._errors, 0) ** 2 * near.diagonal()
        bounds = self._bounds.copy()
        bounds[:-2] -= np.minimum(inside + self._half_rows, self._gap / 2)
        self._damping = max(_MIN_DAMPING, self._damping / 4)
        while True:  # damp the step until it is short enough to trust (Levenberg-Marquardt)
            curvature = near + np.diag(give + self._damping * (near.diagonal() + 1e-3))
            broken = self._limits @ (trial.values + curvature @ trial.multipliers - give * trial.multipliers) - bounds
            cheapest, self._binding = _cheapest_multipliers(curvature, self._limits, broken, self._binding)
            step = cheapest - trial.multipliers
            falls = price_of_yes(self._scores, self._membership, self._priced(step))
            if falls @ falls / len(falls) - falls.mean() ** 2 <= _MAX_SHIFT**2 or self._damping > _MAX_DAMPING:
                break
            self._damping *= 4
        planned = curvature @ step - give * step
        if np.abs(planned).max() < (1e-6 if trial.excess else 2 * inside):
            return None
        stretch = self._stretch(trial.margins, step, falls, step @ planned)
        return self.trial(trial.multipliers + stretch * step, trial.margins - stretch * falls)

    def _curvature(self, margins: Array) -> Array:
        """By how much each multiplier lowers each rate."""
        distances = np.abs(margins)
        sample = np.sort(distances[:: len(margins) // 2000 + 1])
        reach = max(float(np.interp(_NEAR_SHARE * (len(sample) - 1), np.arange(len(sample)), sample)), 0.01)
        near = np.flatnonzero(distances <= reach + _TIE)
        likely, slopes = take_unchecked(self._membership, near, 1), self._slopes[:, 0]
        likely *= np.sqrt(self._shares[near] / (2 * reach))
        if (more_if_positive := self._slopes[:, 1] - slopes).any():
            likely, slopes = np.vstack([likely, likely * self._scores[near]]), np.hstack([slopes, more_if_positive])
        return np.asarray(slopes @ (likely @ likely.T) @ slopes.T)

    def _stretch(self, margins: Array, step: Array, falls: Array, planned: float) -> float:
        """The least multiple of the step at which the true rates have fallen as planned, or else by most."""
        population = self._population
        rows = np.flatnonzero((margins > 0) != (margins > _MAX_STRETCH * falls))
        turns = margins[rows] / falls[rows]
        rows, turns = rows[order := np.argsort(turns)], np.append(turns[order], _MAX_STRETCH)
        if_negative, if_positive = take_unchecked(self._priced(step), population.groups[rows], 1)
        effects = if_negative + (if_positive - if_negative) * population.probabilities[rows]
        gains = np.cumsum(np.sign(falls[rows]) * effects * self._shares[rows])
        gains[turns[1:] - turns[:-1] < _TIE] = -np.inf
        if gains.max(initial=0) <= 0:
            return 1.0
        last = (gains >= min(planned, gains.max())).argmax()
        return float(turns[last] + turns[last + 1]) / 2


def _signals(parts: Array, groups: Array, membership: Array) -> Array:
    """For each compared group, the correlation of being in it with its probability, in standard errors."""
    if not len(groups):  # a pool of a few rows may have none to measure on
        return np.zeros(len(parts))
    stride = len(groups) // _MAX_SIGNAL_ROWS + 1
    likely, groups = parts @ membership[:, ::stride], groups[::stride]
    likely -= likely.mean(axis=1, keepdims=True)
    shares = parts @ np.bincount(groups, minlength=parts.shape[1]) / len(groups)
    spread = np.sqrt(np.einsum("ij,ij->i", likely, likely) * shares * (1 - shares))
    return np.asarray(np.einsum("ij,ij->i", likely, take_unchecked(parts, groups, 1)) / np.maximum(spread, 1e-9))


def _cheapest_multipliers(curvature: Array, limits: Array, broken: Array, taken: Array) -> tuple[Array, Array]:
    """The least `m' curvature m` with `limits @ curvature @ m >= broken`, as in Lawson and Hanson (1974), chapter 23.

    Few of the limits bind, and those are returned too. It starts with some `taken`, and takes in the most broken.
    """
    root, size = np.linalg.cholesky(curvature), len(curvature)
    left, multipliers, target = broken, np.zeros(size), np.eye(1, size + 1, size)[0]
    for _ in range(_MAX_STEPS):
        if len(taken):
            system = np.column_stack([limits[taken] @ root, broken[taken]]).T
            weights, _ = optimize.nnls(system, target, maxiter=100 * len(taken))
            multipliers = weights @ limits[taken] / max(1 - broken[taken] @ weights, 1e-9)
            taken, left = taken[weights > 0], broken - limits @ (curvature @ multipliers)
        worst = np.flatnonzero(left > 1e-7)
        if not (new := sorted({*worst[np.argsort(-left[worst])[: 8 * size]].tolist()} - {*taken.tolist()})):
            break
        taken = np.concatenate([taken, new])
    return multipliers, taken


def quota_threshold(margins: Array, shares: Array, quota: float) -> float:
    """The margin over which lie rows whose `shares` come to the quota, as nearly as ties allow."""
    order = np.argsort(-margins)
    ranked, taken = margins[order], shares[order].cumsum()
    if not len(cuts := np.flatnonzero(ranked[:-1] - ranked[1:] > _TIE)):
        return 0.0
    cut = cuts[np.abs(taken[cuts] - quota).argmin()]
    return float(ranked[cut] + ranked[cut + 1]) / 2
