import json

import numpy as np
import orjson
import pandas as pd
import pytest
from click.testing import CliRunner
from fairlearn.metrics import demographic_parity_difference
from scipy import optimize
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import check_estimator

import fairloop
from fairloop import InputError
from fairloop.analysis.compare import compare
from fairloop.analysis.estimators import Adversarial, Penalty, Reductions, Reweighing, Thresholds
from fairloop.cli import main
from fairloop.fairness.counts import METRICS
from fairloop.fairness.groups import Family
from fairloop.rules import METHODS
from fairloop.rules.penalty import unfairness
from fairloop.rules.population import Population
from fairloop.rules.rules import load_predictor
from tests.people import SETTINGS, hide, people, play

ESTIMATORS = dict(zip(METHODS, (Reweighing, Penalty, Reductions, Adversarial, Thresholds), strict=True))
FRESH = people(20_000, seed=9)


@pytest.fixture(params=METHODS)
def method(request):
    if request.param == "adversarial":
        pytest.importorskip("torch")
    return request.param


def arrays(rows):
    return rows[["skill", "network"]].to_numpy(), rows["hired"].to_numpy(), rows["sex"].to_numpy()


def fresh_scores(decisions, metric="demographic_parity", rows=FRESH):
    gap = fairloop.gap(rows["hired"], decisions, groups=rows["sex"], metric=metric, positive="yes")
    return gap, (decisions == rows["hired"]).mean()


def campaign_on(rows, seed_rows=60, **settings):
    table, answers = hide(rows, seed_rows)
    defaults = {"budget": 100, "batch_size": 50, "strategy": "entropy"}
    return fairloop.Campaign(table, **SETTINGS | defaults | settings), answers


@pytest.mark.filterwarnings("ignore")
def test_the_estimators_pass_scikit_learns_checks(method):
    check_estimator(ESTIMATORS[method]())


def test_estimators_narrow_the_gap_on_new_rows(method):
    features, labels, groups = arrays(people(3000))
    plain_gap, plain_accuracy = fresh_scores(LogisticRegression().fit(features, labels).predict(arrays(FRESH)[0]))
    model = ESTIMATORS[method](max_gap=0.15).fit(features, labels, sensitive_features=groups)
    gap, accuracy = fresh_scores(model.predict(arrays(FRESH)[0]))
    assert plain_gap > 0.3
    assert gap < (0.3 if method == "reweighing" else 0.17)
    assert accuracy > plain_accuracy - 0.05


def test_a_pool_corrects_for_rows_that_are_no_random_sample():
    rows = people(6000)
    features, labels, groups = arrays(rows)
    near = np.abs(1.6 * rows["skill"] + 0.9 * rows["network"] - 0.2) < 0.8
    model = Thresholds(group_aware=True)
    gaps = [
        fresh_scores(model.fit(features[near], labels[near], groups[near], *pool).predict(*arrays(FRESH)[::2]))[0]
        for pool in ((), (features, groups))
    ]
    assert gaps[1] < 0.06 < 0.15 < gaps[0]


def test_power_one_gives_the_papers_weights():
    rows = people(500, groups=("a", "b", "c"))
    features, labels, groups = arrays(rows)
    sizes = {by: rows.groupby(list(by))["id"].transform("size") for by in (("sex",), ("hired",), ("sex", "hired"))}
    expected = sizes["sex",] * sizes["hired",] / len(rows) / sizes["sex", "hired"]
    model = Reweighing(power=1).fit(features, labels, groups)
    assert model.sample_weight_ == pytest.approx(expected.to_numpy())
    theirs = LogisticRegression(tol=1e-8).fit(features, labels, sample_weight=expected)
    assert model.decision_function(features) == pytest.approx(theirs.decision_function(features), abs=0.01)


@pytest.mark.parametrize("metric", METRICS)
def test_the_penalty_has_the_gradient_that_it_claims(metric):
    random = np.random.default_rng(0)
    groups = random.integers(3, size=400)
    population = Population(
        random.normal(size=(400, 3)),
        groups,
        random.random(400),
        np.bincount(groups),
        [Family(list("abc"), np.arange(3))],
    )
    term, weights = unfairness(population, metric, 10), random.normal(size=3)
    numeric = optimize.approx_fprime(weights, lambda at: term(at)[0], 1e-7)
    assert term(weights)[1] == pytest.approx(numeric, rel=1e-3, abs=1e-5)


def test_thresholds_are_as_accurate_as_the_best_pair_by_brute_force():
    features, labels, groups = arrays(people(4000))
    model = Thresholds(max_gap=0.1, group_aware=True).fit(features, labels, groups)
    decisions = model.predict(features, groups)
    reached = demographic_parity_difference(labels, decisions == "yes", sensitive_features=groups)
    design = np.column_stack([features, groups == "F", groups == "M"])
    chances = LogisticRegression().fit(design, labels).predict_proba(design)[:, 1]
    gains = [np.sort(2 * chances[groups == name] - 1)[::-1].cumsum() for name in "FM"]
    rates = [np.arange(1, len(gain) + 1) / len(gain) for gain in gains]
    best = (gains[0][:, None] + gains[1])[np.abs(rates[0][:, None] - rates[1]) <= reached + 1e-9].max()
    assert 0.05 <= reached <= 0.1
    assert (2 * chances - 1)[decisions == "yes"].sum() == pytest.approx(best, abs=0.5)


@pytest.mark.parametrize("metric", ["demographic_parity", "equal_opportunity", "equalized_odds"])
def test_thresholds_even_out_many_groups(metric):
    rows = people(12_000, groups=tuple("abcdefgh"))
    features, labels, groups = arrays(rows)
    before, after = (
        fresh_scores(
            Thresholds(metric=metric, max_gap=goal, group_aware=True)
            .fit(features, labels, groups)
            .predict(features, groups),
            metric,
            rows,
        )[0]
        for goal in (1, 0.06)
    )
    assert after <= 0.06 < 0.15 < before


def test_a_flexible_learner_is_tuned_on_rows_that_it_has_not_seen():
    features, labels, groups = arrays(people(4000))
    model = Thresholds(RandomForestClassifier(10), metric="equal_opportunity", group_aware=True, positive="yes")
    model.fit(features, labels, groups)
    assert fresh_scores(model.predict(*arrays(FRESH)[::2]), "equal_opportunity")[0] < 0.09
    assert set(model.predict(features[:50], ["never seen"] * 50)) == {"yes", "no"}
    with pytest.raises(InputError, match="needs `sensitive_features`"):
        model.predict(features)


def test_forgetting_the_groups_is_warned_of():
    with pytest.warns(UserWarning, match="nothing is mitigated"):
        Penalty().fit(*arrays(people(50))[:2])


def test_a_campaign_is_fair_on_the_population_and_survives_storage(method, tmp_path):
    campaign, answers = campaign_on(people(2500), 100, mitigation=method, max_gap=0.15, budget=200, batch_size=200)
    play(campaign, answers)
    status, decisions = campaign.status(), campaign.model.predict(FRESH)
    gap, accuracy = fresh_scores(decisions)
    assert gap < (0.3 if method == "reweighing" else 0.17)
    assert accuracy > 0.72
    assert status["fairness"]["gap"] == pytest.approx(gap, abs=0.06)
    assert status["rows"]["postponed"] == 0
    campaign.model.save(tmp_path / "model.json")
    assert (fairloop.Model.load(tmp_path / "model.json").predict(FRESH) == decisions).all()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("mitigation", ["reweighing", "penalty", "reductions", "thresholds"])
def test_every_metric_runs_from_a_cold_start_or_is_refused(mitigation, metric):
    rows = people(90)
    rows.loc[0, "sex"], rows.loc[1, "sex"] = "alone", None
    settings = {"mitigation": mitigation, "metric": metric, "classes": ["yes", "no"], "budget": 16, "batch_size": 8}
    refused = {
        "reweighing": ("predictive_parity", "error_rate", "false_positive_rate"),
        "reductions": ("predictive_parity",),
    }
    if metric in refused.get(mitigation, ()):
        with pytest.raises(InputError, match="use `thresholds`") as raised:
            campaign_on(rows, 0, **settings)
        assert raised.value.errors[0]["field"] == "mitigation"
        return
    campaign, answers = campaign_on(rows, 0, **settings)
    play(campaign, answers)
    assert campaign.status()["budget"]["spent"] == 16
    assert set(campaign.model.predict(rows)) == {"yes", "no"}


@pytest.mark.parametrize(
    ("mitigation", "learner"),
    [("thresholds", KNeighborsClassifier()), ("reweighing", "mlp"), ("reductions", LogisticRegression())],
)
def test_other_learners_are_mitigated_and_stored(mitigation, learner):
    campaign, _ = campaign_on(people(700), 200, mitigation=mitigation, learner=learner, max_gap=0.1)
    model = campaign.model
    matrix = model._encode(FRESH[:3000])
    assert fresh_scores(model.predict(FRESH))[0] < 0.2
    restored = load_predictor(orjson.loads(orjson.dumps(model.predictor.to_json())))
    assert (restored.predict(matrix) == model.predictor.predict(matrix)).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mitigation": "penalty", "learner": "random_forest"}, "its own logistic model"),
        ({"mitigation": "reweighing", "learner": KNeighborsClassifier()}, "sample_weight"),
        ({"mitigation": "thresholds", "classes": ["yes", "no", "maybe"]}, "two values"),
        ({"mitigation": "thresholds", "sensitive": ["skill"], "categorical": ["skill"]}, "at most 50 groups"),
    ],
)
def test_what_cannot_work_is_refused_at_creation(settings, message):
    with pytest.raises(InputError, match=message):
        campaign_on(people(200), **settings)


@pytest.mark.parametrize("mitigation", ["thresholds", "penalty"])
def test_the_rule_follows_a_new_goal_and_a_correction(mitigation):
    campaign, answers = campaign_on(
        people(3000), 400, mitigation=mitigation, max_gap=0.3, batch_size=10, validation_share=0
    )
    (batch,) = play(campaign, answers, rounds=1)
    assert 0.2 < campaign.status()["fairness"]["gap"] <= 0.3
    campaign.update(max_gap=0.08)
    assert campaign.status()["fairness"]["gap"] <= 0.08
    rule = campaign.model.predictor.rule.to_json()
    campaign.tell({batch[0]: "yes" if answers[batch[0]] == "no" else "no"})
    assert campaign.model.predictor.rule.to_json() != rule


@pytest.mark.parametrize("mitigation", ["thresholds", "reweighing", "penalty", "reductions"])
def test_a_mitigation_gives_up_fairness_before_it_goes_under_the_floor(mitigation):
    def fresh(**settings):
        return fresh_scores(campaign_on(people(6000), 2000, **settings)[0].model.predict(FRESH))

    (plain_gap, plain), (_, fair) = fresh(strategy="entropy"), fresh(mitigation=mitigation, max_gap=0.02)
    assert plain - fair > 0.03
    floor = plain - (plain - fair) / 3
    gap, accuracy = fresh(mitigation=mitigation, max_gap=0.02, min_accuracy=floor)
    assert accuracy > floor - 0.01
    assert gap < plain_gap - 0.03


def test_a_validation_label_retunes_the_rule_and_keeps_the_scorer():
    campaign, answers = campaign_on(people(3000), 400, mitigation="thresholds", batch_size=5)
    before = campaign.model.predictor
    play(campaign, answers, rounds=1)
    assert campaign.status()["rows"]["validation"] > 0
    assert campaign.model.predictor.scorer is before.scorer
    assert campaign.model.predictor.rule is not before.rule


def test_known_intersections_are_read_off_the_row():
    settings = {"mitigation": "thresholds", "sensitive": ["sex", "job"], "group_aware": True, "max_gap": 0.03}
    campaign, _ = campaign_on(people(8000), 500, **settings)
    status = campaign.status()
    assert len(status["groups"]) == 8
    assert status["fairness"]["gap"] <= 0.03


def test_compare_marks_the_best_trade_offs():
    result = compare(people(3000), **SETTINGS, max_gap=0.15, methods=["none", "drop_proxies", "penalty", "thresholds"])
    methods = {method["name"]: method for method in result["methods"]}
    assert result["rows"] == {"training": 2100, "test": 900, "unlabeled": 0}
    assert methods["drop_proxies"]["dropped"] == ["sex", "network"]
    assert methods["none"]["gap"] > 0.25 > methods["thresholds"]["gap"]
    for own in methods.values():
        beaten = any(other["gap"] < own["gap"] and other["accuracy"] > own["accuracy"] for other in methods.values())
        assert own["best"] != beaten
    within = [method for method in methods.values() if method["gap"] <= 0.15]
    assert result["recommended"] == max(within, key=lambda method: method["accuracy"])["name"]


def test_compare_scores_on_rows_that_no_method_saw():
    rows = people(400).assign(hired=np.random.default_rng(5).choice(["yes", "no"], 400))
    (method,) = compare(rows, **SETTINGS, learner=KNeighborsClassifier(1), methods="none")["methods"]
    assert method["accuracy"] < 0.65


def test_the_compare_command_says_what_it_skipped_and_writes_its_files(tmp_path):
    rows = people(400)
    rows.loc[:9, "hired"] = None
    rows.to_csv(path := tmp_path / "people.csv", index=False)
    command = ["compare", str(path), "--label", "hired", "--positive", "yes", "--sensitive", "sex"]
    done = CliRunner().invoke(main, [*command, "--metric", "predictive_parity", "--report", str(tmp_path / "a.html")])
    assert done.exit_code == 0, done.output
    assert "reductions was skipped" in done.stdout
    assert "Thresholds" in (tmp_path / "a.html").read_text()
    done = CliRunner().invoke(main, [*command, "--methods", "none", "--json", "--weights", str(tmp_path / "w.csv")])
    assert json.loads(done.stdout)["rows"]["unlabeled"] == 10
    weights = pd.read_csv(tmp_path / "w.csv").groupby(["sex", "hired"])["weight"].mean()
    assert weights["F", "yes"] > 1 > weights["M", "yes"]
    assert CliRunner().invoke(main, [*command, "--methods", "magic"]).exit_code == 2
