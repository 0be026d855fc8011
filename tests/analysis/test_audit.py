import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from fairlearn import metrics as fairlearn
from scipy.stats import binomtest
from sklearn.metrics import precision_score, roc_auc_score

from benchmarks.gap_speed import FAIRLEARN
from fairloop import InputError, gap
from fairloop.analysis.audit import audit
from fairloop.analysis.proxies import _auc
from fairloop.analysis.settings import GAP_LIMITS
from fairloop.cli import main
from fairloop.fairness.counts import METRICS
from fairloop.fairness.figures import impact_figures
from tests.people import people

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


def test_a_figure_on_its_threshold_fails():
    result = audit(table(a=(70, 0, 0, 30), b=(90, 0, 0, 10)), **COLUMNS)
    assert check(result, "demographic_parity")["result"] == "fail"
    assert not check(result, "demographic_parity")["certain"]
    result = audit(table(a=(50, 0, 0, 50), b=(60, 0, 0, 40)), **COLUMNS)
    assert [found["result"] for found in result["checks"]] == ["pass", "fail", "pass"]


def test_a_perfect_classifier_and_a_group_with_no_positives():
    result = audit(table(a=(95, 0, 0, 15), b=(100, 0, 0, 0)), **COLUMNS, min_impact_ratio=None)
    found = result["breakdowns"][0]["gaps"]["equal_opportunity"]
    assert found["gap"] is None
    assert found["undefined"] == [
        "The true positive rate of group 'b' is undefined: it has no rows with a positive label."
    ]
    assert result["verdict"] == "undecided"


def test_a_group_of_one_row_has_a_wide_interval_and_decides_nothing():
    result = audit(table(a=(50, 0, 0, 50), b=(50, 0, 0, 50), c=(0, 0, 0, 1)), **COLUMNS)
    low, high = result["breakdowns"][0]["groups"][2]["rates"]["selection_rate"]["interval"]
    assert high - low > 0.75
    assert result["breakdowns"][0]["gaps"]["demographic_parity"]["gap"] == 0.5
    assert result["verdict"] == "pass"
    assert all(found["left_out"] == ["c"] and not found["certain"] for found in result["checks"])
    assert "leaves out 'c'" in " ".join(result["notes"])


def test_a_small_group_fails_a_check_when_its_whole_interval_does():
    result = audit(table(a=(10, 0, 0, 190), b=(10, 0, 0, 190), c=(9, 0, 0, 0)), **COLUMNS)
    assert check(result, "demographic_parity").items() >= {"result": "fail", "value": 0.95, "certain": True}.items()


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


def test_the_area_equals_scikit_learn_with_ties():
    random = np.random.default_rng(1)
    groups = random.integers(3, size=300)
    scores = (np.eye(3)[groups] * [0.5, 1, 0] + random.normal(size=(300, 3))).round()
    assert _auc(scores, groups, 3)["auc"] == pytest.approx(roc_auc_score(groups == 1, scores[:, 1]))


@pytest.mark.parametrize(
    ("changes", "field", "message"),
    [
        ({"prediction": "score"}, "prediction", "probabilities"),
        ({"sensitive": "gg"}, "sensitive", "Did you mean 'g'"),
        ({"sensitive": "score"}, "sensitive", "bands"),
        ({"prediction": "y"}, "prediction", "two roles"),
        ({"label": None, "max_odds_gap": 0.1}, "max_odds_gap", "needs the true labels"),
        ({"max_parity_gap": 20}, "max_parity_gap", "less than or equal to 1"),
        ({"max_gap": 0.1}, "max_gap", "Unknown setting"),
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
        ((40, 10, 10, 40), [], 0),
        ((50, 0, 40, 10), [], 1),
        ((50, 0, 14, 36), ["--min-impact-ratio", "off"], 0),
        ((40, 10, 10, 40), ["--label", "absent"], 2),
        ((50, 50, 0, 0), [], 3),
    ],
)
def test_the_command_exits_for_ci(tmp_path, cells, more, code):
    table(**{"\x1b[31m<script>": (40, 10, 10, 40), "b": cells}).to_csv(path := tmp_path / "decisions.csv", index=False)
    done = CliRunner().invoke(main, ["audit", str(path), *OPTIONS, *more], color=True)
    assert done.exit_code == code, done.output
    assert ("Error:" if code == 2 else "Verdict:") in done.output
    assert "\x1b[31m" not in done.output


def test_every_metric_has_a_limit_that_checks_it():
    rows = table(a=(40, 10, 10, 40), b=(30, 20, 5, 45))
    checks = audit(rows, **COLUMNS, **dict.fromkeys(GAP_LIMITS, 0.5), min_impact_ratio=None)["checks"]
    expected = {metric: gap(rows["y"], rows["d"], groups=rows["g"], metric=metric) for metric in METRICS}
    assert {check["measure"]: check["value"] for check in checks} == expected
