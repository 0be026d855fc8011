"""Estimators and `gap` read columns as campaigns do."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

import fairloop
from fairloop import InputError, Thresholds
from tests.people import people

TABLE = people(500)
X, Y, SEX = TABLE[["skill", "network"]], TABLE["hired"], TABLE["sex"]
MALE = (SEX == "M") * 1
AGE = pd.Series(np.random.default_rng(0).integers(18, 80, len(TABLE)), name="age")
FORMS = {
    "frame": lambda copy: X.assign(g=copy),
    "words": lambda copy: X.assign(g=copy.map({0: "Ms", 1: "Mr"}).astype("category")),
    "array": lambda copy: X.assign(g=copy).to_numpy(),
    "sparse": lambda copy: sparse.csr_matrix(X.assign(g=copy).to_numpy()),
}


@pytest.mark.parametrize(
    ("form", "estimator"), [*((form, None) for form in FORMS), ("frame", RandomForestClassifier(5))], ids=str
)
def test_a_copy_of_the_group_decides_nothing_unless_it_is_kept(form, estimator):
    given, swapped, name = FORMS[form](MALE), FORMS[form](1 - MALE), "g" if form in ("frame", "words") else 2
    with pytest.warns(UserWarning, match=f"{name!r} of `X` is left out: it is a copy of the sensitive column 'sex'"):
        blind = Thresholds(estimator).fit(given, Y, SEX)
    assert list(blind.left_out_) == [name]
    assert (blind.decision_function(given) == blind.decision_function(swapped)).all()
    kept = Thresholds(estimator, keep=name).fit(given, Y, SEX)
    assert (kept.predict(given) != kept.predict(swapped)).any()


def test_a_trained_model_that_reads_a_copy_is_refused():
    trained = FrozenEstimator(LogisticRegression().fit(given := X.assign(g=MALE), Y))
    with pytest.raises(InputError, match=r"depends on 'g'.*`keep`"):
        Thresholds(trained).fit(given, Y, SEX)
    assert not Thresholds(trained, group_aware=True).fit(given, Y, SEX).left_out_


def test_the_label_under_another_name_is_left_out():
    with pytest.warns(UserWarning, match="'paid' of `X` is left out: it gives the label away"):
        model = Thresholds(max_gap=0.9).fit(given := X.assign(paid=(Y == "yes") * 1), Y, SEX)
    assert 0.7 < model.score(given, Y) < 0.9


@pytest.mark.parametrize("bands", [[40], {"age": [40]}, "age=40"], ids=str)
def test_bands_give_what_cutting_by_hand_does(bands):
    ages, by_hand = AGE.where(AGE % 9 > 0, -999), (AGE < 40).where(AGE % 9 > 0)
    model = Thresholds(bands=bands, missing=-999, group_aware=True).fit(X, Y, ages)
    assert set(model.groups_) == {"under 40", "40 and over", "unknown"}
    decisions, scaled = model.predict(X, ages.to_numpy()), (X - X.mean()) / X.std(ddof=0)
    assert (decisions == Thresholds(group_aware=True).fit(scaled, Y, by_hand).predict(scaled, by_hand)).mean() > 0.99
    found = fairloop.gap(Y, decisions, groups=ages, positive="yes", bands=bands, missing=-999)
    assert found == pytest.approx(np.ptp(pd.Series(decisions == "yes").groupby(by_hand).mean()))


@pytest.mark.parametrize("estimator", [None, HistGradientBoostingClassifier(max_iter=5)], ids=str)
def test_a_number_for_no_value_counts_as_none(estimator):
    coded, empty = (X.assign(skill=X["skill"].where(AGE % 5 > 0, value)) for value in (-999, np.nan))
    expected = Thresholds(estimator).fit(empty, Y, SEX).decision_function(empty)
    assert Thresholds(estimator, missing=[-999]).fit(coded, Y, SEX).decision_function(coded) == pytest.approx(expected)


def test_what_is_unclear_names_a_setting_that_the_estimator_has():
    faith = np.array(["None", "Hindu", "Sikh"])[AGE % 3]
    for groups, settings in ((faith, {"not_missing": "None"}), (AGE % 11, {"categorical": "age"})):
        with pytest.raises(InputError, match=f"`{next(iter(settings))}`"):
            Thresholds().fit(X, Y, groups)
        assert len(Thresholds(**settings, max_gap=0.9).fit(X, Y, groups).groups_) == len(set(groups))
    with pytest.raises(InputError, match="'pending', which is under `missing`"):
        Thresholds(missing="pending").fit(X, Y.where(AGE > 20, "pending"), SEX)
    with pytest.raises(InputError, match="Unknown `keep` column 'skil'"):
        Thresholds(keep="skil").fit(X, Y, SEX)


def test_gap_takes_the_setting_that_its_refusal_names():
    labels, decisions = ["yes", "no", "open", "yes", "no", "open"], ["yes", "no", "yes", "yes", "no", "no"]
    given = {"groups": list("aaabbb"), "positive": "yes"}
    with pytest.raises(InputError, match="`missing`"):
        fairloop.gap(labels, decisions, **given)
    assert fairloop.gap(labels, decisions, **given, missing="open") == pytest.approx(1 / 3)
    assert fairloop.gap(labels, decisions, **given, missing="open", metric="error_rate") == 0
