import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from sklearn.dummy import DummyClassifier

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
        hide(people(), 200)[0], **SETTINGS, budget=10, strategy="random", validation=people(200, seed=1)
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
    groups = ("F", "M", "X")
    validation = people(600, seed=1, groups=groups)
    validation["hired"] = np.where(validation["sex"] == "X", "no", validation["hired"])
    settings = {"budget": 10, "metric": "equal_opportunity", "max_gap": 0.5, "validation": validation}
    status = fairloop.Campaign(hide(people(groups=groups))[0], **SETTINGS, **settings).status()
    assert status["fairness"]["gap"] is None
    assert status["fairness"]["partial_gap"] > 0
    assert status["groups"][2]["rates"]["true_positive_rate"] == {"value": None, "interval": None, "rows": 0}
    assert status["verdict"] == "not enough evidence"
    assert "'X'" in status["verdict_reason"]


def test_the_status_says_how_many_validation_labels_would_decide():
    table, _ = hide(people(), 300)

    def status(rows):
        return fairloop.Campaign(
            table, **SETTINGS, budget=10, metric="error_rate", max_gap=0.12, validation=people(rows, seed=5)
        ).status()

    needed = status(150)["fairness"]["rows_to_decide"]
    assert needed > 150
    assert status(4 * needed)["verdict"] == "met"


def test_skipped_validation_rows_are_owned_up_to():
    campaign = fairloop.Campaign(hide(people())[0], **SETTINGS, budget=100)
    assert campaign.status()["notes"] == []
    campaign.tell(dict(zip(campaign.ask().ids, [None] * 3 + ["no"] * 7, strict=True)))
    assert campaign.status()["notes"][0].startswith("The validation sample lost 3 rows to skips")
