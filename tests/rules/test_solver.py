from itertools import product

import numpy as np
import pytest
from scipy import optimize
from scipy.special import expit, softmax

from fairloop.fairness.counts import METRICS, count, metric_gap
from fairloop.fairness.goal import Goal
from fairloop.fairness.groups import Groups
from fairloop.rules.group_model import fit_group_model
from fairloop.rules.population import Population
from fairloop.rules.rules import priced_margins
from fairloop.rules.solver import solve


class World:
    """People whose probabilities of a positive label and of each group are known exactly."""

    def __init__(self, shape=(3,), rows=3000, level=0.0):
        random, cells = np.random.default_rng(0), int(np.prod(shape))
        traits = random.normal(size=(rows, 4))
        self.membership = softmax(1.5 * random.normal(size=(cells, 3)) @ traits[:, :3].T, axis=0)
        codes = (self.membership.cumsum(axis=0) < random.random(rows)).sum(axis=0)
        keys = list(product(*([f"{column}{value}" for value in range(size)] for column, size in enumerate(shape))))
        self.groups = Groups(codes, keys, [" & ".join(key) for key in keys])
        self.scores = expit(traits @ (0.8, 0.5, 0.3, 1.5) + level)

    def decide(self, goal):
        codes, families = self.groups.codes, self.groups.families(intersect=goal.intersect)
        population = Population(None, codes, self.scores, np.bincount(codes), families)
        return priced_margins(self.scores, self.membership, solve(population, self.scores, self.membership, goal)) > 0

    def accuracy(self, decisions):
        return np.where(decisions, self.scores, 1 - self.scores).mean()

    def rates(self, decisions, codes=None):
        codes = self.groups.codes if codes is None else codes
        return np.bincount(codes, decisions) / np.bincount(codes)

    def gap(self, decisions, metric):
        labels = np.random.default_rng(1).random((200, len(decisions))) < self.scores
        return metric_gap(
            sum(count(self.groups.codes, each, decisions, len(self.groups.names)) for each in labels), metric
        )


@pytest.mark.parametrize("metric", [metric for metric in METRICS if metric != "predictive_parity"])
def test_the_rule_meets_the_goal_with_no_room_to_spare(metric):
    world = World(level=-1)
    goal = world.gap(world.scores > 0.5, metric) / 3
    assert world.gap(world.decide(Goal(metric, goal)), metric) == pytest.approx(goal, abs=0.008)


@pytest.mark.parametrize("groups", [2, 3, 6])
def test_no_decisions_that_meet_the_goal_are_much_more_accurate(groups):
    world = World((groups,), rows=800 * groups)
    world.membership = np.eye(groups)[:, world.groups.codes]
    rates = world.membership / world.membership.sum(axis=1, keepdims=True)
    pairs = (rates[:, None] - rates).reshape(groups**2, -1)
    best = optimize.linprog(1 - 2 * world.scores, pairs, np.full(len(pairs), 0.05), bounds=(0, 1)).x
    decisions = world.decide(Goal(max_gap=0.05))
    assert np.ptp(world.rates(decisions)) <= 0.05 + 1e-9
    assert world.accuracy(decisions) > world.accuracy(best.round()) - 0.002


def test_with_rare_positives_the_ratio_binds_and_the_model_does_not_collapse():
    world = World(level=-4.5, rows=10_000)
    loose, strict = (world.rates(world.decide(Goal(min_ratio=ratio))) for ratio in (None, 0.8))
    assert loose.min() / loose.max() < 0.6
    assert 0.8 <= strict.min() / strict.max() < 0.9
    assert strict.mean() > 0.8 * loose.mean()


@pytest.mark.parametrize("share", [0.1, 0.7])
def test_a_fixed_share_gets_a_yes(share):
    decisions = (world := World()).decide(Goal(max_gap=0.02, selection_rate=share))
    assert decisions.mean() == pytest.approx(share, abs=0.001)
    assert np.ptp(world.rates(decisions)) <= 0.02


def test_where_no_limit_binds_the_cutoff_alone_decides():
    world = World()
    assert np.array_equal(world.decide(Goal(max_gap=1, cutoff=0.2)), world.scores > 0.2)


def test_a_goal_for_each_column_alone_costs_less_than_one_for_their_intersections():
    world = World((2, 3), rows=8000)
    alone, together = (world.decide(Goal(max_gap=0.03, intersect=intersect)) for intersect in (False, True))
    assert max(np.ptp(world.rates(alone, codes)) for codes in np.divmod(world.groups.codes, 3)) <= 0.03
    assert np.ptp(world.rates(together)) <= 0.03 < np.ptp(world.rates(alone))
    assert world.accuracy(alone) > world.accuracy(together)


def test_the_gap_gives_way_to_the_accuracy_floor():
    world = World()
    plain, fair = world.scores > 0.5, world.decide(Goal(max_gap=0.01))
    floor = (world.accuracy(plain) + world.accuracy(fair)) / 2
    between = world.decide(Goal(max_gap=0.01, min_accuracy=floor))
    assert floor <= world.accuracy(between) < floor + 0.001
    assert 0.01 < np.ptp(world.rates(between)) < np.ptp(world.rates(plain)) / 2


def test_tiny_groups_neither_keep_the_large_ones_from_the_goal_nor_cost_much():
    world = World((4,), rows=8000)
    alone, large = world.decide(Goal(max_gap=0.03)), world.groups.codes.copy()
    codes = np.concatenate([4 + np.arange(400) % 20, large[400:]])  # twenty groups that no column tells apart
    world.groups = Groups(codes, [(str(code),) for code in range(24)], [str(code) for code in range(24)])
    world.membership = np.vstack([0.95 * world.membership, np.full((20, 8000), 0.05 / 20)])
    decisions = world.decide(Goal(max_gap=0.03))
    assert np.ptp(world.rates(decisions)[:4]) < 0.05
    assert world.accuracy(decisions) > world.accuracy(alone) - 0.01


@pytest.mark.parametrize("boosts", [False, True])
def test_the_group_model_is_calibrated_where_a_column_tells_some_groups_apart(boosts):
    age = np.random.default_rng(0).normal(size=3000)
    codes = np.digitize(age, [0.3, 1.0])  # the largest group borders on only one of the others
    population = Population(np.column_stack([age, np.ones(3000)]), codes, 0 * age, np.bincount(codes), [])
    expected = fit_group_model(population, boosts=boosts).membership(population.matrix).sum(axis=1)
    assert expected == pytest.approx(np.bincount(codes), rel=0.1 if boosts else 0.3)


def test_a_chance_gap_between_groups_that_no_column_gives_away_is_left_alone():
    world = World((2,), rows=400)
    gaps = []
    for seed in range(5):
        codes = np.random.default_rng(seed).permutation(world.groups.codes)
        world.groups = Groups(codes, world.groups.keys, world.groups.names)
        gaps.append(np.ptp(world.rates(world.scores > 0.5)))
        assert np.array_equal(world.decide(Goal(max_gap=0.005)), world.scores > 0.5)
    assert max(gaps) > 0.03
