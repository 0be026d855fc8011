"""Under a default `serve`, nothing waits for another campaign's step, or for another request.

The slow work here cannot end: its campaign's table has become a pipe that nobody writes to. So no test needs a clock.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import redis

import fairloop
from fairloop.campaign.journal import Definition
from fairloop.store.campaigns import Store
from fairloop.store.leases import AUDITS, SELECTOR, TRAINER, Task
from tests.people import SETTINGS, hide, people, play
from tests.running import eventually, serving

TABLE, ANSWERS = hide(people())
SMALL = SETTINGS | {"strategy": "entropy", "budget": 30}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("side") / "data") as running:
        yield running


@pytest.fixture
def client(service):
    with redis.from_url((service.folder / "redis.url").read_text()) as opened:
        yield opened


@pytest.fixture
def stuck(service, monkeypatch):
    """Starts a campaign that no process can ever finish opening."""
    monkeypatch.setenv("FAIRLOOP_DATA_DIR", str(service.folder))
    store, plan = Store(), fairloop.Campaign(TABLE, **SMALL)._journal.plan

    def start():
        name = os.urandom(16).hex()
        os.mkfifo(service.folder / "tables" / f"{name}.1.arrow")
        store.create(name, Definition(plan, {"table": name}, 1.0))
        Task(SELECTOR).schedule(store.redis, name)
        return name

    return start


def test_stuck_steps_hold_up_no_other_campaign_and_deleting_theirs_ends_them(service, client, stuck):
    slow = [stuck() for _ in range(3)]

    def leased():
        return [client.zscore(queue.keys[1], name) is not None for queue in (TRAINER, SELECTOR) for name in slow]

    eventually(lambda: all(leased()))
    assert play(service.client.create(TABLE, **SMALL), ANSWERS) == play(fairloop.Campaign(TABLE, **SMALL), ANSWERS)
    assert all(leased())
    before = psutil.Process(service.process.pid).children(recursive=True)
    for name in slow:
        assert service.http("DELETE", f"/v1/campaigns/{name}").status == 204
    assert not any(leased())
    eventually(lambda: sum(not process.is_running() for process in before) == 2 * len(slow))


def test_stuck_requests_hold_up_no_other_and_are_told_when_their_workers_die(service, client):
    name, count = os.urandom(16).hex(), 2
    os.mkfifo(service.folder / "tables" / f"{name}.1.arrow")
    body = {"table": name, "prediction": "hired", "positive": "yes", "sensitive": ["sex"]}
    with ThreadPoolExecutor(count) as pool:
        audits = [pool.submit(service.http, "POST", "/v1/audits", json=body) for _ in range(count)]
        eventually(lambda: sum(name in task for task in AUDITS.backlog(client)) == count)
        eventually(lambda: client.zcard(AUDITS.keys[1]) == count)
        campaign = service.client.create(TABLE, **SMALL)
        assert len(play(campaign, ANSWERS)) == 3
        assert campaign.download("labels").count(b"\n") > 30
        assert not any(audit.done() for audit in audits)
        (trainer,) = (
            each for each in psutil.Process(service.process.pid).children() if "fairloop_trainer" in each.cmdline()
        )
        for child in trainer.children():
            child.kill()
        for response in (audit.result() for audit in audits):
            assert (response.status, response.headers["Retry-After"]) == (503, "1")
            assert "worker died" in response.json()["detail"]
    assert service.client.upload(TABLE)


def test_rows_and_results_leave_no_file_in_transit_and_no_row_in_redis(service):
    campaign = service.client.create(TABLE, **SMALL)
    play(campaign, ANSWERS)
    assert len(campaign.predict([{"skill": 1, "network": 0, "job": "a-private-value", "sex": "F"}])["labels"]) == 1
    report = service.http("GET", campaign.path("/report"))
    assert len(report.data) == int(report.headers["Content-Length"]) > 20_000
    assert service.http("HEAD", campaign.path("/report")).status == 200
    assert service.http("POST", "/v1/tables", body=b"\x00\x01\x02").status == 422
    eventually(lambda: not list((service.folder / "tables").glob("*.transit")))
    written = b"".join(path.read_bytes() for path in (service.folder / "redis").rglob("*.aof"))
    assert campaign.id.encode() in written
    assert b"a-private-value" not in written
