"""The ONNX file against the model that it came from, on rows with missing values and unseen categories."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import NearestCentroid

import fairloop
from fairloop.features.encoder import fit_encoder
from fairloop.tables.read import read_table
from tests.fixtures.format_1 import FOLDER, recorded, unpack
from tests.people import SETTINGS, hide, people

pytest.importorskip("skl2onnx")
import onnx
import onnxruntime

from fairloop.onnx_export import converters
from fairloop.onnx_export.features import add_features
from fairloop.onnx_export.graph import FLOAT, Graph


def rows(count, seed):
    table = people(count, seed, groups=("F", "M", "X"))
    table["years"] = (table["skill"] * 3 + 20).round() * (2 if seed == 0 else 1)  # new rows fall on the thresholds
    table["skill"] = table["skill"].where(np.arange(count) % 11 > 0)
    table["job"] = table["job"].where(np.arange(count) % 13 > 0)
    return table


TABLE, NEW = rows(900, 0), rows(1000, 1)
NEW["years"] += 20
NEW.loc[::7, "job"], NEW.loc[1::7, "job"], NEW.loc[::9, "network"] = "astronaut", " PILOT ", np.nan


def model_of(table=TABLE, **settings):
    return fairloop.Campaign(hide(table, 400)[0], **SETTINGS | {"budget": 10, "strategy": "random"} | settings).model


def run(content, table):
    session = onnxruntime.InferenceSession(content)
    kinds = {"tensor(double)": float, "tensor(string)": object}
    columns = {each.name: (table[each.name], kinds[each.type]) for each in session.get_inputs()}
    inputs = {
        name: (cells if kind is float else cells.fillna("")).to_numpy(kind)[:, None]
        for name, (cells, kind) in columns.items()
    }
    return session.run(["label", "probability"], inputs)


def assert_same(model, table=NEW):
    (labels, probabilities), expected = run(model.to_onnx(), table), model.predict_with_scores(table)
    assert labels.tolist() == expected[0].tolist()
    assert probabilities == pytest.approx(expected[1], abs=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"strategy": "auto"},
        {"learner": "lightgbm", "mitigation": "thresholds"},
        {"learner": "gradient_boosting", "positive": "no"},
        {"mitigation": "thresholds", "group_aware": True, "metric": "equalized_odds"},
        {"selection_rate": 0.2},
        {"learner": RandomForestClassifier(10), "positive": "no"},  # with many tied votes
        {"learner": RidgeClassifier(), "mitigation": "reweighing"},
    ],
    ids=str,
)
def test_the_file_decides_as_the_model_does(settings):
    assert_same(model_of(**settings))


@pytest.mark.parametrize("case", sorted(set(recorded("campaigns")) - {"sparse"}))
def test_a_model_of_the_first_release_converts(case, tmp_path):
    model = fairloop.Model.load(unpack("models", tmp_path) / f"{case}.json")
    table = model.encoder.typed(read_table(FOLDER / "people.csv")).to_pandas()
    dates = [name for name, feature in model.encoder.numbers.items() if feature.is_date]
    seconds = {name: (pd.to_datetime(table[name]) - pd.Timestamp(0)).dt.total_seconds() for name in dates}
    assert run(model.to_onnx(), table.assign(**seconds))[0].tolist() == model.predict(FOLDER / "people.csv").tolist()


def test_the_file_is_valid_names_its_model_and_has_an_input_for_each_column(tmp_path):
    model = model_of(TABLE.rename(columns={"network": "label"}).assign(hired=TABLE["hired"] == "yes"), positive=True)
    model.to_onnx(tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert session.get_modelmeta().custom_metadata_map["model_digest"] == model.digest
    assert [(each.name, each.type, each.shape) for each in [*session.get_inputs(), *session.get_outputs()]] == [
        ("skill", "tensor(double)", ["rows", 1]),
        ("input_label", "tensor(double)", ["rows", 1]),
        ("job", "tensor(string)", ["rows", 1]),
        ("years", "tensor(double)", ["rows", 1]),
        ("label", "tensor(bool)", ["rows"]),
        ("probability", "tensor(double)", ["rows"]),
    ]


def awkward(table):
    """With amounts, dates and codes as published files have them."""
    place, yes = np.arange(len(table)), (table["hired"] == "yes").to_numpy()
    days = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(place % 300 + 60 * yes, "D"))
    return table.assign(
        age=np.where(place % 19, 20 + place % 41, -999),
        network=table["network"].where(place % 5 > 0, -999),
        fee=np.where(place % 6, (100 + place % 97 + 20 * yes).astype(str), "Waived"),
        joined=days.dt.strftime("%d/%m/%Y").where(place % 4 > 0, "31/12/1900"),
        office=np.array(["007", "012", "070", "-999"])[(place % 7 + yes) % 4],
        unit=np.array(["12E3", "B7", "None", "NA", "refused"])[(place % 9 + yes) % 5],
    )


@pytest.mark.parametrize("learner", ["logistic", LGBMClassifier(n_estimators=10)], ids=["own", "on its own columns"])
def test_bands_and_the_words_for_no_value_are_converted(learner):
    words = {"missing": [-999, "31/12/1900", "refused"], "not_missing": "None"}
    model = model_of(
        awkward(TABLE), sensitive="age", bands={"age": [30, 45]}, group_aware=True, learner=learner, **words
    )
    assert {"age", "fee", "joined", "office", "unit"} <= set(model.encoder.columns)
    table = awkward(NEW)
    dates = pd.to_datetime(table["joined"], dayfirst=True)
    seconds = (dates - pd.Timestamp(0)).dt.total_seconds()
    labels, scores = run(model.to_onnx(), table.assign(joined=seconds, fee=pd.to_numeric(table["fee"], "coerce")))
    for written in (table, table.assign(joined=dates)):
        assert labels.tolist() == model.predict(written).tolist()
        assert scores == pytest.approx(model.predict_with_scores(written)[1], abs=1e-4)


def test_embeddings_are_one_wide_input():
    vectors = np.random.default_rng(0).normal(size=(len(TABLE), 5)).astype(np.float32) + TABLE[["network"]].to_numpy(
        "f"
    )
    table = TABLE[["id", "sex", "hired"]].assign(vector=list(vectors))
    model = model_of(table)
    labels = onnxruntime.InferenceSession(model.to_onnx()).run(["label"], {"vector": vectors})[0]
    assert labels.tolist() == model.predict(table).tolist()


CATEGORIES = ["Île de France", "Straße", "a|b (c)", "1", "10", "0", "0.5", "-2", "1,5", "N/A", "etc.", ".", "<=50K"]
CATEGORIES += ["12E3", "007"]


@pytest.fixture(scope="module")
def encoding():
    encoder, graph = fit_encoder(read_table({"kind": CATEGORIES}), ["kind"], ["kind"])[0], Graph()
    places = graph.op(
        "MatMul", add_features(graph, encoder).matrix, np.arange(1, encoder.width + 1, dtype="f")[:, None]
    )
    graph.output("place", places, FLOAT, "")
    return encoder, onnxruntime.InferenceSession(graph.finished({}))


@given(
    st.sampled_from([*CATEGORIES, "", "null", "01", "1.0", "+1", "0.50", ".5", "1.5", "1,0", "100", "a", "b (c)", "2"]),
    st.sampled_from([str, str.upper, str.lower, lambda text: text.replace(" ", "\u00a0 ")]),
    st.sampled_from(["{}", " {}", "{}\t "]),
)
def test_a_category_is_found_however_it_is_written(encoding, value, respell, padding):
    (encoder, session), cell = encoding, padding.format(respell(value))
    expected = encoder.transform(read_table({"kind": [cell]})) @ np.arange(1, encoder.width + 1)
    assert session.run(None, {"kind": [[cell]]})[0] == expected


@pytest.mark.parametrize(
    ("columns", "settings", "part"),
    [
        ({}, {"learner": NearestCentroid()}, "the classifier NearestCentroid"),
        ({"words": sparse.eye_array(len(TABLE), 9)}, {}, "the encoder of column 'words': it reads a sparse matrix"),
    ],
)
def test_a_model_that_cannot_be_converted_says_which_part(columns, settings, part, tmp_path):
    table = dict(hide(TABLE, 400)[0].items()) | columns
    model = fairloop.Campaign(table, **SETTINGS, budget=10, strategy="random", **settings).model
    with pytest.raises(fairloop.InputError, match=part):
        model.to_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_free_text_is_named_as_the_part_that_cannot_be_converted():
    notes = read_table({"note": [f"a note on applicant {row}, who is able" for row in range(20)]})
    with pytest.raises(fairloop.InputError, match="the encoder of column 'note': it reads free text"):
        add_features(Graph(), fit_encoder(notes, ["note"], text=["note"])[0])


def test_a_conversion_that_decides_otherwise_is_refused(monkeypatch):
    model, convert = model_of(learner=LogisticRegression()), converters._scikit_learn
    other = model_of(learner=LogisticRegression(C=0.01)).predictor.scorer.estimator
    monkeypatch.setattr(
        converters, "_scikit_learn", lambda graph, _, *rest, **more: convert(graph, other, *rest, **more)
    )
    with pytest.raises(fairloop.InputError, match=r"LogisticRegression: converted, it differs on [\d,]+ of 2,000"):
        model.to_onnx()
