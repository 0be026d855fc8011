"""How a campaign's own model gets its evidence."""

import pytest

import fairloop
from tests.people import SETTINGS, hide, people, play

NEW = people(30_000, seed=1)


def built(**settings):
    table, answers = hide(people(8000), 0)
    given = {"classes": ["no", "yes"], "budget": 1500, "batch_size": 150, "metric": "equal_opportunity"} | settings
    campaign = fairloop.Campaign(table, **SETTINGS, **given)
    play(campaign, answers)
    return campaign


def test_evidence_gets_what_the_verdict_needs_and_the_verdict_holds_for_new_people():
    campaign = built(max_gap=0.1)
    status, labels = campaign.status(), campaign.labels()
    decisions = campaign.model.predict(NEW)
    assert status["verdict"] == "met"
    assert f"model version {campaign.model.version}." in status["verdict_reason"]
    assert fairloop.gap(NEW["hired"], decisions, groups=NEW["sex"], metric="equal_opportunity", positive="yes") < 0.1
    assert 300 < status["rows"]["validation"] <= 1200
    evidence = labels[labels["weight"] > 0]
    assert set(evidence["use"]) == {"validation"}
    assert evidence["weight"].sum() == pytest.approx(8000, rel=0.2)
    assert evidence["batch"].median() > 6


def test_no_labels_are_spent_on_a_verdict_that_is_out_of_reach():
    status = built(max_gap=0.02, budget=600).status()
    assert (status["verdict"], status["rows"]["validation"]) == ("not enough evidence", 120)
    assert status["fairness"]["labels_to_decide"] is None
    assert "This budget could show a goal of 0." in status["verdict_reason"]


def test_parity_is_met_with_a_tenth_of_the_labels_and_no_more_room_than_it_needs():
    campaign = built(metric="demographic_parity", max_gap=0.1, budget=600)
    status = campaign.status()
    assert (status["verdict"], status["rows"]["validation"]) == ("met", 60)
    assert 0.095 < status["fairness"]["interval"][1] <= 0.1
    assert 0.04 < fairloop.gap(None, campaign.model.predict(NEW), groups=NEW["sex"], positive="yes") < 0.1


def test_learning_goes_on_when_its_part_of_the_pool_is_used_up():
    table, answers = hide(people(300), 0)
    campaign = fairloop.Campaign(table, **SETTINGS, classes=["no", "yes"], budget=300, batch_size=100)
    play(campaign, answers)
    status = campaign.status()
    assert status["budget"]["spent"] == 300
    assert status["rows"]["training"] + status["rows"]["postponed"] > 200


def test_ending_a_campaign_at_a_moment_of_ones_choice_does_not_narrow_its_interval():
    def finished(budget):
        table, answers = hide(people(2000), 0)
        given = {"classes": ["no", "yes"], "batch_size": 100, "strategy": "random", "validation": people(300, seed=2)}
        campaign = fairloop.Campaign(table, **SETTINGS, **given, budget=budget)
        play(campaign, answers, 2)
        campaign.update(budget=200)
        low, high = campaign.status()["fairness"]["interval"]
        return high - low

    assert finished(1000) > 1.4 * finished(200)
