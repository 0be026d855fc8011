"""The evidence speaks for the whole pool, however the rows and the budget came."""

import pandas as pd
import pytest

import fairloop
from fairloop.campaign.looks import present_look
from tests.people import SETTINGS, hide, people, play

PLAIN = {"strategy": "random", "budget": 600, "batch_size": 200, "validation_share": 0.5, "min_accuracy": 0.6}


def plain_campaign(rounds=None, **settings):
    table, answers = hide(people(2000))
    campaign = fairloop.Campaign(table, **SETTINGS, **PLAIN | {"max_gap": 0.9} | settings)
    play(campaign, answers, rounds)
    return campaign, answers


def reversed_people(rows):
    later = people(rows, seed=1)
    return later.assign(hired=later["hired"].map({"yes": "no", "no": "yes"}))


def accuracy_on(campaign, *tables):
    everyone = pd.concat(tables, ignore_index=True)
    return (campaign.model.predict(everyone) == everyone["hired"]).mean()


@pytest.mark.parametrize("tables", [1, 3])
def test_added_rows_that_a_plain_sample_lacks_take_a_pass_away(tables):
    (campaign, _), later = plain_campaign(), reversed_people(6000)
    assert campaign.status()["verdict"] == "met"
    for part in range(tables):
        campaign.add_rows(hide(later, 0)[0][part::tables].reset_index(drop=True))
    status = campaign.status()
    assert status["verdict"] == "not enough evidence"
    assert "6,000 added rows" in status["verdict_reason"]
    low, high = status["accuracy_interval"]
    assert low < accuracy_on(campaign, people(2000), later) < min(high, 0.6)


def test_a_plain_sample_that_was_topped_up_holds_added_rows_in_their_share():
    (campaign, answers), later = plain_campaign(rounds=2, budget=1000, validation_share=0.4), reversed_people(6000)
    more, more_answers = hide(later, 0)
    campaign.add_rows(more)
    play(campaign, answers | more_answers)
    status = campaign.status()
    assert status["rows"]["validation"] > 650
    assert status["accuracy_measured_on"]["rows"] == pytest.approx(400, abs=15)
    low, high = status["accuracy_interval"]
    assert high - 0.12 < low < accuracy_on(campaign, people(2000), later) < high


def test_a_few_added_rows_cost_a_plain_sample_nothing():
    campaign, _ = plain_campaign()
    campaign.add_rows(hide(people(20, seed=1), 0)[0])
    status = campaign.status()
    assert (status["verdict"], status["accuracy_measured_on"]["rows"]) == ("met", 300)
    assert status["accuracy_interval"][1] - status["accuracy_interval"][0] < 0.13


@pytest.mark.parametrize(
    ("settings", "sizes", "evidence"),
    [
        ({"batch_size": 600}, [600], 60),
        ({"batch_size": 590}, [590, 10], 60),
        ({"batch_size": 600, "metric": "equal_opportunity"}, [600], 120),
        ({"batch_size": 10, "budget": 25}, [10, 10, 5], 2),
        ({"batch_size": 40, "budget": 40}, [40], 4),
    ],
)
def test_a_first_batch_that_takes_the_budget_holds_the_evidence(settings, sizes, evidence):
    table, answers = hide(people(4000), 0)
    campaign = fairloop.Campaign(table, **SETTINGS, classes=["no", "yes"], **{"budget": 600} | settings)
    assert [len(ids) for ids in play(campaign, answers)] == sizes
    status = campaign.status()
    assert status["rows"]["validation"] == status["accuracy_measured_on"]["rows"] == evidence
    low, high = status["accuracy_interval"]
    assert low < accuracy_on(campaign, people(10_000, seed=1)) < high


def test_labelers_who_all_start_before_there_is_a_model_buy_the_evidence_too():
    table, answers = hide(people(2000), 0)
    campaign = fairloop.Campaign(table, **SETTINGS, classes=["no", "yes"], budget=200, batch_size=20)
    batches = {labeler: campaign.ask(labeler) for labeler in "abcdefghij"}
    for labeler, batch in batches.items():
        campaign.tell({row_id: answers[row_id] for row_id in batch.ids}, labeler)
    assert campaign.status()["accuracy_measured_on"]["rows"] == 20


@pytest.mark.parametrize(("batches", "look"), [(1, 1.96), (5, 2.5), (6, 2.5)])
def test_a_late_refund_is_a_new_plan(batches, look):
    campaign, answers = plain_campaign(rounds=batches - 1, batch_size=100)
    campaign.tell({row_id: answers[row_id] for row_id in campaign.ask("hasty").ids}, labeler="hasty")
    campaign.set_aside("hasty", refund=True)
    play(campaign, answers)
    assert campaign.status()["reason"] == "The budget is spent."
    assert present_look(campaign._journal.ledger, 300) == pytest.approx(look, abs=0.01)
