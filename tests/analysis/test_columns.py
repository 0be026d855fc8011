"""Audits, comparisons and campaigns read sparse columns and missing values alike."""

import numpy as np
import pandas as pd
import pytest
from pandas._libs.parsers import STR_NA_VALUES
from scipy import sparse

import fairloop
from fairloop.campaign.plan import Plan, make_plan
from fairloop.campaign.rows import groups_of
from fairloop.campaign.settings import load_settings
from fairloop.tables.read import read_table

SETTINGS = {"label": "hired", "positive": 1, "sensitive": ["sex"]}


@pytest.fixture
def with_words():
    """One sparse column gives the label away, and another the group."""
    random = np.random.default_rng(0)
    hired, sex = random.integers(2, size=(2, 600))

    def words(telling):
        return sparse.csr_array(np.column_stack([telling, random.random((600, 20)) < 0.1]).astype(float))

    return {"age": random.normal(size=600), "sex": sex, "hired": hired, "skills": words(hired), "clubs": words(sex)}


def test_compare_learns_from_a_sparse_column_and_drops_a_sparse_proxy(with_words):
    methods = fairloop.compare(with_words, **SETTINGS, methods=["none", "drop_proxies", "thresholds"])["methods"]
    assert all(method["accuracy"] > 0.85 for method in methods)
    assert [method["dropped"] for method in methods] == [[], ["sex", "clubs"], ["sex"]]


def test_audit_finds_a_sparse_proxy(with_words):
    (found,) = fairloop.audit(with_words, prediction="hired", positive=1, sensitive="sex")["proxies"]
    assert {each["name"]: each["is_proxy"] for each in found["features"]} == {
        "clubs": True,
        "skills": False,
        "age": False,
    }
    assert found["together"]["auc"] > 0.99
    assert found["without_proxies"]["auc"] < 0.62


@pytest.fixture
def with_blanks(tmp_path):
    cells = ["f", "m", *sorted(STR_NA_VALUES)] * 2
    path = tmp_path / "people.csv"
    path.write_text("age,sex,hired\n" + "".join(f"{row},{sex},{row % 2}\n" for row, sex in enumerate(cells)))
    return path


def test_a_path_and_pandas_give_the_same_groups(with_blanks):
    by_path, by_pandas = (
        fairloop.audit(table, prediction="hired", positive=1, sensitive="sex", proxies=False)["breakdowns"][0]["groups"]
        for table in (with_blanks, pd.read_csv(with_blanks))
    )
    assert {group["name"]: group["rows"] for group in by_path} == {"f": 2, "m": 2, "unknown": 2 * len(STR_NA_VALUES)}
    assert sorted(by_path, key=str) == sorted(by_pandas, key=str)


def test_a_format_1_plan_keeps_its_groups_when_stored_again():
    table = read_table({"age": [1, 2, 3, 4], "sex": ["f", "m", "N/A", ""], "hired": [0, 1, 0, 1]})
    plan, _ = make_plan(load_settings(SETTINGS | {"budget": 1}), table, [])
    old = Plan.from_json({name: part for name, part in plan.to_json().items() if name != "missing"} | {"format": 1})
    assert sorted(groups_of(Plan.from_json(plan.to_json()), table).names) == ["f", "m", "unknown"]
    assert sorted(groups_of(Plan.from_json(old.to_json()), table).names) == ["N/A", "f", "m", "unknown"]


def test_none_is_a_class_and_the_other_missing_words_are_no_label():
    table = read_table({"age": range(5), "sex": list("fmfmf"), "harm": ["none", "mild", "<NA>", "?", "#N/A"]})
    plan, _ = make_plan(
        load_settings({"label": "harm", "positive": "mild", "sensitive": "sex", "budget": 1}), table, []
    )
    assert plan.labels_of(table).tolist() == [0, 1, -1, -1, -1]


def test_scores_in_points_are_not_taken_for_decisions():
    with pytest.raises(fairloop.InputError, match="probabilities or scores"):
        fairloop.audit(
            {"points": range(1000), "sex": ["f", "m"] * 500}, prediction="points", positive=1, sensitive="sex"
        )


def test_decisions_and_labels_in_other_words_are_told_how_to_go_on():
    table = {"loan": ["approved", "declined"] * 50, "repaid": ["yes", "no"] * 50, "sex": ["f", "f", "m", "m"] * 25}
    columns = {"prediction": "loan", "label": "repaid", "sensitive": "sex"}
    with pytest.raises(fairloop.InputError, match="give `positive` a value of each"):
        fairloop.audit(table, **columns, positive="approved")
    assert fairloop.audit(table, **columns, positive=["approved", "yes"])["accuracy"] == 1
