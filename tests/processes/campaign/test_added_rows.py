"""Streamed and synthetic rows over HTTP."""

import io

import pandas as pd

import fairloop
from tests.campaign.test_streams import arriving, refuses_bad_rows, run, started
from tests.campaign.test_synthesis import PLAIN, made, varied
from tests.people import hide, people
from tests.running import eventually


def test_bad_rows_are_refused_and_change_nothing(service):
    remote = started(service.client.create)
    eventually(lambda: remote.status()["model"]["up_to_date"])
    refuses_bad_rows(remote)
    for body in ([], {}, {"rows": 1}, {"rows": []}, {"rows": [1]}, {"rows": [{}]}, {"rows": [{"skill": [1]}]}):
        assert service.http("POST", remote.path("/stream"), json=body).status == 422, body
    assert service.http("POST", "/v1/campaigns/none/stream", json={"rows": [{"a": 1}]}).status == 404
    assert service.http("POST", remote.path("/stream"), token=remote.create_key("ann"), json={}).status == 403


def test_http_decides_as_the_library_does(service):
    (rows, answers), local, remote = arriving(400), started(), started(service.client.create)
    eventually(lambda: remote.status()["model"]["up_to_date"])
    assert run(remote, rows, answers) == run(local, rows, answers)
    more = arriving(50, seed=5)[0].to_dict("records")
    assert remote.offer(more) == local.offer(more)
    columns = ["id", "label", "use", "origin"]
    assert pd.read_csv(io.BytesIO(remote.download("labels")))[columns].equals(local.labels()[columns])


def test_http_makes_the_rows_of_the_library(service):
    table = hide(varied(people()))[0]
    remote = service.client.create(table, **PLAIN)
    eventually(lambda: remote.status()["model"]["up_to_date"])
    assert made(remote, 12).equals(made(fairloop.Campaign(table, **PLAIN), 12))
    for body in ({}, {"count": 0}, {"count": "many"}, {"count": 500}):
        assert service.http("POST", remote.path("/synthetic-rows"), json=body).status == 422
