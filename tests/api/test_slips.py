"""Slips that a newcomer makes get a message, or the result that was meant."""

import re

import numpy as np
import pandas as pd
import pytest

import fairloop
from fairloop.errors import NotReadyError
from tests.people import SETTINGS, hide, people, play

TABLE, ANSWERS = hide(people())


def start(table=TABLE, **settings):
    return fairloop.Campaign(table, **SETTINGS | {"budget": 60} | settings)


def test_a_loop_that_can_get_no_rows_ends_with_the_cause():
    campaign = start(votes=3)

    def loop():
        while batch := campaign.ask():
            campaign.tell({row_id: ANSWERS[row_id] for row_id in batch.ids})

    with pytest.raises(NotReadyError, match="needs 3 votes"):
        loop()
    assert campaign.status()["budget"]["spent"] == 20
    assert campaign.ask("another").ids


def test_labels_without_ids_are_refused_and_one_id_is_not_taken_apart():
    campaign = start()
    ((first, *_),) = play(campaign, ANSWERS, 1)
    with pytest.raises(fairloop.InputError, match="mapping from id to label"):
        campaign.tell(["yes"] * 10)
    assert campaign.withdraw(first) == {"accepted": 1, "duplicates": 0}


def test_a_size_is_not_taken_for_a_labeler():
    with pytest.raises(fairloop.InputError, match="labeler's name"):
        start().ask(5)


@pytest.mark.parametrize("name", ["size", "lease_seconds"])
def test_a_bad_size_or_lease_is_refused_before_anything_is_recorded(name):
    campaign = start()
    for bad in ["10", True, 0, -1, float("nan"), [3], *[2.5] * (name == "size")]:
        with pytest.raises(fairloop.InputError, match=re.escape(f"not {bad!r}")):
            campaign.ask(**{name: bad})
    assert campaign._journal.events() == []
    assert len(campaign.ask(**{name: np.int64(10)}).ids) == 10


def test_saving_replaces_only_what_fairloop_saved(tmp_path):
    campaign = start()
    (mine := tmp_path / "people.csv").write_text("precious")
    with pytest.raises(fairloop.InputError, match="not a file that Fairloop saved"):
        campaign.save(mine)
    assert mine.read_text() == "precious"
    for _ in range(2):
        campaign.save(tmp_path / "saved.zip")
    with pytest.raises(fairloop.InputError, match="folder that exists"):
        campaign.model.save(tmp_path / "absent" / "model.json")


def test_codes_keep_their_leading_zeros_and_get_a_note():
    codes = pd.Series([f"{1000 + 37 * (row % 300):05d}" for row in range(len(TABLE))])
    campaign, by_id = start(TABLE.assign(zip=codes)), dict(zip(TABLE["id"], codes, strict=True))
    assert all(item["data"]["zip"] == by_id[item["id"]] for item in campaign.ask().items)
    assert all(row.zip == by_id[row.id] for row in campaign.training_set().itertuples())
    assert any("'zip' has leading zeros" in note for note in campaign.status()["notes"])
    made = campaign.synthesize(5)
    campaign.tell(dict.fromkeys(campaign.ask().ids, "no"))
    assert {item["data"]["zip"] for item in campaign.ask().items if item["id"] in made} <= set(codes)


@pytest.mark.parametrize(("name", "is_id"), [("id", True), ("Case ID", True), ("userId", True), ("paid", False)])
def test_a_column_of_ids_is_no_feature(name, is_id):
    table = TABLE.drop(columns="id").assign(**{name: range(len(TABLE))}, shop_id=[row % 9 for row in range(len(TABLE))])
    assert list(start(table, id_column=None).status()["left_out"]) == [name] * is_id


def test_a_large_cost_in_accuracy_gets_a_note():
    def notes(table):
        campaign = start(hide(table[:-200], 200)[0], validation=table[-200:])
        play(campaign, hide(table)[1])
        status = campaign.status()
        return status["accuracy_cost"], any("Fairness is costly" in note for note in status["notes"])

    table = people(3000)
    cost, noted = notes(table.assign(hired=["yes" if value > 0 else "no" for value in table["network"]]))
    assert (cost > 0.1, noted) == (True, True)
    cost, noted = notes(table.assign(hired=["yes" if value > 0 else "no" for value in table["skill"]]))
    assert (cost < 0.05, noted) == (True, False)
