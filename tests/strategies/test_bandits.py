import math

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairloop
from fairloop.strategies.bandits import BANDITS, Bandit
from tests.people import SETTINGS, hide, people, play

CHAINS = [0] * 5 + [1] * 5
LEARNING = [rule for rule in BANDITS if rule != "uniform"]


def played(bandit, best, rounds, random):
    """The best arm gains nine times in ten, and the others once. Returns the bandit and the arms that it drew."""
    arms = []
    for _ in range(rounds):
        arm, probability = bandit.draw(random.random())
        gain = 0.01 if random.random() < (0.9 if arm == best else 0.1) else -0.002
        bandit = bandit.credited(arm, probability, gain, 10)
        arms.append(arm)
    return bandit, np.array(arms)


@pytest.mark.parametrize("rule", LEARNING)
@pytest.mark.parametrize("seed", range(3))
def test_it_finds_a_planted_best_arm_and_follows_it_when_it_changes(rule, seed):
    random, bandit = np.random.default_rng(seed), Bandit.fresh(CHAINS, rule)
    for best, rounds in ((2, 1500), (8, 3000)):
        bandit, arms = played(bandit, best, rounds, random)
        assert np.mean(arms[-500:] == best) > 0.5


def test_the_uniform_rule_learns_nothing():
    bandit, _ = played(Bandit.fresh(CHAINS, "uniform"), 2, 300, np.random.default_rng(0))
    assert bandit.probabilities == pytest.approx([0.1] * 10)


@given(
    st.sampled_from(BANDITS),
    st.integers(1, 12),
    st.booleans(),
    st.sampled_from([None, 0.2]),
    st.lists(
        st.tuples(st.floats(0, 1, exclude_max=True), st.floats(-1, 1).map(lambda gain: round(gain, 9))),
        min_size=10,
        max_size=60,
    ),
)
def test_every_probability_stays_at_gamma_over_k_or_more(rule, arms, normalisation, exploration, rounds):
    bandit = Bandit.fresh([0] * arms, rule, normalisation=normalisation, exploration=exploration)
    for uniform, gain in rounds:
        bandit = msgspec.json.decode(msgspec.json.encode(bandit.credited(*bandit.draw(uniform), gain, 50)), type=Bandit)
        assert sum(bandit.probabilities) == pytest.approx(1)
        assert min(bandit.probabilities) >= bandit.gamma / arms
        assert min(bandit.probabilities) > 0


def test_exp3_takes_the_step_of_the_paper():
    bandit = Bandit.fresh(CHAINS).credited(0, 0.1, 0.02, 100)
    gamma = math.sqrt(0.02 * 10 * math.log(10) / (math.e - 1))
    weights = np.ones(10)
    weights[[4, 3]] = np.exp(gamma * np.array([0.5, 0.25]) / 0.1 / 10)  # arm 5 is of another cell
    assert bandit.credited(4, 0.1, 0.01, 10).probabilities == pytest.approx(
        (1 - gamma) * weights / weights.sum() + gamma / 10
    )


def test_the_switches_turn_off_propagation_and_normalisation():
    def lead(**switches):
        weights = Bandit.fresh(CHAINS, **switches).credited(0, 0.1, 0.02, 100).credited(2, 0.1, 0.02, 1).log_weights
        return weights[2] - weights[9], weights[1] - weights[9]

    assert lead(propagation=False) == pytest.approx((lead()[0], 0))
    assert lead(normalisation=False) == pytest.approx(0.02 * np.array(lead()))


def test_a_prior_and_fixed_exploration_need_no_warm_up():
    bandit = Bandit.fresh([0, 1], prior=[0, -math.log(3)], exploration=0.2)
    assert bandit.probabilities == pytest.approx([0.7, 0.3])
    assert bandit.credited(1, 0.3, 0.0, 1).probabilities == pytest.approx([0.7, 0.3])
    assert bandit.credited(1, 0.3, 1e-4, 1).log_weights[1] == pytest.approx(-math.log(3) + 0.2 / 2 / 0.3)


def test_an_unavailable_arm_is_never_drawn():
    drawn = {Bandit.fresh([0, 0, 1]).draw(uniform, [True, False, True]) for uniform in np.linspace(0, 0.999, 50)}
    assert drawn == {(0, 0.5), (2, 0.5)}


@pytest.mark.parametrize("rule", BANDITS)
def test_falcon_runs_with_the_rule_and_its_own_risks(rule):
    table, answers = hide(people())
    campaign = fairloop.Campaign(
        table, **SETTINGS, strategy="falcon", bandit=rule, risks=[0.45], budget=200, validation=people(300, seed=1)
    )
    play(campaign, answers)
    reasons = set(campaign.labels()["picked_for"])
    assert {reason.rpartition(", ")[2] for reason in reasons if reason.startswith("fairness")} == {"risk 0.45"}
    assert campaign.status()["fairness"]["gap"] < campaign.status()["start"]["gap"]
