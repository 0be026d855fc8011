"""The user's own classifier inside the mitigations."""

import pickle

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairloop
from tests.people import people


def rows(count, seed):
    table = people(count, seed).sample(frac=1, random_state=0)  # so the index is not the position
    table.loc[table.index[::17], "skill"] = np.nan
    return table[["job", "skill", "network"]], table["hired"], table["sex"]


def pipeline():
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["job"]), (SimpleImputer(), ["skill", "network"])
    )
    return make_pipeline(columns, LogisticRegression())


(X, Y, SEX), (NEW, NEW_Y, NEW_SEX) = rows(600, 0), rows(2000, 1)


@pytest.mark.parametrize("positive", ["yes", "no"])
@pytest.mark.parametrize("group_aware", [False, True])
def test_a_trained_model_that_meets_the_goal_keeps_every_decision(positive, group_aware):
    trained, known = pipeline().fit(X, Y), X["job"] != "pilot"  # it knows a job that the tuning rows lack
    model = fairloop.Thresholds(FrozenEstimator(trained), positive=positive, max_gap=0.9, group_aware=group_aware)
    model.fit(X[known], Y[known], sensitive_features=SEX[known])
    assert np.array_equal(model.predict(NEW, NEW_SEX), trained.predict(NEW))
    assert np.array_equal(model.predict_proba(NEW, NEW_SEX), trained.predict_proba(NEW))


def test_a_trained_model_with_other_classes_is_refused():
    trained = FrozenEstimator(pipeline().fit(X, Y.map({"yes": 1, "no": 0})))
    with pytest.raises(fairloop.InputError, match="classes are 0, 1, but the labels are 'no', 'yes'"):
        fairloop.Thresholds(trained).fit(X, Y, sensitive_features=SEX)


@pytest.mark.parametrize("method", [fairloop.Thresholds, fairloop.Reweighing, fairloop.Reductions])
def test_a_pipeline_that_picks_columns_by_name_is_mitigated(method):
    plain = pipeline().fit(X, Y).predict(NEW)
    model = method(pipeline(), max_gap=0.1).fit(X, Y, sensitive_features=SEX)
    decisions = pickle.loads(pickle.dumps(model)).predict(NEW)
    gaps = [fairloop.gap(NEW_Y, each, groups=NEW_SEX, positive="yes") for each in (decisions, plain)]
    assert gaps[0] < gaps[1] - 0.05
    assert (decisions == NEW_Y).mean() > 0.62  # one answer for all gets 0.52
    assert np.array_equal(model.predict(NEW[::-3]), decisions[::-3])
    with pytest.warns(UserWarning, match="feature names"):  # explainers pass arrays
        assert np.array_equal(model.predict(NEW.to_numpy()), decisions)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "fairloop"])
def test_boosted_trees_and_the_default_take_a_frame_with_categories_and_a_pool(library):
    own = pytest.importorskip("xgboost").XGBClassifier(n_jobs=1, n_estimators=10) if library == "xgboost" else None
    own = LGBMClassifier(n_jobs=1, n_estimators=20) if library == "lightgbm" else own
    given, new = X.astype({"job": "category"}), NEW.astype({"job": "category"})
    model = fairloop.Thresholds(own, max_gap=0.1)
    decisions = model.fit(given, Y, sensitive_features=SEX, pool=new, pool_sensitive_features=NEW_SEX).predict(new)
    assert fairloop.gap(NEW_Y, decisions, groups=NEW_SEX, positive="yes") <= 0.1
    assert (decisions == NEW_Y).mean() > 0.62  # one answer for all gets 0.52
    if own is not None:
        assert list(model.scorer_.estimator.feature_names_in_) == list(X)


def test_a_pipeline_for_text_gets_the_text():
    texts = "a person who is " + Y.map({"yes": "able", "no": "unready"}) + " for the work of a " + X["job"]
    model = fairloop.Thresholds(make_pipeline(TfidfVectorizer(), LogisticRegression()), max_gap=0.9)
    assert model.fit(texts, Y, sensitive_features=SEX).predict(["able", "unready"]).tolist() == ["yes", "no"]
