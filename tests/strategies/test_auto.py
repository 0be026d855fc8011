import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fairloop
from fairloop.fairness.counts import METRICS, RATES
from fairloop.fairness.goal import Goal
from fairloop.strategies.auto.influence import gap_gradient
from tests.people import SETTINGS, hide, people, play

NEW = people(20_000, seed=9)
POSTPONING = {"learner": "logistic", "mitigation": "none"}
either_way = pytest.mark.parametrize("way", [{}, POSTPONING], ids=["rule", "postponing"])


def run(table=None, seed_rows=0, **settings):
    hidden, answers = hide(people(5000) if table is None else table, seed_rows)
    campaign = fairloop.Campaign(
        hidden, **SETTINGS | {"classes": ["no", "yes"], "budget": 600, "batch_size": 20} | settings
    )
    play(campaign, answers)
    return campaign


def result(decisions, new=NEW, metric="demographic_parity"):
    gap = fairloop.gap(new["hired"], decisions, groups=new["sex"], metric=metric, positive="yes")
    return gap, (decisions == new["hired"]).mean()


def own_model(rows):
    columns = make_column_transformer((StandardScaler(), ["skill", "network"]), (OneHotEncoder(), ["job"]))
    return make_pipeline(columns, LogisticRegression()).fit(rows, rows["hired"])


@pytest.fixture(scope="module", params=[{}, POSTPONING], ids=["rule", "postponing"])
def finished(request):
    return run(max_gap=0.08, **request.param)


def test_from_no_labels_the_goal_is_met_on_new_rows(finished):
    gap, accuracy = result(finished.model.predict(NEW))
    assert gap <= 0.08
    is_linear = finished.status()["settings"]["learner"] == "logistic"  # as these labels are, so trees only add noise
    assert accuracy > (0.73 if is_linear else 0.72)
    assert result(run(strategy="entropy").model.predict(NEW))[0] > 0.25
    assert finished.status()["verdict"] == "met"


def test_the_users_own_unweighted_model_on_the_training_set_is_as_fair(finished):
    own = own_model(finished.training_set())
    (gap, accuracy), served = result(own.predict(NEW)), result(finished.model.predict(NEW))
    assert gap <= served[0] + 0.015
    assert accuracy >= served[1] - 0.015


def test_every_label_is_kept_with_its_reasons(finished):
    labels = finished.labels()
    assert len(labels) == 600
    has_rule = finished.status()["settings"]["mitigation"] == "auto"
    assert labels["use"].value_counts()["validation"] == (60 if has_rule else 120)
    own = {"learning", "evidence"} if has_rule else {"fairness", "accuracy", "validation"}
    assert set(labels["picked_for"].str.split(":").str[0]) == {"seed", *own}
    assert labels[labels["use"] == "postponed"]["use_reason"].str.startswith("postponed: ").all()
    assert (labels["use"] == "postponed").any()


def test_the_status_shows_what_fairness_cost_and_who_gained():
    finished = run(max_gap=0.08, **POSTPONING)
    status = finished.status()
    labels = finished.labels()
    rows = people(5000).merge(labels[["id", "use"]])
    trainable, sample = rows[rows["use"] != "validation"], rows[rows["use"] == "validation"]
    weights = sample["sex"].map(people(5000)["sex"].value_counts() / sample["sex"].value_counts())
    unsteered, steered = (
        np.average(model.predict(sample) == sample["hired"], weights=weights)
        for model in (own_model(trainable), finished.model)
    )
    assert unsteered - steered > 0.02
    assert status["accuracy_cost"] == pytest.approx(unsteered - steered, abs=0.01)  # one row of the sample
    low, high = status["accuracy_cost_interval"]
    assert low < unsteered - steered < high < low + 0.25
    assert status["unsteered"]["gap"] > 0.15
    changes = {group["name"]: group["change_from_unsteered"]["selection_rate"] for group in status["groups"]}
    assert changes["F"] > changes["M"] + 0.1


@either_way
def test_a_goal_that_already_holds_spends_everything_on_accuracy(way):
    labels = run(seed_rows=200, max_gap=0.7, budget=200, **way).labels()
    assert not (labels["use"] == "postponed").any()
    assert not labels["picked_for"].str.startswith("fairness").any()


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_is_steered_towards_its_goal(metric):
    def harder_for_women(table):  # so that error rates and predictive values differ too
        random = np.random.default_rng(len(table))
        overlooked = (table["sex"] == "F") & (random.random(len(table)) < 0.5) & (table["skill"] < 1)
        return table.assign(hired=table["hired"].mask(overlooked, "no"))

    table, new = harder_for_women(people(5000)), harder_for_women(NEW)
    settings = {
        "seed_rows": 400,
        "metric": metric,
        "max_gap": 0.03,
        "group_aware": True,
        "validation": harder_for_women(people(2000, seed=3)),
    }
    steered, plain = (
        result(run(table, strategy=name, **settings).model.predict(new), new, metric) for name in ("auto", "random")
    )
    assert steered[0] < 0.6 * plain[0]
    assert steered[1] > plain[1] - 0.1


@either_way
def test_many_groups_end_within_the_goal(way):
    groups = tuple("ABCDEFGH")
    campaign, new = (
        run(people(12_000, groups=groups), max_gap=0.12, budget=800, **way),
        people(40_000, seed=9, groups=groups),
    )
    assert result(campaign.model.predict(new), new)[0] <= 0.12


@pytest.mark.parametrize("learner", ["mlp", "gradient_boosting"])
def test_other_learners_are_steered_too(learner):
    campaign = run(
        people(2000), seed_rows=300, learner=learner, mitigation="none", max_gap=0.1, budget=200, batch_size=100
    )
    gap, accuracy = result(campaign.model.predict(NEW))
    assert gap <= 0.12
    assert accuracy > 0.66


def test_three_classes_are_steered_by_the_positive_one():
    table = people(3000)
    table["hired"] = table["hired"].mask((table["hired"] == "no") & (table["job"] == "cook"), "later")
    campaign = run(table, seed_rows=200, classes=["no", "later", "yes"], max_gap=0.1, budget=200, batch_size=50)
    decisions = campaign.model.predict(NEW)
    assert set(decisions) == {"no", "later", "yes"}
    assert fairloop.gap(None, decisions, groups=NEW["sex"], positive="yes") <= 0.11


@either_way
def test_the_floor_on_accuracy_comes_before_the_goal(way):
    validation = people(3000, seed=3)
    settings = {"seed_rows": 500, "max_gap": 0.01, "validation": validation, "budget": 300} | way
    free = run(**settings).status()
    floor = free["accuracy"] + 0.02
    held = run(**settings, min_accuracy=floor).status()
    assert held["accuracy"] >= floor
    assert held["verdict"] == "not met"
    assert free["fairness"]["gap"] < held["fairness"]["gap"] < held["start"]["gap"]


@either_way
def test_a_goal_that_only_a_useless_model_could_meet_is_not_met(way):
    table = people(3000)
    random = np.random.default_rng(1)
    table["network"] = (table["sex"] == "M") + random.normal(0, 0.1, len(table))
    table["hired"] = np.where(random.random(len(table)) < np.where(table["sex"] == "M", 0.9, 0.1), "yes", "no")
    campaign = run(table[["id", "sex", "network", "hired"]], seed_rows=200, budget=400, keep="network", **way)
    status = campaign.status()
    assert status["verdict"] == "not met"
    assert status["accuracy"] > (0.6 if way else 0.5)


def test_large_batches_end_where_small_ones_do():
    small, large = (
        np.mean([result(run(max_gap=0.08, batch_size=size, seed=seed).model.predict(NEW)) for seed in range(3)], axis=0)
        for size in (20, 200)
    )
    assert large == pytest.approx(small, abs=0.01)


@either_way
def test_a_changed_goal_is_steered_to_without_new_labels(way):
    campaign = run(seed_rows=600, max_gap=0.6, budget=50, **way)
    campaign.update(max_gap=0.1)
    assert campaign.ask() is None
    assert result(campaign.model.predict(NEW))[0] <= 0.1
    campaign.update(max_gap=0.6)
    assert result(campaign.model.predict(NEW))[0] > 0.2


def test_the_test_table_never_steers():
    table, answers = hide(people(1500))
    settings = SETTINGS | {"budget": 150, "metric": "equal_opportunity"}
    with_test = fairloop.Campaign(table, **settings, test=people(500, seed=4, groups=("F", "M", "X")))
    assert play(with_test, answers) == play(fairloop.Campaign(table, **settings), answers)


def test_the_validation_sample_covers_small_groups_and_ignores_the_model():
    table = people(5000)
    table = pd.concat([table[table["sex"] == "M"], table[table["sex"] == "F"].head(100)])
    samples = []
    for strategy in ("auto", "random"):
        labels = run(table, strategy=strategy, **POSTPONING).labels()
        samples.append(set(labels[labels["use"] == "validation"]["id"]))
    assert samples[0] == samples[1]
    assert table[table["id"].isin(samples[0])]["sex"].value_counts()["F"] == 20  # of 120; its share of the pool gives 5
    status = run(table, metric="equal_opportunity").status()  # the default model draws by what a label tells
    assert {group["name"]: group["rates"]["accuracy"]["rows"] for group in status["groups"]}["F"] > 20


def test_more_validation_is_bought_when_that_would_prove_the_goal():
    status = run(seed_rows=300, metric="error_rate", max_gap=0.13, budget=1000, batch_size=50, **POSTPONING).status()
    assert 200 < status["rows"]["validation"] <= 500


def test_a_campaign_can_stop_once_labels_no_longer_help():
    status = run(
        seed_rows=1000, max_gap=0.1, budget=2000, batch_size=100, stop_early=True, validation=people(3000, seed=3)
    ).status()
    assert (status["state"], status["stopped_helping"], status["verdict"]) == ("finished", True, "met")
    assert "stopped helping" in status["reason"]
    assert status["budget"]["left"] >= 500


@pytest.mark.parametrize("metric", METRICS)
def test_the_gradient_agrees_with_finite_differences(metric):
    counts = np.array([[[50.0, 10], [25, 15]], [[20, 20], [10, 70]]])
    spreads = {name: np.ptp(RATES[name].values(counts)) for name in METRICS[metric]}
    widest = max(spreads, key=spreads.get)
    gradient = gap_gradient(counts, Goal(metric), np.ones(2, dtype=bool), spreads[widest] - 1e-3)
    assert gradient.excess == pytest.approx(1e-3)
    for cell in np.ndindex(counts.shape):
        nudged = counts.copy()
        nudged[cell] += 1e-5
        assert gradient.by_cell[cell] == pytest.approx(
            (np.ptp(RATES[widest].values(nudged)) - spreads[widest]) / 1e-5, abs=1e-6
        )


def test_a_model_cannot_look_fair_by_learning_a_small_pool_by_heart():
    def with_postcodes(table):
        return table.assign(
            postcode=[f"p{code}" for code in np.random.default_rng(len(table)).integers(300, size=len(table))]
        )

    new, held, flattery = with_postcodes(NEW), [], []
    for seed in range(12):
        campaign = run(
            with_postcodes(people(1200 + seed, seed=seed)), seed_rows=300, budget=200, batch_size=50, max_gap=0.1
        )
        reported, true = campaign.status()["fairness"], result(campaign.model.predict(new), new)[0]
        held.append(reported["interval"][0] <= true <= reported["interval"][1])
        flattery.append(true - reported["gap"])
    assert sum(held) >= 11
    assert np.mean(flattery) < 0.03
