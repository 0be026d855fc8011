"""A model as other tools take it, and as a file."""

import copy
import json
import pickle

import numpy as np
import orjson
import pytest
from sklearn import metrics
from sklearn.base import is_classifier
from sklearn.inspection import permutation_importance

import fairloop
from fairloop.tables.read import read_table
from tests.fixtures.format_1 import FOLDER, unpack
from tests.people import SETTINGS, hide, people

NEW = people(200, seed=2)
FEATURES, TRUTH = NEW[["skill", "network", "job"]], NEW["hired"]


def model_of(**settings):
    return fairloop.Campaign(hide(people(), 200)[0], **SETTINGS | {"budget": 10} | settings).model


@pytest.fixture(scope="module")
def model():
    return model_of(mitigation="thresholds")


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_scikit_learns_scorers_read_the_right_class(positive):
    model = model_of(positive=positive, strategy="random")
    labels, scores = model.predict_with_scores(NEW)
    of_yes = scores if positive == "yes" else 1 - scores
    assert is_classifier(model)
    assert model.classes_.tolist() == ["no", "yes"]
    expected = {
        "roc_auc": metrics.roc_auc_score(TRUTH == "yes", of_yes),
        "neg_log_loss": -metrics.log_loss(TRUTH == "yes", of_yes),
        "accuracy": (labels == TRUTH).mean(),
    }
    assert {name: metrics.get_scorer(name)(model, FEATURES, TRUTH) for name in expected} == pytest.approx(expected)
    assert expected["roc_auc"] > 0.8


def test_permutation_importance_finds_the_column_that_matters(model):
    found = permutation_importance(model, FEATURES, TRUTH, n_repeats=2, random_state=0)
    assert model.feature_names_in_[found.importances_mean.argmax()] == "skill"


def test_an_array_without_names_has_the_models_columns_in_order(model):
    assert np.array_equal(model.predict_proba(FEATURES.to_numpy()), model.predict_proba(NEW))
    with pytest.raises(fairloop.InputError, match="lack the column"):
        model.predict(NEW.to_numpy())


def test_a_copy_or_another_tools_pickle_is_the_same_model(model):
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert other.digest == model.digest
        assert np.array_equal(other.predict(NEW), model.predict(NEW))


def test_the_digest_follows_the_model_and_not_its_files_layout(model, tmp_path):
    model.save(tmp_path / "model.json")
    (tmp_path / "tidy.json").write_text(json.dumps(model.to_json(), indent=2, sort_keys=True))
    assert {fairloop.Model.load(path).digest for path in tmp_path.iterdir()} == {model.digest}
    assert model_of(mitigation="thresholds").digest == model.digest
    assert model_of(mitigation="thresholds", max_gap=0.2).digest != model.digest


def damaged(content, count):
    """Seeded damage: single bits, cuts and repeated stretches."""
    random = np.random.default_rng(0)
    for number, place in enumerate(random.integers(len(content), size=count).tolist()):
        flipped = content[:place] + bytes([content[place] ^ 1 << int(random.integers(8))]) + content[place + 1 :]
        yield [content[:place], content[: place + 9] + content[place:], *[flipped] * 8][number % 10]


def test_a_damaged_file_is_refused_or_is_the_same_model(model, tmp_path):
    path, refused = tmp_path / "model.json", 0
    model.save(path)
    whole = path.read_bytes()
    without_checksum = orjson.dumps({name: value for name, value in model.to_json().items() if name != "checksum"})
    for content in [*damaged(whole, 400), without_checksum, b"", b"[]", b"null", b'{"format": 1}']:
        path.write_bytes(content)
        try:
            assert fairloop.Model.load(path).digest == model.digest  # as with a digit past a float's precision
        except fairloop.InputError as error:
            refused += "damaged" in str(error) or "format" in str(error)
    assert refused > 395


@pytest.mark.parametrize("case", ["thresholds", "own-classifier"])
def test_a_damaged_file_with_no_checksum_is_refused_or_predicts(case, tmp_path):
    path, rows = unpack("models", tmp_path) / f"{case}.json", read_table(FOLDER / "people.csv")[:5]
    outcomes = set()
    for content in damaged(path.read_bytes(), 150):
        path.write_bytes(content)
        try:
            with np.errstate(all="ignore"):
                outcomes.add(len(fairloop.Model.load(path).predict_with_scores(rows)[0]))
        except fairloop.InputError:
            outcomes.add("refused")
    assert outcomes == {5, "refused"}
