"""The scores that a trainer leaves for other workers."""

import numpy as np
import orjson
import pytest

import fairloop
from fairloop.arrays import recall
from fairloop.campaign.dataset import Dataset
from fairloop.formats import json_bytes
from fairloop.rules.rules import load_predictor
from fairloop.store import scores
from fairloop.tables.read import read_table
from tests.people import SETTINGS, hide, people, play

ID = "a" * 32


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRLOOP_TABLES_URL", str(tmp_path))
    monkeypatch.setattr(scores, "_MIN_CELLS", 0)
    return scores.ScoreStore()


def adopted(store, data, model):
    """What a worker that has loaded the model knows of its own measured rows: the margins and the membership."""
    loaded = load_predictor(orjson.loads(json_bytes(model.to_json())))
    store.adopt(ID, data, loaded)
    return [recall(part, data.design.measured.matrix) for part in (loaded.scorer, loaded.rule.group_model)]


def test_a_worker_takes_only_the_scores_of_its_own_model_and_rows(store, tmp_path):
    table, answers = hide(people(1000))
    campaign = fairloop.Campaign(table, **SETTINGS, budget=200, batch_size=60)
    campaign.ask()
    journal = campaign._journal
    first, data = journal.trained().latest.model, Dataset(journal.rows, {})
    assert store.put(ID, journal.data, first, None)
    margins, membership = adopted(store, data, first)
    matrix = data.design.measured.matrix.copy()
    np.testing.assert_array_equal(margins, first.scorer.decision_function(matrix))
    np.testing.assert_array_equal(membership, first.rule.group_model.membership(matrix))

    more = data.extended(read_table(people(200, seed=1).drop(columns="hired")))
    assert adopted(store, more, first) == [None, None]
    play(campaign, answers, 2)
    campaign.ask()
    margins, membership = adopted(store, Dataset(journal.rows, {}), journal.trained().latest.model)
    assert margins is None
    assert membership is not None

    store.delete(ID)
    assert list(tmp_path.iterdir()) == []
