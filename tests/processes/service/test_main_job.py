"""A campaign through the real gateway, trainer, selector and Redis."""

import io

import pandas as pd
import pytest

import fairloop
from fairloop.campaign.events import RowsMoved, WaveDrawn
from tests.people import SETTINGS, hide, people, play
from tests.running import eventually
from tests.trips import trips_by_round


@pytest.mark.parametrize(
    ("settings", "seed_rows"),
    [
        ({"strategy": "falcon", "fairness_share": 0.7, "budget": 160, "validation": people(200, seed=1)}, 60),
        ({"budget": 150, "classes": ["no", "yes"], "metric": "equalized_odds"}, 0),
        ({"budget": 120, "max_gap": 0.03}, 100),
        ({"budget": 30, "learner": "mlp", "strategy": "entropy"}, 60),
    ],
    ids=["falcon", "cold start", "default", "mlp"],
)
def test_http_gives_the_batches_and_the_results_of_the_library(service, settings, seed_rows):
    table, answers = hide(people(), seed_rows)
    local = fairloop.Campaign(table, **SETTINGS, **settings)
    remote = service.client.create(table, **SETTINGS, **settings)
    assert play(remote, answers) == play(local, answers)

    ours, theirs = local.status(), remote.status()
    assert theirs["state"] == "finished"
    assert theirs | {"id": None} == ours | {"id": None}
    assert remote.history() == local.history()
    new = people(50, seed=2)
    assert remote.predict(new.to_dict("records"))["labels"] == local.model.predict(new).tolist()
    exported = pd.read_csv(io.BytesIO(remote.download("labels")))
    assert exported[["id", "label", "use"]].equals(local.labels()[["id", "label", "use"]])


def test_a_default_round_takes_one_trip_to_the_trainer_and_one_to_the_selector(service):
    table, answers = hide(people(), 100)
    settings = SETTINGS | {"budget": 200, "max_gap": 0.03, "validation_share": 0.3}
    local, remote = fairloop.Campaign(table, **settings), service.client.create(table, **settings)
    remote.ask()
    with trips_by_round(service, remote.id) as rounds:
        batches = play(remote, answers)
    assert batches == play(local, answers)
    assert rounds == [{"trainer": 1, "selector": 1}] * (len(batches) - 1)
    kinds = [type(event) for event in local._journal.events()]
    assert kinds.count(RowsMoved) > 2  # so rounds that postpone, and rounds that draw evidence, are among them
    assert kinds.count(WaveDrawn) > 1


def test_labels_sent_one_by_one_give_the_same_batches(service):
    table, answers = hide(people())
    settings = SETTINGS | {"budget": 40, "batch_size": 5, "validation": people(200, seed=1)}
    remote, batches = service.client.create(table, **settings), []
    while batch := remote.ask():
        batches.append(batch.ids)
        for done, row_id in enumerate(reversed(batch.ids)):
            assert remote.ask().ids == batch.ids[: len(batch.ids) - done]
            remote.tell({row_id: answers[row_id]})
            eventually(lambda: remote.status()["model"]["up_to_date"])
    assert batches == play(fairloop.Campaign(table, **settings), answers)


def test_a_downloaded_model_predicts_without_the_service(service, tmp_path):
    table, answers = hide(people())
    remote = service.client.create(table, **SETTINGS, budget=20)
    play(remote, answers)
    (tmp_path / "model.json").write_bytes(remote.download("model"))
    new = people(30, seed=3)
    labels, scores = fairloop.Model.load(tmp_path / "model.json").predict_with_scores(new)
    served = remote.predict(new.to_dict("records"))
    assert labels.tolist() == served["labels"]
    assert scores == pytest.approx(served["scores"], abs=1e-6)


@pytest.mark.parametrize("jobs", [4, 40], ids=["dense", "sparse"])
def test_a_large_tables_stored_matrix_changes_no_batch_and_goes_with_its_campaign(service, jobs):
    table, answers = hide(people(100_000).assign(job=lambda rows: [f"job {row % jobs}" for row in rows.index]))
    settings = SETTINGS | {"budget": 40, "validation": people(200, seed=1)}
    remote = service.client.create(table, **settings)
    assert play(remote, answers) == play(fairloop.Campaign(table, **settings), answers)
    stored = list((service.folder / "tables").glob(f"{remote.id}.*"))
    assert ".matrix" in {path.suffix for path in stored}
    remote.delete()
    assert not any(path.exists() for path in stored)
