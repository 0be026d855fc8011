"""Campaigns that verify a user's own decisions."""

import numpy as np
import pytest
from fairlearn.metrics import equal_opportunity_difference
from scipy.special import expit

import fairloop
from fairloop import simulation
from fairloop.fairness.counts import METRICS, count
from fairloop.fairness.intervals import gap_interval
from tests.people import SETTINGS, hide, people, play

VERIFY = SETTINGS | {"prediction": "decision", "score": "chance", "metric": "equal_opportunity", "batch_size": 100}


def decided(rows=4000, seed=0, groups=("F", "M")):
    """People with a model's decisions, whose opportunity gap is about 0.25."""
    table = people(rows, seed, groups)
    chance = expit(1.6 * table["skill"] + 0.9 * table["network"] - 0.2)
    return table.assign(chance=chance, decision=np.where(chance > 0.5, "yes", "no"))


def gap_of(table, metric="equal_opportunity"):
    return fairloop.gap(table["hired"], table["decision"], groups=table["sex"], positive="yes", metric=metric)


def verified(table=None, free=0, **settings):
    table, answers = hide(decided() if table is None else table, free)
    campaign = fairloop.Campaign(table, **VERIFY | {"budget": 600} | settings)
    play(campaign, answers)
    return campaign


@pytest.mark.parametrize(("max_gap", "verdict"), [(0.02, "not met"), (0.4, "met")])
def test_it_trains_nothing_and_stops_at_the_verdict(max_gap, verdict):
    campaign = verified(max_gap=max_gap, budget=3000)
    status = campaign.status()
    assert (status["state"], status["reason"], status["verdict"]) == ("finished", "The verdict is in.", verdict)
    assert status["budget"]["spent"] == status["rows"]["validation"] <= 1000
    assert (status["model"]["version"], status["fairness"]["labels_to_decide"]) == (None, 0)
    assert campaign.history()[-1]["interval"] == status["fairness"]["interval"]
    with pytest.raises(fairloop.FairloopError, match="verifies"):
        _ = campaign.model


@pytest.mark.parametrize("metric", METRICS)
def test_every_metrics_interval_holds_the_tables_own_gap_and_accuracy(metric):
    table = decided(groups=("F", "M", "X"))
    status = verified(table, metric=metric, stop_early=False, budget=400, batch_size=200).status()
    (low, high), (least, most) = status["fairness"]["interval"], status["accuracy_interval"]
    assert low <= gap_of(table, metric) <= high < low + 0.3
    assert least <= (table["hired"] == table["decision"]).mean() <= most


def test_its_labels_tell_more_than_twice_as_many_random_ones():
    table = decided(20_000)
    sample = (table[:1200][["sex", "hired", "decision"]] == ["M", "yes", "yes"]).to_numpy(int)
    found = verified(table, stop_early=False).status()["fairness"]
    assert np.ptp(found["interval"]) < np.ptp(gap_interval(count(*sample.T, 2), "equal_opportunity"))


def test_labelers_see_neither_decisions_nor_scores_and_no_feature_is_needed():
    table, _ = hide(decided(500), 0)
    assert set(fairloop.Campaign(table, **VERIFY, budget=10).ask().items[0]["data"]) == {"skill", "network", "job"}
    bare = decided()[["id", "sex", "hired", "decision"]]
    assert verified(bare, score=None, max_gap=0.5).status()["verdict"] == "met"


def test_the_exported_weights_undo_the_uneven_draws():
    table = decided()
    labels = verified(table, stop_early=False, budget=1500, batch_size=500).labels().merge(table, on="id")
    assert labels["weight"].sum() == pytest.approx(len(table), rel=0.1)
    assert labels["weight"].max() > 4 * labels["weight"].min()
    columns = labels["label"] == "yes", labels["decision"] == "yes"
    weighted = equal_opportunity_difference(*columns, sensitive_features=labels["sex"], sample_weight=labels["weight"])
    assert weighted == pytest.approx(gap_of(table), abs=0.04)


def test_labels_that_came_with_the_table_count_only_if_they_are_said_to_be_random():
    table, _ = hide(decided(), 2000)
    plain, counted = (
        fairloop.Campaign(table, **VERIFY, budget=500, max_gap=0.4, random_labels=said) for said in (False, True)
    )
    assert (plain.status()["verdict"], plain.status()["fairness"]["measured_on"]["rows"]) == ("not enough evidence", 0)
    assert (counted.status()["verdict"], counted.status()["fairness"]["measured_on"]["rows"]) == ("met", 2000)
    assert counted.ask() is None


def test_labels_that_were_picked_to_flatter_do_not():
    table = decided()
    flatters = (table["hired"] == "yes") & ((table["sex"] == "F") == (table["decision"] == "yes"))
    status = verified(
        table.loc[(~flatters).sort_values(kind="stable").index], flatters.sum(), stop_early=False
    ).status()
    low, high = status["fairness"]["interval"]
    assert 0.05 < low <= gap_of(table) <= high
    assert status["fairness"]["lowest"] == "F"


def test_skipping_the_models_misses_cannot_bring_a_pass():
    table = decided()
    missed = table["id"][(table["hired"] == "yes") & (table["decision"] == "no")]
    hidden, answers = hide(table, 0)
    campaign = fairloop.Campaign(hidden, **VERIFY, budget=600, max_gap=0.1)
    play(campaign, answers | dict.fromkeys(missed))
    status = campaign.status()
    assert (status["verdict"], status["fairness"]["labels_to_decide"]) == ("not enough evidence", None)
    assert status["fairness"]["interval"][1] > gap_of(table)
    exported = campaign.labels().set_index("id")
    assert exported["weight"][exported["label"].isna()].count() == status["fairness"]["unanswered"] > 20


def test_an_open_batch_counts_only_once_it_is_whole():
    table, answers = hide(decided(), 0)
    campaign = fairloop.Campaign(table, **VERIFY, budget=600)
    slow, quick = campaign.ask("slow", size=20), campaign.ask("quick", size=20)
    campaign.tell({row: answers[row] for row in slow.ids[:10]}, "slow")
    campaign.tell({row: answers[row] for row in quick.ids}, "quick")
    assert campaign.status()["fairness"]["measured_on"]["rows"] == 20


def test_a_withdrawal_that_undoes_the_verdict_opens_the_campaign_again():
    campaign = verified(max_gap=0.4)
    withdrawn = campaign.labels()["id"].tolist()
    campaign.withdraw(withdrawn)
    assert campaign.status()["verdict"] == "not enough evidence"
    assert set(campaign.ask().ids) <= set(withdrawn)


def test_with_votes_it_stops_only_when_every_row_has_them():
    table, answers = hide(decided(), 0)
    campaign = fairloop.Campaign(table, **VERIFY, budget=3000, max_gap=0.4, votes=3)
    simulation.play(campaign, answers, labelers=3)
    status = campaign.status()
    assert (status["verdict"], status["budget"]["spent"]) == ("met", 3 * status["rows"]["validation"])


def test_it_goes_on_the_same_after_saving_and_takes_in_added_rows(tmp_path):
    (table, answers), (more, more_answers) = hide(decided(1500), 0), hide(decided(1500, seed=1), 0)
    campaign = fairloop.Campaign(table, **VERIFY, budget=600, stop_early=False)
    play(campaign, answers, 2)
    campaign.add_rows(more)
    campaign.save(tmp_path / "verify.zip")
    loaded = fairloop.Campaign.load(tmp_path / "verify.zip")
    batches = play(campaign, answers | more_answers)
    assert play(loaded, answers | more_answers) == batches
    assert 200 < sum(row in more_answers for batch in batches for row in batch) < 350
    assert campaign.labels()["weight"].sum() == pytest.approx(3000, rel=0.15)


def test_the_forecast_says_what_would_decide_and_what_the_budget_can_show():
    table, answers = hide(decided(20_000), 0)
    campaign = fairloop.Campaign(table, **VERIFY, budget=200, max_gap=0.33)
    play(campaign, answers, 1)
    provable = campaign.status()["fairness"]["provable_gap"]
    play(campaign, answers)
    status = campaign.status()
    assert status["fairness"]["interval"][1] == pytest.approx(provable, abs=0.15)
    more = status["fairness"]["labels_to_decide"]
    assert f"raise the budget by {more:,}" in status["verdict_reason"]
    campaign.update(budget=5000)
    play(campaign, answers)
    assert campaign.status()["verdict"] == "met"
    assert campaign.status()["budget"]["spent"] < 5000


@pytest.mark.parametrize(("share", "precision", "verdict"), [(0.02, 0.95, "met"), (0.07, 0.25, "not met")])
def test_a_model_is_worth_what_it_gains_over_one_answer_however_seldom_it_says_yes(share, precision, verdict):
    table, random = people(5000), np.random.default_rng(1)
    yes = random.random(5000) < share
    hired = random.random(5000) < np.where(yes, precision, 0.07)
    table = table.assign(decision=np.where(yes, "yes", "no"), hired=np.where(hired, "yes", "no"))
    status = verified(table, score=None, metric="demographic_parity", max_gap=0.05).status()
    assert status["verdict"] == verdict
    assert ("same answer" in status["verdict_reason"]) == (verdict == "not met")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prediction": None}, "`score` is for verifying"),
        ({"prediction": "chance", "score": None, "classes": ["no", "yes"]}, "Apply a threshold"),
        ({"prediction": "hired"}, "cannot also be"),
        ({"prediction": "decsion"}, "decision"),
        ({"score": "job"}, "must hold numbers"),
        ({"show": ["skill", "chance"]}, "chance"),
        ({"mitigation": "reweighing"}, "trains no model"),
        ({"validation": people(50)}, "random_labels"),
    ],
)
def test_bad_settings_are_refused_by_name(changes, message):
    with pytest.raises(fairloop.InputError, match=message):
        fairloop.Campaign(hide(decided(200), 20)[0], **VERIFY | {"budget": 10} | changes)


def test_the_report_speaks_of_the_verified_decisions_and_of_no_training():
    page = verified(max_gap=0.4).report()._repr_html_()
    assert "The goal is met" in page
    assert "Verify the decisions in “decision”" in page
    assert "First model" not in page
    assert "Rows that train" not in page


def test_there_is_no_forecast_while_a_groups_rate_is_undefined():
    table = decided(1000)
    status = verified(table.assign(hired=table["hired"].where(table["sex"] == "M", "no")), budget=11).status()
    assert (status["fairness"]["gap"], status["fairness"]["labels_to_decide"]) == (None, None)
    assert "would decide" not in status["verdict_reason"]


@pytest.mark.parametrize("score", ["chance", None])
def test_labelers_see_no_column_that_gives_the_decision_or_the_score_away(score):
    table = hide(decided(600), 0)[0]
    hired = table["decision"] == "yes"
    table = table.assign(
        action=np.where(hired, "invite", "reject"),
        why_not=np.where(hired, None, table["job"]),
        points=(1000 - 1000 * table["chance"]).round(1),
    )
    settings = SETTINGS | {"prediction": "decision", "score": score}
    campaign = fairloop.Campaign(table, **settings, metric="equal_opportunity", budget=20)
    assert list(campaign.ask().items[0]["data"]) == ["skill", "network", "job"]
    assert any("'action'" in note and "`show`" in note for note in campaign.status()["notes"])
    columns = fairloop.inspect(table, **settings)["columns"]
    assert [column["name"] for column in columns if column["is_shown"]] == ["skill", "network", "job"]
    campaign.update(show=["skill", "points"])
    assert list(campaign.ask().items[0]["data"]) == ["skill", "points"]


def test_a_rescaled_score_is_hidden_though_the_decisions_do_not_follow_it():
    table = hide(decided(600), 0)[0]
    table["decision"] = np.where(table["chance"] > np.where(table["sex"] == "F", 0.3, 0.7), "yes", "no")
    table["log_odds"] = np.log(table["chance"] / (1 - table["chance"]))
    assert fairloop.Campaign(table, **VERIFY, budget=20).status()["shown"] == ["skill", "network", "job"]
