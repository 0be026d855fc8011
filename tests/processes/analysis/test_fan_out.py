"""Simulations and refits on the trainers of a real service, which has one."""

import json
import re
import uuid
from types import SimpleNamespace

import numpy as np
import pytest
import redis

import fairloop
from fairloop import simulate
from fairloop.arrays import pack
from fairloop.broker.connection import campaign_key
from fairloop.evidence.uses import TRAINING
from fairloop.store import jobs as store_jobs
from fairloop.store.jobs import Jobs, Part, RefitsJob, over_trainers
from fairloop.store.leases import JOBS, Queue
from fairloop.strategies.refits import AddedLabel, Bootstrap, OneGroup, RefitRequest, Refits
from tests.people import SETTINGS, hide, people, play
from tests.running import eventually
from tests.strategies.rounds import round_of

JOB = RefitsJob("test", RefitRequest([], [], [], None, False))


@pytest.fixture
def connection(service):
    with redis.from_url((service.folder / "redis.url").read_text()) as opened:
        yield opened


@pytest.fixture
def store(connection):
    return SimpleNamespace(redis=connection, wake=lambda queue: None)


def parts_done(service, kind):
    found = re.search(
        rf'fairloop_job_parts_total{{kind="{kind}"}} (\S+)', service.http("GET", "/metrics").data.decode()
    )
    return float(found[1]) if found else 0


def test_trainers_and_local_processes_give_the_same_result(service, tmp_path):
    people().to_csv(path := tmp_path / "people.csv", index=False)
    settings = SETTINGS | {"strategy": ["falcon", "committee"], "budget": 30, "seeds": 2}
    before = parts_done(service, "simulation")
    on_service = simulate(path, client=service.client, **settings)
    assert parts_done(service, "simulation") >= before + 6
    assert on_service == simulate(path, processes=1, **settings)

    options = ["--label=hired", "--positive=yes", "--sensitive=sex", "--id-column=id", "--budget=30", "--seeds=2"]
    local = service.cli(
        "simulate", path, *options, "--strategy=falcon", "--strategy=committee", "--processes=2", "--json"
    )
    assert json.loads(local.stdout) == on_service


def test_a_campaign_goes_on_while_a_long_dry_run_holds_the_only_trainer(service):
    client = service.client
    body = SETTINGS | {"table": client.upload(people()), "learner": "random_forest", "budget": 20, "seeds": 100}
    path = "/v1/simulations/" + client.call("POST", "/v1/simulations", json=body)["id"]
    try:
        table, answers = hide(people())
        assert len(play(client.create(table, **SETTINGS, strategy="falcon", budget=30), answers)) == 3
        assert client.call("GET", path)["state"] == "running"
    finally:
        client.call("DELETE", path)
    assert service.http("GET", path).status == 404


def test_bad_dry_runs_are_refused(service):
    table = service.client.upload(people())
    for change in (
        {"table": "none"}, {"seeds": 101}, {"strategy": []}, {"strategy": [["falcon"]]}, {"label": "salary"},
        {"speed": 1}, {"budget": [10, "ten"]}, {"stream_rate": 0.1}, {"validation": table},
    ):  # fmt: skip
        assert service.http("POST", "/v1/simulations", json=SETTINGS | {"table": table} | change).status == 422, change


def test_a_trainer_refits_as_the_library_does(service, store):
    table, settings = people(200), {"learner": "mlp", "strategy": "entropy", "validation_share": 0}
    now, remote = round_of(table, **settings), service.client.create(hide(table)[0], **SETTINGS, budget=9, **settings)
    rows, changes = now.rows_in(TRAINING), [Bootstrap(1), OneGroup(0), AddedLabel(99, 1)]
    refits = Refits(now.data, rows, now.labels[rows], changes, np.arange(200), scores=True)
    jobs, key = Jobs(store), campaign_key(remote.id, "job:test")
    jobs.submit(key, RefitsJob(remote.id, refits.request()), {0: 0, 1: -1, 2: -2})
    eventually(lambda: jobs.progress(key)[1] == 3)
    for place in range(3):
        assert np.array_equal(jobs.take_back(key, place), refits(place))


def test_a_committee_of_slow_learners_picks_over_http_as_in_the_library(service):
    table, answers = hide(people(200))
    settings = SETTINGS | {"strategy": "committee", "learner": "random_forest", "budget": 5, "validation_share": 0}
    assert play(service.client.create(table, **settings), answers) == play(
        fairloop.Campaign(table, **settings), answers
    )


def test_the_selector_takes_what_trainers_have_done_and_never_waits_for_the_rest(connection, store, monkeypatch):
    own, unwatched = [], Queue("unwatched", f"test:{uuid.uuid4().hex}")
    monkeypatch.setattr(store_jobs, "JOBS", unwatched)

    def work(place):
        if not own:  # meanwhile a trainer finishes the last part, and dies with the one before
            Part(store, unwatched.claim(connection)).finish(JOB, pack(np.array([3])))
            assert Part(store, unwatched.claim(connection)).place == 2
        own.append(place)
        return np.array([place])

    work.request = lambda: JOB.refits
    results = over_trainers(store, "test", work, range(4))
    assert (np.concatenate(results).tolist(), own) == ([0, 1, 2, 3], [0, 1, 2])
    assert not connection.keys(campaign_key("test", "*"))
    assert not connection.exists(unwatched.due_key)


def test_a_job_fails_when_a_part_keeps_killing_its_trainer(connection, store):
    jobs, key = Jobs(store), f"test:{uuid.uuid4().hex}"
    connection.hset(JOBS.keys[2], f"attempt {key}#0", 3)
    jobs.submit(key, JOB, {0: 0})
    assert "died 3 times" in eventually(lambda: jobs.progress(key)[2])
