"""What the routes and the vendors need of a campaign's operations, beyond the library's calls."""

import dataclasses

import numpy as np
import pytest

import fairloop
from fairloop.campaign import requests
from fairloop.campaign.journal import BusyError
from fairloop.campaign.memory import MemoryJournal
from fairloop.campaign.model_file import pack_served, unpack_served
from fairloop.campaign.operations import Operations
from fairloop.campaign.settings import load_settings
from fairloop.tables.read import read_table
from tests.people import SETTINGS, hide, people, play

TABLE, ANSWERS = hide(people(1500), 200)
REWEIGHING = SETTINGS | {"budget": 40, "batch_size": 4, "mitigation": "reweighing", "learner": "logistic"}


def start():
    return Operations(MemoryJournal.start(TABLE[:300], load_settings(SETTINGS | {"budget": 40, "strategy": "entropy"})))


def served_models(campaign, rounds=6):
    """By version, what the model that was handed out after each round said."""
    served = {}
    for _ in range(rounds):
        play(campaign, ANSWERS, 1)
        model = campaign.model
        served[model.version] = model.predict_with_scores(TABLE)
    play(campaign, ANSWERS, 2)
    return served


def assert_kept(campaign, served):
    assert len(served) > 2
    for version, said in served.items():
        np.testing.assert_array_equal(campaign.model_version(version).predict_with_scores(TABLE), said)


def test_a_model_comes_back_as_it_was_served_also_from_a_file(tmp_path):
    campaign = fairloop.Campaign(TABLE, validation=people(300, seed=1), **REWEIGHING)
    served = served_models(campaign)
    campaign.save(tmp_path / "saved.zip")
    assert_kept(campaign, served)
    assert_kept(fairloop.Campaign.load(tmp_path / "saved.zip"), served)


def test_a_version_that_nobody_was_given_is_fitted_again_on_the_rows_of_its_time():
    watched, unwatched = start(), start()
    for operations in (watched, unwatched):
        play(operations, ANSWERS, 2)
    model = watched.model()
    unwatched.status()
    unwatched.add_rows(read_table(hide(people(50, seed=3))[0]))
    play(unwatched, ANSWERS)
    assert unwatched.journal.served(model.version) is None
    assert model.version not in unwatched.journal.trained().models()
    scores = unwatched.model(model.version).predict_with_scores(TABLE)[1]
    assert scores == pytest.approx(model.predict_with_scores(TABLE)[1], abs=1e-3)


def test_a_kept_model_is_no_larger_for_more_labels_and_keeps_its_digest():
    sizes = []
    for seed_rows in (100, 1400):
        table, _ = hide(people(1500), seed_rows)
        model = fairloop.Campaign(table, **SETTINGS, budget=10, strategy="entropy").model
        sizes.append(len((kept := pack_served(model.predictor))["zlib"]))
        assert dataclasses.replace(model, predictor=unpack_served(kept)).digest == model.digest
    assert max(sizes) < 400


def test_labelers_cause_no_model_to_be_kept():
    operations = start()
    while batch := operations.ask("ann", via="key"):
        operations.tell(dict.fromkeys(batch.ids, "yes"), "ann", only_given=True)
    assert len(operations.models()) > 2
    assert not [entry for entry in operations.models() if operations.journal.served(entry["version"])]


def test_a_trial_leaves_the_campaign_as_it_is():
    operations = start()
    batch, trial = operations.ask(), operations.trial()
    assert trial.tell(dict.fromkeys(batch.ids, "yes")) == {"accepted": 10, "duplicates": 0}
    assert (trial.journal.ledger.spent, operations.journal.ledger.spent) == (10, 0)
    assert operations.ask().ids == batch.ids


def test_a_message_that_comes_again_does_not_undo_a_correction():
    operations = start()
    row_id = operations.ask("acme").ids[0]
    for label, message, accepted in [("yes", "first", 1), ("no", "second", 1), ("yes", "first", 0)]:
        assert operations.tell({row_id: label}, "acme", message=message)["accepted"] == accepted
    assert operations.export("labels").to_pandas().set_index("id")["label"][row_id] == "no"


def test_a_labeler_who_leaves_gives_the_batch_back_and_gets_no_other():
    operations = start()
    operations.ask("acme", wait=60)
    operations.release("acme")
    assert operations.status()["budget"]["in_flight"] == 0


def test_rows_that_were_checked_without_others_that_came_first_are_refused():
    operations, more = start(), read_table(TABLE[300:310])
    journal = operations.journal
    checked = journal.data.extended(more)
    late = requests.added_rows(journal.tables.put(more), journal.plan.labels_of(more), 0, follows=0)
    operations.add_rows(more)
    with pytest.raises(BusyError):
        journal.add_rows(late, checked)
    assert len(journal.rows) == len(journal.ledger.labels) == 310
