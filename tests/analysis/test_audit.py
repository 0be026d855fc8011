import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from fairlearn import metrics as fairlearn
from scipy.stats import binomtest
from sklearn.metrics import precision_score, roc_auc_score

from benchmarks.audit_passes import CASES, share_of_passes
from benchmarks.gap_speed import FAIRLEARN
from fairloop import Campaign, InputError, gap
from fairloop.analysis.auc import best_auc
from fairloop.analysis.audit import audit
from fairloop.analysis.settings import GAP_LIMITS
from fairloop.cli import main
from fairloop.fairness.counts import METRICS
from fairloop.fairness.figures import impact_figures
from fairloop.report.audit import audit_report
from fairloop.tables.read import read_table
from fairloop.tasks.audits import compare_with_audit
from tests.people import SETTINGS, hide, people, play

COLUMNS = {"prediction": "d", "label": "y", "sensitive": "g", "positive": 1}
OPTIONS = ["--prediction", "d", "--label", "y", "--sensitive", "g", "--positive", "1"]


def table(**cells):
    """From each group's counts of TN, FP, FN and TP."""
    rows = [
        (name, *divmod(cell, 2)) for name, counts in cells.items() for cell in range(4) for _ in range(counts[cell])
    ]
    return pd.DataFrame(rows, columns=["g", "y", "d"])


def check(result, measure):
    return next(found for found in result["checks"] if found["measure"] == measure)


def test_every_figure_equals_fairlearn_for_each_column_and_their_intersection():
    rows = people(900)
    y, d = (rows["hired"] == "yes").astype(int), (rows["skill"] + rows["network"] > 0).astype(int)
    result = audit(rows.assign(y=y, d=d), **COLUMNS | {"sensitive": ["SEX", "job"]}, proxies=False)
    assert [part["columns"] for part in result["breakdowns"]] == [["sex"], ["job"], ["sex", "job"]]
    assert result["accuracy"] == pytest.approx((y == d).mean())
    rates = {
        "selection_rate": fairlearn.selection_rate,
        "false_positive_rate": fairlearn.false_positive_rate,
        "precision": precision_score,
    }
    for part in result["breakdowns"]:
        groups = rows[part["columns"]].agg(" & ".join, axis=1)
        for metric, theirs in FAIRLEARN.items():
            assert part["gaps"][metric]["gap"] == pytest.approx(theirs(y, d, sensitive_features=groups))
        ratio = fairlearn.demographic_parity_ratio(y, d, sensitive_features=groups)
        assert part["impact_ratio"]["value"] == pytest.approx(ratio)
        expected = fairlearn.MetricFrame(metrics=rates, y_true=y, y_pred=d, sensitive_features=groups).by_group
        for group in part["groups"]:
            assert [group["rates"][name]["value"] for name in rates] == pytest.approx(list(expected.loc[group["name"]]))
            wilson = binomtest(d[groups == group["name"]].sum(), group["rows"]).proportion_ci(method="wilson")
            assert group["rates"]["selection_rate"]["interval"] == pytest.approx(wilson)
    assert json.loads(json.dumps(result, allow_nan=False)) == result


@pytest.mark.parametrize(
    ("rates", "sizes"), [([0.3, 0.4], [200, 200]), ([0.05, 0.5], [30, 500]), ([0.5, 0.5, 0.5, 0.4], [40, 80, 300, 60])]
)
def test_the_impact_interval_covers_the_true_ratio(rates, sizes):
    covered = []
    for hits in np.random.default_rng(0).binomial(sizes, rates, (600, len(sizes))):
        counts = np.zeros((len(sizes), 2, 2), dtype=int)
        counts[:, 0] = np.column_stack([sizes - hits, hits])
        low, high = impact_figures([""] * len(sizes), counts)["interval"]
        covered.append(low <= min(rates) / max(rates) <= high)
    assert 0.93 <= np.mean(covered) < 1


def test_a_figure_on_its_limit_is_within_it_and_decides_nothing():
    result = audit(table(a=(50, 0, 0, 50), b=(60, 0, 0, 40)), **COLUMNS)
    ratio = check(result, "impact_ratio")
    assert (ratio["value"], ratio["within_limit"], ratio["result"]) == (0.8, True, "undecided")
    assert 1000 < ratio["rows_to_decide"] <= 4000
    assert f"at least {ratio['interval'][0]:.3f}" in ratio["reason"]
    assert check(result, "demographic_parity")["rows_to_decide"] < ratio["rows_to_decide"]
    assert ratio["reason"] in result["verdict_reason"]
    assert check(audit(table(a=(70, 0, 0, 30), b=(90, 0, 0, 10)), **COLUMNS), "demographic_parity")["within_limit"]


def test_the_rows_that_an_open_check_asks_for_settle_it():
    rows, goal = table(a=(50, 0, 0, 50), b=(52, 0, 0, 48)), {"max_gap": 0.1}
    (found,) = audit(rows, **COLUMNS, **goal)["checks"]
    assert (found["within_limit"], found["result"]) == (True, "undecided")
    assert f"{found['rows_to_decide']:,} rows" in found["reason"]
    assert audit(pd.concat([rows] * -(-found["rows_to_decide"] // 200)), **COLUMNS, **goal)["verdict"] == "pass"


@pytest.mark.parametrize("case", [CASES[0], CASES[4]], ids=lambda case: case.title)
def test_a_model_just_over_the_limit_seldom_passes(case):
    assert share_of_passes(case, runs=60) <= 0.05


def test_400_rows_at_twice_the_limit_never_pass():
    random = np.random.default_rng(0)
    for _ in range(20):
        group, label = random.integers(2, size=(2, 400))
        rows = {"g": group, "y": label, "d": random.random(400) < 0.2 + label * (0.5 + 0.099 * group)}
        assert audit(rows, **COLUMNS, max_opportunity_gap=0.05)["verdict"] != "pass"


def test_a_perfect_classifier_and_a_group_with_no_positives():
    result = audit(table(a=(95, 0, 0, 15), b=(100, 0, 0, 0)), **COLUMNS, min_impact_ratio=None)
    found = result["breakdowns"][0]["gaps"]["equal_opportunity"]
    assert found["gap"] is None
    assert found["undefined"] == [
        "The true positive rate of group 'b' is undefined: it has no rows with a positive label."
    ]
    assert result["verdict"] == "undecided"


def test_three_rows_in_a_third_group_are_left_out_of_every_figure():
    result = audit(table(a=(1500, 0, 0, 1500), b=(1500, 0, 0, 1500), c=(3, 0, 0, 0)), **COLUMNS)
    (part,) = result["breakdowns"]
    assert [group["rows"] for group in part["groups"]] == [3000, 3000, 3]
    assert (part["gaps"]["demographic_parity"]["gap"], part["impact_ratio"]["value"]) == (0, 1)
    assert result["verdict"] == "pass"
    assert all(found["left_out"] == ["c"] and not found["certain"] for found in result["checks"])
    assert "'c'" in result["verdict_reason"]
    assert "'c'" in result["notes"][0]
    assert "crosses" not in audit_report(result)


@pytest.mark.parametrize(("older", "hired"), [(60, 30), (60, 57), (8, 1)])
def test_no_check_passes_by_leaving_out_many_rows_or_an_unfair_rest(older, hired):
    young = table(a=(10, 0, 0, 190), b=(10, 0, 0, 190))
    old = pd.DataFrame({"g": map("aged {}".format, range(older)), "y": 1, "d": np.arange(older) < hired}).astype(
        {"d": int}
    )
    result = audit(pd.concat([young, old]), **COLUMNS | {"label": None, "categorical": "g"})
    assert "pass" not in [found["result"] for found in result["checks"]]


@pytest.mark.parametrize(("unknown", "verdict"), [(7000, "pass"), (27_000, "undecided")])
def test_unknown_groups_are_counted_and_not_compared(unknown, verdict):
    known = table(a=(750, 0, 0, 750), b=(750, 0, 0, 750))
    result = audit(pd.concat([known, table(**{"N/A": (0, 0, 0, unknown)})]), **COLUMNS)
    assert (result["verdict"], result["breakdowns"][0]["unknown_rows"]) == (verdict, unknown)
    assert f"unknown for {unknown / (unknown + 3000):.0%}" in result["verdict_reason"]
    assert result["breakdowns"][0]["impact_ratio"]["value"] == 1


def test_labels_for_the_approved_alone_pass_no_check_that_needs_labels():
    rows = table(a=(500, 500, 500, 500), b=(500, 500, 500, 500))
    found = check(audit(rows.assign(y=rows["y"].where(rows["d"] == 1)), **COLUMNS), "equal_opportunity")
    assert (found["value"], found["result"]) == (0, "undecided")
    assert "100% of positive decisions but 0%" in found["reason"]


def test_a_small_group_fails_a_check_when_its_whole_interval_does():
    result = audit(table(a=(10, 0, 0, 190), b=(10, 0, 0, 190), c=(9, 0, 0, 0)), **COLUMNS)
    assert check(result, "demographic_parity").items() >= {"result": "fail", "value": 0.95, "certain": True}.items()
    assert not result["notes"]


def test_empty_cells_make_an_unknown_group_and_unlabeled_rows_count_only_for_selection():
    rows = pd.concat([table(a=(20, 0, 0, 20)), pd.DataFrame({"g": ["a"] * 10 + [None] * 10, "d": 1, "y": None})])
    result = audit(rows, **COLUMNS)
    unknown, known = result["breakdowns"][0]["groups"]
    assert (unknown["name"], unknown["rows"], unknown["rates"]["precision"]["value"]) == ("unknown", 10, None)
    assert (known["rates"]["selection_rate"]["value"], known["rates"]["precision"]["value"]) == (0.6, 1.0)
    assert (result["labeled_rows"], result["accuracy"]) == (40, 1.0)


def test_refusing_everyone_is_no_pass():
    result = audit(table(a=(30, 0, 30, 0), b=(30, 0, 30, 0)), **COLUMNS)
    assert result["verdict"] == "undecided"
    assert "same decision" in result["notes"][0]


def test_proxies_are_found_singly_and_together():
    random = np.random.default_rng(0)
    left, right, noise = random.integers(2, size=(3, 2000))
    group = left ^ right
    rows = pd.DataFrame({"g": group, "d": noise, "left": left, "right": right, "noise": random.normal(size=2000)})
    rows["code"] = random.integers(300, size=2000).astype(str).astype(object) + "x"
    rows["spread"] = random.normal(size=2000) * (1 + 3 * group)  # the same mean in both groups
    rows["mail"] = [f"{row}@example.org" for row in range(2000)]
    result = audit(rows, prediction="d", sensitive="g", positive=1)
    (entry,) = result["proxies"]
    assert [item["name"] for item in entry["features"] if item["is_proxy"]] == ["spread"]
    assert all(abs(item["auc"] - 0.5) < 0.06 for item in entry["features"][1:])
    assert entry["together"]["auc"] > 0.9
    assert "'mail' was not checked" in result["notes"][-1]
    hidden = audit(rows, prediction="d", sensitive="g", positive=1, ignore=["spread", "code"])["proxies"][0]
    assert hidden["without_proxies"]["auc"] > 0.95


def test_the_search_for_proxies_prints_nothing_from_its_threads(capfd):
    columns = np.random.default_rng(0).normal(size=(4000, 12))
    rows = pd.DataFrame(columns).add_prefix("x").assign(g=columns[:, 0] > 0, d=columns[:, 1] > 0)
    (entry,) = audit(rows, prediction="d", sensitive="g", positive=True)["proxies"]
    assert entry["without_proxies"]["auc"] < 0.55 < 0.99 < entry["together"]["auc"]
    assert capfd.readouterr() == ("", "")


def test_the_area_equals_scikit_learn_with_ties():
    random = np.random.default_rng(1)
    groups = random.integers(3, size=300)
    scores = (np.eye(3)[groups] * [0.5, 1, 0] + random.normal(size=(300, 3))).round()
    assert best_auc(scores, np.eye(3)[groups], 3)["auc"] == pytest.approx(roc_auc_score(groups == 1, scores[:, 1]))


@pytest.mark.parametrize(
    ("changes", "field", "message"),
    [
        ({"prediction": "score"}, "prediction", "probabilities"),
        ({"sensitive": "gg"}, "sensitive", "Did you mean 'g'"),
        ({"sensitive": "score"}, "bands", "bands"),
        ({"prediction": "y"}, "prediction", "two roles"),
        ({"label": None, "max_odds_gap": 0.1}, "max_odds_gap", "needs the true labels"),
        ({"max_parity_gap": 20}, "max_parity_gap", "less than or equal to 1"),
        ({"gap": 0.1}, "gap", "Unknown setting"),
        ({"min_ratio": 0.7, "min_impact_ratio": 0.9}, "min_impact_ratio", "same limit"),
        ({"label": None, "metric": "error_rate"}, "metric", "needs the true labels"),
        ({"label": ""}, "label", "Unknown `label` column"),
        ({"prediction": None}, "prediction", "or one of scores"),
        ({"score": "score", "cutoff": 0.5}, "cutoff", "just one of"),
        ({"positive": None}, "positive", "Give `positive`"),
        ({"positive": [1, 7]}, "positive", "7, which is not among"),
        ({"weight": "g", "sensitive": "score"}, "weight", "must hold numbers"),
    ],
)
def test_bad_settings_name_their_field(changes, field, message):
    rows = table(a=(300,) * 4, b=(5,) * 4).assign(score=np.linspace(0, 1, 1220))
    with pytest.raises(InputError, match=message) as raised:
        audit(rows, **COLUMNS | changes)
    assert raised.value.errors[0]["field"] == field


@pytest.mark.parametrize(
    ("cells", "more", "code"),
    [
        ((400, 100, 100, 400), [], 0),
        ((40, 10, 10, 40), [], 3),
        ((50, 0, 40, 10), [], 1),
        ((500, 0, 120, 380), ["--min-impact-ratio", "off"], 0),
        ((500, 0, 120, 380), [], 3),
        ((500, 0, 120, 380), ["--min-ratio", "0.6"], 0),
        ((40, 10, 10, 40), ["--label", "absent"], 2),
        ((50, 50, 0, 0), [], 3),
    ],
)
def test_the_command_exits_for_ci(tmp_path, cells, more, code):
    table(**{"\x1b[31m<script>": (400, 100, 100, 400), "b": cells}).to_csv(
        path := tmp_path / "decisions.csv", index=False
    )
    done = CliRunner().invoke(main, ["audit", str(path), *OPTIONS, *more], color=True)
    assert done.exit_code == code, done.output
    assert ("Error:" if code == 2 else "Verdict:") in done.output
    assert "\x1b[31m" not in done.output


def test_every_metric_has_a_limit_that_checks_it():
    rows = table(a=(40, 10, 10, 40), b=(30, 20, 5, 45))
    checks = audit(rows, **COLUMNS, **dict.fromkeys(GAP_LIMITS, 0.5), min_impact_ratio=None)["checks"]
    expected = {metric: gap(rows["y"], rows["d"], groups=rows["g"], metric=metric) for metric in METRICS}
    assert {check["measure"]: check["value"] for check in checks} == expected


def test_a_campaigns_goal_is_checked_under_its_own_names_and_the_settings_give_the_audit_again():
    rows = table(a=(400, 100, 100, 400), b=(300, 200, 100, 400)).assign(h=[0, 1] * 1000)
    goal = {"metric": "false_positive_rate", "max_gap": 0.3, "min_ratio": 0.8, "intersect": False}
    for settings in ({}, goal):
        result = audit(rows, **COLUMNS | {"sensitive": ["g", "h"]}, **settings)
        assert audit(rows, **result["settings"]) == result
    found = [(each["columns"], each["value"], each["result"]) for each in result["checks"]]
    assert found == [(["g"], 0.2, "pass"), (["g"], 0.5, "fail"), (["h"], 0, "pass"), (["h"], 1, "pass")]


def test_weighted_figures_equal_fairlearn_for_a_sample_alone_and_within_its_table():
    random = np.random.default_rng(0)
    rows = table(a=(900, 100, 200, 800), b=(1200, 100, 300, 400))
    chance = np.where(rows["d"] == 1, 0.5, 0.1) * random.uniform(0.5, 1, len(rows))
    drawn = rows.assign(w=1 / chance)[random.random(len(rows)) < chance]
    given = {"sensitive_features": drawn["g"], "sample_weight": drawn["w"]}
    alone = audit(drawn, **COLUMNS, weight="w")
    within = audit(rows.assign(w=drawn["w"], y=drawn["y"]), **COLUMNS, weight="w")
    for result in (alone, within):
        expected = fairlearn.equal_opportunity_difference(drawn["y"], drawn["d"], **given)
        assert check(result, "equal_opportunity")["value"] == pytest.approx(expected)
        assert result["accuracy"] == pytest.approx(np.average(drawn["y"] == drawn["d"], weights=drawn["w"]))
    expected = fairlearn.demographic_parity_difference(drawn["y"], drawn["d"], **given)
    assert check(alone, "demographic_parity")["value"] == pytest.approx(expected)
    assert check(within, "demographic_parity")["value"] == pytest.approx(0.2)
    scaled = audit(drawn.assign(w=drawn["w"] / 1e6), **COLUMNS, weight="w")
    assert check(scaled, "equal_opportunity")["interval"] == pytest.approx(
        check(alone, "equal_opportunity")["interval"]
    )


def test_drawn_rows_with_no_label_widen_the_interval():
    rows = table(a=(900, 100, 100, 900), b=(900, 100, 100, 900)).assign(w=2)
    assert audit(rows, **COLUMNS, weight="w")["verdict"] == "pass"
    skipped = rows.assign(y=rows["y"].where(np.arange(4000) % 5 > 0))
    assert audit(skipped, **COLUMNS, weight="w")["verdict"] == "undecided"


def test_several_positive_values_all_count(tmp_path):
    rows = pd.DataFrame({"g": ["a"] * 100 + ["b"] * 100, "y": [0, 1] * 100})
    rows["d"] = ["medium"] * 40 + ["high"] * 10 + ["low"] * 50 + ["high"] * 10 + ["low"] * 90
    rows.to_csv(path := tmp_path / "risk.csv", index=False)
    done = CliRunner().invoke(main, ["audit", str(path), *OPTIONS, "--positive=medium", "--positive=High", "--json"])
    result = json.loads(done.stdout)
    assert (done.exit_code, result["checks"][0]["value"]) == (1, pytest.approx(0.4))
    assert result["accuracy"] == ((rows["d"] != "low") == rows["y"]).mean()
    with pytest.raises(InputError, match="Add the positive one"):
        audit(rows, **COLUMNS | {"positive": ["medium", "high"]})
    with pytest.raises(InputError, match="'pending'"):
        audit(rows.assign(y=["pending", 0, 1, 1] * 50), **COLUMNS | {"positive": ["medium", "high", 1]})


@pytest.mark.parametrize("deciding", [{}, {"cutoff": 70}, {"selection_rate": 0.1}, {"prediction": "d", "positive": 1}])
def test_each_categorys_rates_and_ratios_equal_a_count_by_hand(deciding):
    random = np.random.default_rng(0)
    sex = random.choice(["F", "M", None], 3000, p=[0.45, 0.45, 0.1])
    race = random.choice(["w", "x", "rare", None], 3000, p=[0.6, 0.34, 0.01, 0.05])
    score = random.normal(50 + 5 * (sex == "M"), 15).round()
    rows = pd.DataFrame({"sex": sex, "race": race, "score": score, "d": random.integers(2, size=3000)})
    result = audit(rows, score="score", sensitive=["sex", "race"], min_share=0.02, proxies=False, **deciding)
    chosen = {"cutoff": score >= 70, "selection_rate": score >= np.sort(score)[-300], "prediction": rows["d"] == 1}
    rows = rows.assign(scoring=score > np.median(score), selection=chosen.get(next(iter(deciding), "")))
    assert result["median_score"] == np.median(score)
    for part in result["breakdowns"]:
        known = rows.dropna(subset=part["columns"])
        names = np.array([" & ".join(row) for row in known[part["columns"]].to_numpy()])
        assert part["unknown_rows"] == len(rows) - len(known)
        assert (part["selection"] is None) == (not deciding)
        for kind in ("scoring", "selection")[: 1 + bool(deciding)]:
            found = known.groupby(names)[kind].agg(["size", "sum", "mean"])
            large = found["mean"][found["size"] >= 0.02 * len(known)]
            assert {each["name"]: tuple(each.values())[1:] for each in part[kind]} == {
                name: (size, hits, rate, rate / large.max() if name in large else None, name not in large)
                for name, (size, hits, rate) in found.iterrows()
            }
    page = audit_report(result)
    assert all(text in page for text in ("Scoring rate", "left out: too small", result["table_digest"]))


def test_a_column_with_two_odd_cells_is_still_found_to_be_a_proxy():
    rows = people(600).assign(mail=lambda frame: frame["id"] + "@example.org")
    rows["network"] = ["see file", "1,5 or 2", *rows["network"][2:].astype(str)]
    result = audit(rows, prediction="hired", positive="yes", sensitive="sex", id_column="id")
    (entry,) = result["proxies"]
    assert ([item["name"] for item in entry["features"] if item["is_proxy"]], entry["skipped"]) == (
        ["network"],
        ["mail"],
    )
    assert "All columns together" not in audit_report(result)


def test_the_trade_off_has_the_audits_limit_and_recommends_a_change_when_it_fails():
    rows = people(600).drop(columns="network")
    rows["d"] = np.where(rows["sex"] == "M", "yes", "no")
    settings = {"prediction": "d", "label": "hired", "positive": "yes", "sensitive": "sex", "id_column": "id"}
    audited = audit(rows, **settings, max_parity_gap=0.9, min_ratio=None, proxies=False)
    result = compare_with_audit(read_table(rows), audited)
    assert (audited["verdict"], result["settings"]["max_gap"]) == ("fail", 0.9)
    assert result["methods"][0].items() >= {"name": "none", "within_goal": True}.items()
    assert result["recommended"] not in ("none", None)


def test_a_verifying_campaigns_export_gives_an_audit_of_the_whole_table():
    rows = people(4000).assign(d=lambda frame: np.where(frame["skill"] + frame["network"] > 0, "yes", "no"))
    settings = SETTINGS | {"prediction": "d", "metric": "equal_opportunity"}
    hidden, answers = hide(rows)
    play(campaign := Campaign(hidden, **settings, budget=600, batch_size=100, stop_early=False), answers)
    labels = campaign.labels()[["id", "label", "weight"]].rename(columns={"label": "hired"})
    result = audit(rows.drop(columns="hired").merge(labels, how="left"), **settings, weight="weight", proxies=False)
    (found,), truth = result["checks"], audit(rows, **settings, proxies=False)["checks"][0]["value"]
    assert (result["verdict"], campaign.status()["verdict"]) == ("fail", "not met")
    assert result["labeled_rows"] == labels["weight"].count() < len(labels)
    assert found["interval"][0] < truth < found["interval"][1]
