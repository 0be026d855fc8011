import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier

import fairloop
from tests.people import SETTINGS, hide, people, play


def test_each_figure_is_measured_where_the_status_says():
    table, answers = hide(people(1000))
    validation, test = people(300, seed=1), people(400, seed=2)
    for metric, difference, rows in (
        ("demographic_parity", demographic_parity_difference, table[60:].assign(hired="no")),
        ("equalized_odds", equalized_odds_difference, validation),
    ):
        campaign = fairloop.Campaign(
            table, **SETTINGS, budget=100, metric=metric, validation=validation, test=test, strategy="falcon"
        )
        play(campaign, answers)
        status = campaign.status()
        for figures, sample in ((status["fairness"], rows), (status["test"], test)):
            decisions = campaign.model.predict(sample) == "yes"
            assert figures["gap"] == pytest.approx(
                difference(sample["hired"] == "yes", decisions, sensitive_features=sample["sex"])
            )
            assert figures["interval"][0] <= figures["gap"] <= figures["interval"][1]
            assert figures["measured_on"]["rows"] == len(sample)
        assert status["accuracy"] == pytest.approx((campaign.model.predict(validation) == validation["hired"]).mean())
        assert [point["spent"] for point in campaign.history()] == list(range(0, 101, 10))
        assert campaign.history()[0]["gap"] == status["start"]["gap"]


def test_nothing_is_measured_on_chosen_rows():
    table, answers = hide(people())
    campaign = fairloop.Campaign(table, **SETTINGS, budget=100, metric="error_rate", validation_share=0)
    play(campaign, answers)
    status = campaign.status()
    assert (status["fairness"]["gap"], status["accuracy"], status["verdict"]) == (None, None, "not enough evidence")
    assert "no labeled rows" in status["verdict_reason"]


@pytest.mark.parametrize(("max_gap", "verdict"), [(0.05, "not met"), (None, "not enough evidence"), (0.8, "met")])
def test_the_verdict_follows_the_whole_interval(max_gap, verdict):
    campaign = fairloop.Campaign(
        hide(people(), 200)[0], **SETTINGS, budget=10, max_gap=0.05, strategy="random", validation=people(200, seed=1)
    )
    campaign.update(max_gap=max_gap or campaign.status()["fairness"]["gap"] + 0.01)
    assert campaign.status()["verdict"] == verdict


def test_a_model_with_one_answer_is_no_success():
    learner = DummyClassifier(strategy="most_frequent")
    status = fairloop.Campaign(
        hide(people())[0], **SETTINGS, budget=10, learner=learner, validation=people(200, seed=1)
    ).status()
    assert (status["fairness"]["gap"], status["verdict"]) == (0, "not met")
    assert "same answer" in status["verdict_reason"]


def test_a_group_without_positives_leaves_the_gap_undefined_and_says_why():
    groups = ("X", "F", "M")
    validation = people(600, seed=1, groups=groups)
    validation["hired"] = np.where(validation["sex"] == "X", "no", validation["hired"])
    settings = {"budget": 10, "metric": "equal_opportunity", "max_gap": 0.5, "validation": validation}
    status = fairloop.Campaign(hide(people(groups=groups))[0], **SETTINGS, **settings).status()
    assert status["fairness"]["gap"] is None
    assert status["fairness"]["partial_gap"] > 0
    assert next(group for group in status["groups"] if group["name"] == "X")["rates"]["true_positive_rate"] == {
        "value": None,
        "interval": None,
        "rows": 0,
    }
    assert status["verdict"] == "not enough evidence"
    assert "'X'" in status["verdict_reason"]


def test_the_status_says_how_many_validation_labels_would_decide():
    table, answers = hide(people(), 300)

    def status(rows):
        settings = {"budget": 10, "metric": "error_rate", "max_gap": 0.12, "strategy": "random"}
        campaign = fairloop.Campaign(table, **SETTINGS, **settings, validation=people(rows, seed=5))
        play(campaign, answers)
        return campaign.status()

    needed = status(150)["fairness"]["rows_to_decide"]
    assert needed > 150
    assert status(4 * needed)["verdict"] == "met"


def test_a_labeler_who_skips_the_hard_rows_cannot_make_the_floor_look_met():
    table = people(3000)
    hard = set(table["id"][(1.6 * table["skill"] + 0.9 * table["network"] - 0.2).abs() < 1.5])
    table, answers = hide(table)
    settings = {"budget": 600, "batch_size": 100, "strategy": "random", "validation_share": 0.8, "max_gap": 1}
    campaign = fairloop.Campaign(table, **SETTINGS, **settings, min_accuracy=0.86)
    play(campaign, answers | dict.fromkeys(hard))
    status, new = campaign.status(), people(5000, seed=1)
    truth = (campaign.model.predict(new) == new["hired"]).mean()
    assert status["accuracy_interval"][0] < truth < 0.86
    assert status["verdict"] == "not enough evidence"
    assert f"No label came for {status['fairness']['unanswered']} drawn rows" in status["verdict_reason"]


def test_rows_that_a_forest_knows_by_heart_do_not_hide_its_gap():
    def crowd(rows, seed):
        """Equal base rates, but the features tell the label in one group only."""
        random = np.random.default_rng(seed)
        is_man, features = random.random(rows) < 0.5, random.normal(size=(rows, 4))
        hired = np.where(is_man, random.random(rows) < 0.3, features[:, 0] > 0.524)
        return pd.DataFrame(features, columns=list("abcd")).assign(
            id=np.arange(rows).astype(str),
            region=3 * is_man + random.normal(size=rows),
            sex=np.where(is_man, "M", "F"),
            hired=np.where(hired, "yes", "no"),
        )

    (table, answers), new = hide(crowd(1200, 0), 0), crowd(4000, 1)
    settings = {"budget": 1100, "batch_size": 550, "max_gap": 0.1, "strategy": "random", "validation_share": 0.1}
    learner = RandomForestClassifier(20, random_state=0)
    campaign = fairloop.Campaign(table, **SETTINGS, **settings, classes=["no", "yes"], learner=learner)
    play(campaign, answers)
    seen, unseen = (
        fairloop.gap(None, campaign.model.predict(rows), groups=rows["sex"], positive="yes") for rows in (table, new)
    )
    low, high = campaign.status()["fairness"]["interval"]
    assert seen < low < unseen < high


def test_rows_of_no_known_group_are_counted_but_neither_compared_nor_bought_for_the_gap():
    table, answers = hide(people(4000))
    table["sex"] = table["sex"].where(np.arange(4000) % 10 < 3)
    campaign = fairloop.Campaign(table, **SETTINGS, budget=200, batch_size=100, strategy="random", validation_share=0.5)
    play(campaign, answers)
    status, known = campaign.status(), table[60:].dropna(subset="sex")
    gap = fairloop.gap(None, campaign.model.predict(known), groups=known["sex"], positive="yes")
    assert status["fairness"]["gap"] == pytest.approx(gap, abs=0.01)
    assert status["fairness"]["unknown_share"] == pytest.approx(0.7)
    assert "unknown for 70.0% of the rows" in status["notes"][-1]
    assert {group["name"]: group["rates"]["accuracy"]["rows"] for group in status["groups"]}["unknown"] < 25


@pytest.mark.parametrize(("role", "rows"), [("validation", slice(60)), ("test", slice(300, 500))])
def test_rows_that_are_given_twice_are_refused_without_ids_too(role, rows):
    labeled = people().drop(columns="id")
    table = labeled.assign(hired=labeled["hired"].where(labeled.index < 60))
    with pytest.raises(fairloop.InputError, match="far more than by chance"):
        fairloop.Campaign(table, **SETTINGS | {"id_column": None}, budget=100, **{role: labeled[rows]})


@pytest.mark.parametrize("decimals", [0, 1, 2])
def test_rows_that_are_equal_by_chance_are_taken(decimals):
    table, validation = (people(1000, seed).round(decimals).drop(columns="network") for seed in (0, 1))
    status = fairloop.Campaign(
        hide(table)[0], **SETTINGS, budget=100, strategy="random", validation=validation
    ).status()
    assert status["rows"]["validation_table"] == 1000
