"""The CFA, CLOVER and federated files of the first release."""

import numpy as np
import pytest

import fairloop
from fairloop.methods.federated import Federation
from tests.fixtures.format_1 import PROBE, assert_predicts, recorded, rows_for, unpack

EXPECTED = recorded("methods")


@pytest.fixture(autouse=True)
def _among_the_files(tmp_path, monkeypatch):
    monkeypatch.chdir(unpack("methods", tmp_path))


def test_a_robust_model_gives_the_same_probabilities():
    pytest.importorskip("torch")
    from fairloop.methods.cfa import RobustModel

    model, expected = RobustModel.load("table.cfa"), EXPECTED["cfa"]
    assert model.probabilities(rows_for("plain", PROBE)) == pytest.approx(np.array(expected["probabilities"]), abs=1e-5)
    assert model.training == expected["training"]


def test_a_recommender_gives_the_same_items():
    pytest.importorskip("torch")
    from fairloop.methods.clover import Recommender

    model, expected = Recommender.load("clover.safetensors"), EXPECTED["clover"]
    assert model.recommend(*expected["user"]) == [pytest.approx(item, abs=1e-3) for item in expected["recommend"]]
    assert model.ask(*expected["user"]) == expected["ask"]


def test_a_federation_predicts_and_forgets_as_it_did():
    expected = EXPECTED["federated"]
    assert_predicts(fairloop.Model.load("federation.json"), "plain", expected["model"])
    federation = Federation.load("federation.json")
    assert federation.forget("west").keys() == expected["forget"].keys()
    assert_predicts(federation.model, "plain", expected["after"], 1e-4)
