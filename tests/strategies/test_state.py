"""Strategies' stored state, and the steering that goes on from it."""

import orjson
import pytest

import fairloop
from fairloop.campaign import memory
from fairloop.campaign.selection import Selection, select
from fairloop.campaign.training import Trained
from fairloop.formats import json_bytes
from fairloop.strategies.state import Snapshot, SteeringMemory
from tests.people import SETTINGS, hide, people, play


def through_json(stored):
    return orjson.loads(json_bytes(stored))


@pytest.mark.parametrize("strategy", ["auto", "falcon", "decoupled"])
def test_a_campaign_whose_state_is_stored_at_every_step_picks_alike(strategy, monkeypatch):
    def from_storage(data, ledger, trained, selection, *rest):
        trained = Trained.from_json(through_json(trained.to_json()), {}, trained)
        stored = Selection.from_json(through_json(selection.to_json()))
        assert stored == selection
        return select(data, ledger, trained, stored, *rest)

    def outcome():
        table, answers = hide(people(1500))
        campaign = fairloop.Campaign(table, **SETTINGS, strategy=strategy, budget=150, metric="equal_opportunity")
        return play(campaign, answers), campaign.labels()["use"].tolist()

    expected = outcome()
    assert "postponed" in expected[1]
    monkeypatch.setattr(memory, "select", from_storage)
    assert outcome() == expected


def test_an_episode_that_format_1_left_half_done_is_remembered():
    rows = {"type": "<i4", "shape": [2], "bytes": "AwAAAAcAAAA="}
    episode = {"target": 0.03, "predicted": [0.2, 0.08], "closing": False, "trust": 0.9, "bought": 40}
    episode |= {"best": {"loss": 0.5, "gap": 0.2, "rows": rows}, "kept": {"loss": 0.3, "gap": 0.1, "rows": rows}}
    stored = {"format": 1, "bandits": {}, "credited": 1, "steered_round": 5, "steered_labels": 4, "steps": 2}
    selection = Selection.from_json(stored | {"memory": episode})
    best, fairest = (Snapshot(loss, gap, bytes([3, 0, 0, 0, 7, 0, 0, 0])) for loss, gap in ((0.5, 0.2), (0.3, 0.1)))
    assert selection == Selection({}, SteeringMemory(0.03, best, fairest, (0.2, 0.08), False, 0.9, 40), 1, 5, 4, 2)
    assert Selection.from_json(stored | {"memory": {}}).memory == SteeringMemory()
