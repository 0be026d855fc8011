"""`fairloop.gap` against Fairlearn and scikit-learn, and the hard cases of metrics."""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from hypothesis import given
from hypothesis import strategies as st

import fairloop
from benchmarks.gap_speed import FAIRLEARN
from fairloop import InputError
from fairloop.fairness.counts import METRICS

ROWS = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1), st.sampled_from("abc")), min_size=2, max_size=60)


def is_defined(frame, metric):
    """Worked out from the definitions, since Fairlearn turns an undefined rate into 0."""
    column, needed = {
        "demographic_parity": ("y", set()),
        "error_rate": ("y", set()),
        "equal_opportunity": ("y", {1}),
        "false_positive_rate": ("y", {0}),
        "equalized_odds": ("y", {0, 1}),
        "predictive_parity": ("d", {0, 1}),
    }[metric]
    return frame["g"].nunique() > 1 and all(needed <= set(part) for _, part in frame.groupby("g")[column])


@pytest.mark.parametrize("metric", METRICS)
@given(rows=ROWS)
def test_equals_fairlearn_wherever_it_is_defined(metric, rows):
    frame = pd.DataFrame(rows, columns=["y", "d", "g"])
    found = fairloop.gap(frame["y"], frame["d"], groups=frame["g"], metric=metric)
    if is_defined(frame, metric):
        assert found == pytest.approx(FAIRLEARN[metric](frame["y"], frame["d"], sensitive_features=frame["g"]))
    else:
        assert found is None


def test_intersections_in_every_form_equal_fairlearn():
    random = np.random.default_rng(0)
    labels, decisions = random.integers(2, size=(2, 400))
    groups = pd.DataFrame({"sex": random.choice(["F", "M"], 400), "band": random.choice(["a", "b", "c"], 400)})
    expected = fairlearn.equalized_odds_difference(labels, decisions, sensitive_features=groups)
    for form in (groups, groups.to_numpy(), groups.to_dict("list"), list(groups.itertuples(index=False))):
        assert fairloop.gap(labels, decisions, groups=form, metric="equalized_odds") == pytest.approx(expected)


def test_text_labels_that_split_by_group_have_a_gap_of_one():
    assert fairloop.gap(list("yynn"), list("yynn"), groups=list("AABB"), positive="y") == 1.0


@pytest.mark.parametrize(
    ("labels", "decisions", "positive"),
    [
        (["yes", "no", "yes", "no"], ["Yes ", "YES", "yes", "No"], "yes"),
        ([1, 0, 1, 0], np.array([0.9, 0.8, 0.7, 0.1]) > 0.5, 1),
        ([True, False, True, False], [1.0, 1.0, 1.0, 0.0], True),
        (pd.Categorical(["1", "0", "1", "0"]), np.array([[1], [1], [1], [0]]), 1),
        ([-1, 1, -1, 1], [-1, -1, -1, 1], -1),
    ],
)
def test_spellings_of_a_class_agree(labels, decisions, positive):
    assert fairloop.gap(labels, decisions, groups=list("AABB"), positive=positive) == 0.5


@pytest.mark.parametrize(
    "scores", [[0.9, 0.2, 0.7, 0.1], ["0.9", "0.2", "1", "0"], [9, 2, 7, 1], np.eye(2)[[0, 1, 1, 0]], [[0.2, 0.8]] * 4]
)
def test_probabilities_are_refused_as_such(scores):
    with pytest.raises(InputError, match="probabilities"):
        fairloop.gap([1, 0, 1, 0], scores, groups=list("AABB"))


def test_a_group_with_no_positives_has_no_opportunity_gap():
    labels = [1, 0, 0, 0]
    assert fairloop.gap(labels, labels, groups=list("AABB"), metric="equal_opportunity") is None


def test_empty_group_cells_are_no_group_to_compare():
    blanks = [None, "", " ", float("nan")]
    assert fairloop.gap(None, [1, 1, 1, 0, 0, 0, 0, 0], groups=["a", "a", "b", "b", *blanks]) == 0.5
    assert fairloop.gap(None, [1, 1, 0, 0, 0, 1], groups=["a", "a", *blanks]) is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_true": [1, 0]}, "equally long"),
        ({"y_pred": [1, None, 0, 0]}, "y_pred is empty in row 2"),
        ({"y_true": [1, 0, np.nan, 0]}, "y_true is empty in row 3"),
        ({"y_true": [0.3, 0.2, 0.9, 0.4]}, "y_true holds probabilities"),
        ({"y_pred": ["yes", "no", "no", "no"]}, "Spell them alike"),
        ({"positive": "hired"}, "not among the values"),
        ({"metric": "parity"}, "Choose from"),
        ({"y_true": None, "metric": "error_rate"}, "needs the true labels"),
        ({"groups": "sex"}, "must be a column"),
        ({"groups": [("a", 1), ("a",), ("b", 1), ("b", 1)]}, "differ in length"),
        ({"y_pred": []}, "no rows"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        fairloop.gap(**{"y_true": [1, 0, 1, 0], "y_pred": [1, 0, 0, 0], "groups": list("AABB")} | changes)
