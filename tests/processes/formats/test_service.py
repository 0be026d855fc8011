"""A service of the first release goes on, from its data directory or from its backup, with the keys that it issued."""

import json
import zipfile
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook

import fairloop
from tests.fixtures.format_1 import (
    FOLDER,
    NO_PORT,
    SECRET,
    answers_for,
    assert_whole,
    clock,
    decisions,
    finish,
    recorded,
    unpack,
)
from tests.people import play
from tests.running import eventually, serving
from tests.vendors.receiver import receiving

EXPECTED, TRUTH = recorded("service"), answers_for("plain")


@pytest.fixture(scope="module")
def receiver():
    with receiving() as listening:
        yield listening


@pytest.fixture(scope="module", params=["data-directory", "backup"])
def upgraded(request, receiver, tmp_path_factory):
    """Today's service on the release's data, whose webhooks now lead to `receiver`."""
    folder, address = tmp_path_factory.mktemp("upgrade") / "data", receiver.url.removeprefix("http://").encode()
    assert len(address) == len(NO_PORT)  # Redis's file records each value's length
    receiver.received.clear()
    if request.param == "data-directory":
        for path in unpack("data-directory", folder).rglob("*.aof"):
            path.write_bytes(path.read_bytes().replace(NO_PORT, address))
    with serving(folder) as service:
        if request.param == "backup":
            with zipfile.ZipFile(FOLDER / "backup.zip") as old, zipfile.ZipFile(folder.parent / "old.zip", "w") as new:
                for name in old.namelist():
                    new.writestr(name, old.read(name).replace(NO_PORT, address))
            done = service.cli("restore", folder.parent / "old.zip")
            assert done.returncode == 0, done.stderr
        service.source = request.param
        yield service


def messages(receiver, kind, secret):
    """Those of one type, each checked against the old secret."""
    found = [(headers, body) for headers, body in receiver.received if json.loads(body)["type"] == kind]
    return [Webhook(secret).verify(body, headers)["data"] for headers, body in found]


@pytest.mark.parametrize("case", EXPECTED["campaigns"])
def test_a_labeler_finishes_the_campaign_with_the_old_key(upgraded, case):
    expected = EXPECTED["campaigns"][case]
    campaign = upgraded.client.campaign(expected["id"])
    eventually(lambda: campaign.status()["model"]["up_to_date"])
    assert_whole(campaign, case, expected)
    assert upgraded.http("GET", campaign.path("/batch"), expected["revoked_key"]).status == 401
    batches = play(fairloop.Client(upgraded.url, expected["key"], campaign.id), TRUTH)
    assert sorted(batches[0]) == sorted(expected["open_batch"])
    assert campaign.status()["budget"] == {"total": 50, "spent": 50, "in_flight": 0, "left": 0, "extra": 0}


def test_a_vendor_answers_the_open_batch_and_is_sent_the_next(upgraded, receiver):
    campaign, batch = upgraded.client.campaign(EXPECTED["webhook"]["id"]), EXPECTED["webhook"]["batch"]
    labels = [{"id": item["id"], "label": TRUTH[item["id"]]} for item in batch["items"]]
    body, now = json.dumps({"type": "labels.submitted", "data": {"labels": labels}}), datetime.now(UTC)
    headers = {
        "webhook-id": "after-the-upgrade",
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(SECRET).sign("after-the-upgrade", now, body),
    }
    callback = batch["callback_url"][batch["callback_url"].index("/v1/") :]
    assert upgraded.http("POST", callback, None, headers, body=body).json()["accepted"] == 10
    following, *_ = eventually(lambda: messages(receiver, "batch.created", SECRET))
    assert following["id"] > batch["id"]
    assert campaign.status()["budget"] == {"total": 50, "spent": 10, "in_flight": 10, "left": 30, "extra": 0}


def test_a_monitor_keeps_its_rows_and_clears_its_open_alert(upgraded, receiver):
    client, expected = upgraded.client, EXPECTED["monitor"]
    path = f"/v1/monitors/{expected['status']['id']}"
    status = client.call("GET", path)
    for part in ("decisions", "outcomes"):
        assert status[part] == expected["status"][part]
    assert [(alert["kind"], alert["state"]) for alert in status["alerts"]] == [("gap", "open")]
    assert len(status["windows"]) == len(expected["status"]["windows"])
    assert client.request("GET", f"{path}/rows").data.decode() == expected["rows"]
    assert client.call("POST", f"{path}/decisions", json={"rows": decisions(5, "old", fair=False)})["duplicates"] == 5
    for prefix in ("new", "newer"):
        client.call("POST", f"{path}/decisions", json={"rows": decisions(500, prefix, fair=True)})
    (cleared,) = eventually(lambda: messages(receiver, "monitor.alert.cleared", expected["secret"]))
    assert cleared["monitor"] == status["id"]


def test_a_simulation_keeps_its_result_and_a_running_one_ends(upgraded):
    def simulation(name):
        return upgraded.client.call("GET", f"/v1/simulations/{EXPECTED[name]['id']}")

    assert simulation("simulation")["result"]["variants"] == EXPECTED["simulation"]["result"]["variants"]
    if upgraded.source == "data-directory":  # it started after the backup
        eventually(lambda: simulation("running_simulation")["state"] != "running", 150)
        assert simulation("running_simulation")["state"] == "finished"


def test_a_saved_campaign_moves_to_a_service_and_one_from_a_backup_to_the_library(service):
    before = {status["id"] for status in service.client.campaigns()}
    assert service.cli("restore", FOLDER / "falcon.zip").returncode == 0
    assert "already has" in service.cli("restore", FOLDER / "falcon.zip").stderr
    (restored,) = {status["id"] for status in service.client.campaigns()} - before
    lapsed = fairloop.Campaign.load(FOLDER / "falcon.zip")  # by today's clock, as on the service
    assert finish(service.client.campaign(restored), "falcon") == finish(lapsed, "falcon")

    expected = EXPECTED["campaigns"]["falcon"]
    assert_whole(
        fairloop.Campaign.load(FOLDER / "backup.zip", campaign=expected["id"], clock=clock), "falcon", expected
    )
