"""LightGBM by name, and the user's own classifiers, as a campaign's learner."""

import base64
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import fairloop
from fairloop.campaign.memory import MemoryJournal
from fairloop.campaign.settings import Settings
from fairloop.features.encoder import fit_encoder
from fairloop.learners.own_columns import DecodedColumns
from fairloop.learners.storing import dump_estimator
from fairloop.tables.read import read_table
from tests.people import SETTINGS, hide, people, play

COLUMNS = ["skill", "network", "job", "drives"]


def rows(count, seed):
    table = people(count, seed)
    table["job"], table["drives"] = table["job"].str.title().where(np.arange(count) % 8 > 0), table["network"] > 1
    return table.assign(skill=table["skill"].where(np.arange(count) % 9 > 0))


TABLE, NEW = rows(600, 0), rows(300, 1)
SEEDED, ANSWERS = hide(TABLE, 300)


def campaign_of(learner, table=SEEDED, **settings):
    return fairloop.Campaign(table, **SETTINGS | {"budget": 20, "strategy": "random"} | settings, learner=learner)


def by_name(last, numbers=("skill", "network")):
    numbers = numbers if callable(numbers) else list(numbers)
    jobs = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    return make_pipeline(make_column_transformer((jobs, ["job"]), (SimpleImputer(), numbers)), last)


def boosted(library):
    if library == "lightgbm":
        return LGBMClassifier(n_jobs=1, n_estimators=20, min_data_per_group=5, verbosity=-1)
    return pytest.importorskip("xgboost").XGBClassifier(n_jobs=1, n_estimators=10, enable_categorical=True)


OWN = {
    "pipeline": lambda: by_name(LogisticRegression(class_weight={"no": 1, "yes": 3})),
    "selector": lambda: by_name(boosted("lightgbm"), make_column_selector(dtype_include="number")),
    "lightgbm": lambda: boosted("lightgbm"),
    "xgboost": lambda: boosted("xgboost"),
}


@pytest.mark.parametrize("kind", OWN)
def test_a_classifier_learns_what_it_would_from_the_users_own_frame(kind, tmp_path):
    features, new = (table[COLUMNS].astype({"job": "category"}) for table in (TABLE[:300], NEW))
    labels = TABLE["hired"][:300]
    expected = OWN[kind]().fit(features, labels == "yes" if kind == "xgboost" else labels).predict_proba(new)
    campaign = campaign_of(OWN[kind](), positive="no")
    assert campaign.model.predict_proba(NEW) == pytest.approx(expected, abs=1e-6)

    campaign.save(tmp_path / "campaign.zip")
    loaded = fairloop.Campaign.load(tmp_path / "campaign.zip")
    assert loaded.model.digest == campaign.model.digest
    assert np.array_equal(loaded.model.predict_proba(NEW), campaign.model.predict_proba(NEW))
    assert play(loaded, ANSWERS) == play(campaign, ANSWERS)
    assert loaded.model.digest == campaign.model.digest  # so a fit repeats to the byte


@pytest.mark.parametrize("kind", [*OWN, "trained"])
def test_such_a_model_converts_to_onnx(kind):
    onnxruntime = pytest.importorskip("onnxruntime")
    trained = boosted("lightgbm").fit(
        NEW[COLUMNS[::-1]].astype({"job": "category"})[NEW["job"] != "Clerk"], NEW["hired"][NEW["job"] != "Clerk"]
    )
    model = campaign_of(OWN[kind]() if kind in OWN else FrozenEstimator(trained), mitigation="thresholds").model
    new = NEW.assign(job=NEW["job"].where(NEW.index % 5 > 0, "Astronaut"))
    inputs = {name: new[[name]].to_numpy(float if name in model.encoder.numbers else object) for name in COLUMNS}
    labels, _ = onnxruntime.InferenceSession(model.to_onnx()).run(None, inputs)
    assert labels.tolist() == model.predict(new).tolist()


@pytest.mark.parametrize(("library", "opening"), [("lightgbm", b"tree\\\\nversion="), ("xgboost", b"gradient_booster")])
def test_trees_are_stored_in_their_librarys_model_format(library, opening):
    stored = campaign_of(boosted(library)).model.to_json()["predictor"]["scorer"]["skops"]
    with zipfile.ZipFile(io.BytesIO(base64.b64decode(stored))) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert opening in content
    assert b'"__class__":"Booster"' not in content


@pytest.mark.parametrize("as_array", [False, True])
def test_a_trained_model_is_used_as_it_is(as_array):
    view = (lambda table: table[["network"]].to_numpy()) if as_array else lambda table: table[COLUMNS[::-1]]
    trained = (LogisticRegression() if as_array else by_name(LogisticRegression())).fit(view(NEW), NEW["hired"])
    campaign = campaign_of(FrozenEstimator(trained), positive="no", ignore=["skill", "job", "drives"] * as_array)
    play(campaign, ANSWERS)
    assert np.array_equal(campaign.model.predict(TABLE), trained.predict(view(TABLE)))


@pytest.mark.parametrize("spellings", [[" a", " b", "C.", " d"], [1, 2, 3, 10]])
def test_a_trained_model_gets_a_files_categories_as_it_knows_them(spellings, tmp_path):
    jobs = dict(zip(sorted(set(TABLE["job"].dropna())), spellings, strict=True))
    table, seeded = (each.assign(job=each["job"].map(jobs)) for each in (TABLE, SEEDED))
    trained = by_name(LogisticRegression()).fit(table[COLUMNS], table["hired"])
    seeded.to_csv(tmp_path / "people.csv", index=False)
    model = campaign_of(FrozenEstimator(trained), tmp_path / "people.csv", categorical="job").model
    assert model.predict_proba(table) == pytest.approx(trained.predict_proba(table))


class Stranger(LogisticRegression):
    pass


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (Stranger(), r"cannot be saved.*Stranger.*storable=False"),
        (make_pipeline(FunctionTransformer(lambda rows: rows), LogisticRegression()), "cannot be saved.*lambda"),
        (by_name(LogisticRegression(), ["wage"]), "failed on a trial.*features 'skill', 'network', 'job'"),
        (LogisticRegression(class_weight={0: 1, 1: 5}), "failed on a trial with the labels 'no', 'yes'"),
        (FrozenEstimator(by_name(LogisticRegression()).fit(NEW[["sex", *COLUMNS]], NEW["hired"])), "reads 'sex'"),
        (FrozenEstimator(by_name(LogisticRegression()).fit(NEW[COLUMNS], NEW.index % 2)), "classes are 0, 1"),
    ],
    ids=["class", "function", "column", "weights", "sensitive", "classes"],
)
def test_a_learner_that_would_fail_is_refused_before_any_label(learner, message):
    with pytest.raises(fairloop.InputError, match=message):
        campaign_of(learner, TABLE.assign(hired=None), classes=["no", "yes"])


def test_a_learner_that_cannot_be_stored_runs_in_memory_if_asked():
    campaign = campaign_of(Stranger(), storable=False)
    play(campaign, ANSWERS)
    assert campaign.status()["state"] == "finished"
    assert campaign.model.score(NEW, NEW["hired"]) > 0.7


def test_a_classifier_from_format_1_goes_on_seeing_the_class_codes():
    stored = campaign_of("logistic")._journal.plan.settings.to_json()
    stored["learner"] = {"skops": dump_estimator(LogisticRegression(class_weight={0: 1, 1: 50}))}
    settings = Settings.from_json(Settings.from_json(stored).to_json())
    campaign = fairloop.Campaign._of(MemoryJournal.start(SEEDED, settings))
    assert (campaign.model.predict(NEW) == "yes").mean() > 0.85


@given(st.lists(st.integers(-(10**5), 10**5) | st.just(0) | st.none(), min_size=3), st.sampled_from([1, 10, 1000]))
def test_numbers_come_back_from_the_matrix_as_they_were_written(cells, divisor):
    values = pd.Series([*cells, 1], dtype=float) / divisor
    table = read_table({"amount": values})
    encoder = fit_encoder(table, ["amount"])[0]
    pd.testing.assert_series_equal(
        DecodedColumns(encoder, ["amount"])(encoder.transform(table))["amount"],
        values,
        check_names=False,
        check_exact=True,
    )


def test_lightgbm_takes_the_users_parameters_under_either_name():
    given = {"num_iterations": 7, "num_leaves": 3, "monotone_constraints": {"network": -1}}
    campaign = campaign_of("lightgbm", learner_params=given)
    booster = campaign.model.predictor.scorer.estimator.booster_
    assert [tree["num_leaves"] for tree in booster.dump_model()["tree_info"]] == [3] * 7
    assert campaign.status()["settings"]["learner_params"]["n_estimators"] == 7
    lower, higher = (campaign.model.predict_with_scores(NEW.assign(network=value))[1] for value in (-2, 2))
    assert (higher <= lower).all()  # against the data, in which a network helps


@pytest.mark.parametrize(
    ("learner", "parameters", "message"),
    [
        ("lightgbm", {"num_leafs": 8}, "Did you mean 'num_leaves'"),
        ("lightgbm", {"forcedsplits_filename": "splits.json"}, "Unknown setting 'forcedsplits_filename'"),
        ("lightgbm", {"n_estimators": 10**9}, "n_estimators.*5000"),
        ("lightgbm", {"lambda_l2": 1, "reg_lambda": 2}, "two of its names"),
        ("lightgbm", {"monotone_constraints": {"job": 1}}, "Unknown number column"),
        ("lightgbm", "num_leaves=8", "Must be a JSON object"),
        ("lightgbm", [8], "mapping"),
        ("logistic", {"num_leaves": 8}, "for the `lightgbm` learner"),
    ],
)
def test_bad_parameters_are_refused_by_name(learner, parameters, message):
    with pytest.raises(fairloop.InputError, match=message) as refusal:
        campaign_of(learner, learner_params=parameters)
    assert refusal.value.errors[0]["field"] == "learner_params"
