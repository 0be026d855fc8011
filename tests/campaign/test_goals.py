import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import fairloop
from fairloop.campaign.settings import load_settings
from tests.people import play

COLUMNS = {"label": "hired", "positive": "yes", "sensitive": ["sex"]}


def applicants(rows, seed=0, level=0.0):
    random = np.random.default_rng(seed)
    is_man, is_old, skill = random.random(rows) < 0.5, random.random(rows) < 0.5, random.normal(size=rows)
    network, years = random.normal(1.5 * is_man), random.normal(1.5 * is_old)
    hired = 2 * skill + network + years - 1.5 + level + random.logistic(size=rows) > 0
    groups = {"sex": np.where(is_man, "M", "F"), "age": np.where(is_old, "old", "young")}
    return pd.DataFrame(
        groups | {"skill": skill, "network": network, "years": years, "hired": np.where(hired, "yes", "no")}
    )


def seeded(level=0.0, **settings):
    table = applicants(40_000, level=level)
    table.loc[400:, "hired"] = None
    return fairloop.Campaign(table, **COLUMNS | {"budget": 100, "mitigation": "thresholds"} | settings)


def rates(campaign, by="sex", level=0.0):
    people = applicants(50_000, 1, level)
    return pd.Series(campaign.model.predict(people) == "yes").groupby(people[by]).mean()


@pytest.mark.parametrize(
    ("given", "ratio"),
    [({}, 0.8), ({"max_gap": 0.05}, None), ({"min_ratio": None}, None), ({"metric": "equal_opportunity"}, None),
     ({"max_gap": 0.1, "min_ratio": 0.9}, 0.9)],
)  # fmt: skip
def test_the_default_parity_goal_includes_the_four_fifths_rule(given, ratio):
    assert load_settings(COLUMNS | {"budget": 1} | given).goal.min_ratio == ratio


def test_with_rare_positives_the_ratio_holds_for_new_people():
    by_gap, by_default = (rates(seeded(-4, **given), level=-4) for given in ({"max_gap": 0.1}, {}))
    assert by_gap.min() / by_gap.max() < 0.7
    assert by_default.min() / by_default.max() > 0.78


@pytest.mark.parametrize("mitigation", ["thresholds", "none"])
def test_a_selection_rate_and_a_cutoff_retune_the_rule_without_new_labels(mitigation):
    campaign = seeded(selection_rate=0.2, mitigation=mitigation)
    assert rates(campaign).mean() == pytest.approx(0.2, abs=0.02)
    campaign.update(selection_rate=None, cutoff=0.1)
    assert rates(campaign).mean() > 0.65
    campaign.update(cutoff=0.5)
    assert rates(campaign).mean() == pytest.approx(0.5, abs=0.06)


def test_without_intersections_the_goal_holds_for_each_column():
    campaign = seeded(sensitive=["sex", "age"], intersect=False)
    assert np.ptp(rates(campaign, "sex")) < 0.06
    assert np.ptp(rates(campaign, "age")) < 0.06


def test_setting_the_goal_to_what_it_is_changes_nothing():
    campaign = seeded(max_gap=0.1)
    version, events = campaign.model.version, len(campaign._journal.events())
    campaign.update(max_gap=0.1, cutoff=0.5)
    assert (campaign.model.version, len(campaign._journal.events())) == (version, events)


def test_a_method_that_cannot_keep_a_quota_says_so():
    with pytest.raises(fairloop.InputError, match="Use `thresholds`"):
        seeded(mitigation="penalty", selection_rate=0.2)
    with pytest.raises(fairloop.InputError, match="Use `thresholds`"):
        seeded(mitigation="penalty").update(cutoff=0.2)


def test_estimators_and_comparisons_take_the_same_goals():
    people = applicants(3000, level=-4)
    features = people[["skill", "network", "years"]]
    model = fairloop.Thresholds(selection_rate=0.1).fit(features, people["hired"], sensitive_features=people["sex"])
    shares = pd.Series(model.predict(features) == "yes").groupby(people["sex"]).mean()
    assert shares.mean() == pytest.approx(0.1, abs=0.005)
    assert shares.min() / shares.max() >= 0.8
    plain, fair = fairloop.compare(people, **COLUMNS, max_gap=0.5, min_ratio=0.6, methods=["none", "thresholds"])[
        "methods"
    ]
    assert plain["ratio"] < 0.6 < fair["ratio"]
    assert not plain["within_goal"]
    assert fair["within_goal"]


@pytest.mark.parametrize(
    "evidence", [{"validation": applicants(3000, 2)}, {"validation_share": 0.9}], ids=["table", "drawn"]
)
def test_the_status_foretells_the_ranking_and_what_another_goal_gives(evidence):
    table, people = applicants(10_000), applicants(50_000, 1)
    hidden = table.assign(hired=table["hired"].where(table.index < 600))
    campaign = fairloop.Campaign(hidden, **COLUMNS, budget=1500, batch_size=500, max_gap=0.08, **evidence)
    play(campaign, dict(zip(map(str, table.index), table["hired"], strict=True)))
    status, truth = campaign.status(), people["hired"] == "yes"
    decisions, scores = campaign.model.predict_with_scores(people)
    assert status["ranking"]["auc"] == pytest.approx(roc_auc_score(truth, scores), abs=0.02)
    assert status["ranking"]["average_precision"] == pytest.approx(average_precision_score(truth, scores), abs=0.03)
    options = {option["max_gap"]: option for option in status["trade_off"]}
    assert list(options) == [0.02, 0.04, 0.08, 0.16, 0.32, 1]
    assert options[0.08]["accuracy"] == status["accuracy"]
    assert "0.08 (now)" in campaign.report()
    campaign.update(max_gap=0.16)
    gained = (campaign.model.predict(people) == people["hired"]).mean() - (decisions == people["hired"]).mean()
    assert gained > 0.005
    assert options[0.16]["accuracy"] - status["accuracy"] == pytest.approx(gained, abs=0.004)


def test_the_figures_do_not_depend_on_when_they_were_asked_for(tmp_path):
    table = applicants(3000)
    answers = dict(zip(map(str, table.index), table["hired"], strict=True))
    campaign = fairloop.Campaign(table.assign(hired=table["hired"].where(table.index < 300)), **COLUMNS, budget=1000)
    for _ in range(16):
        play(campaign, answers, 1)
        watched = campaign.status()
    campaign.save(tmp_path / "saved")
    assert watched["trade_off"]
    assert fairloop.Campaign.load(tmp_path / "saved").status() == watched


def test_on_a_small_pool_the_proof_of_parity_is_not_bought_with_much_of_a_weak_model():
    def status(rows):
        table = applicants(rows).drop(columns="skill")
        table.loc[500:, "hired"] = None
        return fairloop.Campaign(table, **COLUMNS, budget=10, max_gap=0.15, validation=applicants(3000, 2)).status()

    small, large = status(2500), status(30_000)
    assert (small["verdict"], large["verdict"]) == ("not enough evidence", "met")
    assert 0.11 < small["fairness"]["gap"] <= 0.15
    assert "rows in the pool" in small["verdict_reason"]
