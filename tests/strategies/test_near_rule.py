"""The default: a scorer that is refitted in steps, a decision rule, and picks where it decides."""

import numpy as np
import pytest

import fairloop
from fairloop.learners.boosted import Boosted
from tests.people import SETTINGS, hide, people, play

TABLE = people(4000)


def start(table=TABLE, seed_rows=200, **settings):
    hidden, answers = hide(table, seed_rows)
    return fairloop.Campaign(hidden, **SETTINGS | {"budget": 200, "validation_share": 0} | settings), answers


@pytest.mark.parametrize(
    ("given", "resolved"),
    [
        ({}, ("auto", "auto")),
        ({"strategy": "falcon"}, ("logistic", "none")),
        ({"strategy": "entropy", "mitigation": "thresholds"}, ("logistic", "thresholds")),
        ({"mitigation": "penalty"}, ("logistic", "penalty")),
        ({"learner": "logistic"}, ("logistic", "auto")),
        ({"classes": ["no", "yes", "later"]}, ("logistic", "none")),
        ({"table": people(4000, groups=[f"g{number}" for number in range(120)])}, ("logistic", "none")),
    ],
)
def test_auto_means_the_best_that_can_do_the_job(given, resolved):
    campaign, answers = start(budget=10, **given)
    play(campaign, answers)
    settings = campaign.status()["settings"]
    assert (settings["learner"], settings["mitigation"]) == resolved
    assert isinstance(campaign.model.predictor.scorer, Boosted) == (resolved[0] == "auto")


def test_picks_gather_where_the_rule_decides_and_not_at_one_half():
    campaign, _ = start(seed_rows=600, batch_size=100)
    model = campaign.model
    picked = TABLE["id"].isin(campaign.ask().ids).to_numpy()
    matrix, predictor = campaign._journal.data.matrix, model.predictor
    from_rule = np.abs(predictor.rule.margins(predictor.scorer, matrix))
    assert np.median(from_rule[picked]) < np.quantile(from_rule, 0.2)
    assert np.median(from_rule[picked]) < np.median(np.abs(2 * predictor.predict_proba(matrix)[picked, 1] - 1)) / 2


def test_the_model_is_refitted_as_labels_grow_and_ends_with_them_all():
    campaign, answers = start()
    play(campaign, answers)
    assert [model["training_rows"] for model in campaign.models()] == [200, 240, 290, 350, 400]
    assert len(campaign.training_set()) < 400


def test_a_corrected_label_does_not_wait_for_the_next_refit():
    campaign, answers = start()
    ((row, *_),) = play(campaign, answers, rounds=1)
    play(campaign, answers, rounds=3)
    version = campaign.model.version
    campaign.tell({row: "no" if answers[row] == "yes" else "yes"})
    assert campaign.model.version == version + 1


def test_each_batch_rewards_the_way_that_it_was_picked():
    campaign, answers = start()
    play(campaign, answers)
    rewards = campaign._journal.ledger.history.rewards
    assert len(rewards) == 20
    assert all(0 < reward.gain < 1 for reward in rewards)
    assert len({reward.arm.name for reward in rewards}) > 1
    assert rewards[0].arm.probabilities != rewards[-1].arm.probabilities


def test_a_budget_as_large_as_the_pool_is_spent():
    campaign, answers = start(people(150), seed_rows=20, budget=130, batch_size=60)
    play(campaign, answers)
    assert campaign.status()["budget"]["spent"] == 130
