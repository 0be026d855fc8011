"""Any vendor over HTTP: polling, signed push and signed callbacks, through the real services."""

import base64
import hmac
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import redis
import urllib3
from standardwebhooks import Webhook

from fairloop import Client
from fairloop.broker.connection import PREFIX, campaign_key
from fairloop.cli.supervisor import free_port
from fairloop.errors import InputError
from fairloop.store.outbox import Outbox
from fairloop.vendors import signing
from tests.people import SETTINGS, hide, people, play
from tests.processes.vendors import adult
from tests.processes.vendors.adult import answers_of
from tests.running import FAIRLOOP, TOKEN, eventually, serving
from tests.vendors.receiver import CONTINUE, answering, receiving

SECRET = signing.new_secret()
TABLE, ANSWERS = hide(people(300))


def start(service, **settings):
    return service.client.create(TABLE, **SETTINGS, **{"budget": 20, "strategy": "random"} | settings)


def connect(campaign, url, **options):
    return campaign.call("POST", campaign.path("/connections/webhook"), json={"url": url, "secret": SECRET} | options)


def status_of(campaign):
    (connection,) = campaign.call("GET", campaign.path("/connections"))["connections"]
    return connection


def retry(campaign):
    campaign.request("POST", campaign.path(f"/connections/{status_of(campaign)['id']}/retry"))


def messages(receiver, kind=None):
    verified = [Webhook(SECRET).verify(body, headers) for headers, body in list(receiver.received)]
    return [message["data"] if kind else message["type"] for message in verified if kind in (None, message["type"])]


def signed(name, body, secret=SECRET, age=0):
    """Headers by the words of docs/vendors.md, not by the library."""
    now = int(time.time()) - age
    digest = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), f"{name}.{now}.".encode() + body, "sha256")
    signature = f"v1,{base64.b64encode(digest).decode()}"
    return {"webhook-id": name, "webhook-timestamp": str(now), "webhook-signature": signature}


def call_back(url, name, body, secret=SECRET, age=0):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return urllib3.request("POST", url, body=body, headers=signed(name, body, secret, age), retries=False, timeout=60)


def submitted(labels):
    return {"type": "labels.submitted", "data": {"labels": [{"id": i, "label": label} for i, label in labels.items()]}}


def labeling(answers):
    def respond(_method, _path, headers, body):
        message = Webhook(SECRET).verify(body, headers)
        if message["type"] != "batch.created":
            return 204
        batch = message["data"]
        labels = submitted({item["id"]: answers[item["id"]] for item in batch["items"]})
        return call_back(batch["callback_url"], headers["webhook-id"], labels).status

    return respond


def redis_of(service):
    return redis.Redis.from_url((service.folder / "redis.url").read_text(), protocol=2)


def test_a_whole_adult_campaign_by_push(service):
    campaign = adult.start(service, budget=300, batch_size=30)
    with receiving(labeling(adult.scenario().answers)) as vendor:
        connect(campaign, vendor.url)
        eventually(lambda: messages(vendor, "campaign.finished"))
    assert messages(vendor) == ["batch.created"] * 10 + ["campaign.finished"]
    adult.assert_whole(campaign, 300)
    adult.assert_nothing_sensitive(b"".join(body for _, body in vendor.received[:-1]))
    assert messages(vendor, "campaign.finished") == [
        {"campaign": campaign.id, "labeler": "vendor", "reason": "The budget is spent."}
    ]


def test_a_whole_adult_campaign_by_polling_with_a_key(service):
    campaign = adult.start(service, budget=300, batch_size=30)
    vendor, received = Client(service.url, campaign.create_key("acme"), campaign.id), b""
    while (answer := vendor.request("GET", vendor.path("/batch"), allow=(410,))).status != 410:
        received += answer.data
        if answer.status == 200:
            vendor.tell({item["id"]: adult.scenario().answers[item["id"]] for item in answer.json()["items"]})
    adult.assert_whole(campaign, 300)
    adult.assert_nothing_sensitive(received)


def example(name):
    page = (Path(__file__).parents[3] / "docs" / "vendors.md").read_text()
    return [sys.executable, "-c", re.search(rf"```python\n(# {name}:.*?)```", page, re.DOTALL)[1]]


def test_the_polling_example_finishes_a_campaign(service):
    campaign = start(service)
    env = os.environ | {"CAMPAIGN_URL": service.url + campaign.path(), "KEY": campaign.create_key("acme")}
    subprocess.run(example("poll.py"), env=env, check=True, timeout=100)
    assert list(answers_of(campaign).values()) == ["no"] * 20


def test_the_push_example_finishes_a_campaign_that_the_command_connects(service):
    campaign, port = start(service), free_port()
    vendor = subprocess.Popen(example("push.py"), env=os.environ | {"SECRET": SECRET, "PORT": str(port)})
    try:
        command = [*FAIRLOOP, "connect", "webhook", campaign.id, f"http://127.0.0.1:{port}/in", "--labeler", "acme"]
        env = service.env | {"FAIRLOOP_WEBHOOK_SECRET": SECRET}
        printed = subprocess.run(command, env=env, check=True, capture_output=True, text=True, timeout=100).stdout
        eventually(lambda: status_of(campaign)["messages"]["delivered"] == 3)
    finally:
        vendor.kill()
        vendor.wait()
    assert status_of(campaign)["callback_url"] in printed
    assert SECRET not in printed
    assert list(answers_of(campaign).values()) == ["no"] * 20


def test_callbacks_count_once_and_bad_ones_store_nothing(service):
    campaign = start(service)
    with receiving() as vendor:
        connect(campaign, vendor.url)
        (batch,) = eventually(lambda: messages(vendor, "batch.created"))
        url, first, second = batch["callback_url"], batch["items"][0]["id"], batch["items"][1]["id"]
        unsent = next(row_id for row_id in reversed(ANSWERS) if row_id not in {item["id"] for item in batch["items"]})
        good = submitted({first: "yes"})
        assert call_back(url, "a", good, secret=signing.new_secret()).status == 401
        assert call_back(url, "a", good, age=600).status == 401
        assert urllib3.request("POST", url, json=good).status == 401
        assert call_back(url[:-1], "a", good).status == 404
        assert call_back(url, "a" * 201, good).status == 422
        for bad in (
            b"{",
            b"\xff",
            [],
            {"type": 3},
            {"type": "labels.submitted"},
            {"type": "labels.submitted", "data": {"labels": [{"id": first}]}},
            {"type": "labels.submitted", "data": {"labels": "yes"}},
            {"type": "labels.withdrawn", "data": {"ids": first}},
            submitted({first: "yes", second: "maybe"}),
            submitted({first: ["yes"]}),
            submitted({unsent: "yes"}),
        ):
            assert call_back(url, "a", bad).status == 422, bad
        assert call_back(url, "new", {"type": "invoice.paid", "data": 5}).json()["ignored"]
        assert campaign.status()["budget"]["spent"] == 0

        assert call_back(url, "a", good).json() == {"accepted": 1, "duplicates": 0}
        assert call_back(url, "b", submitted({first: "no", second: "no"})).json() == {"accepted": 2, "duplicates": 0}
        assert call_back(url, "a", good).json() == {"accepted": 0, "duplicates": 1}
        assert call_back(url, "c", {"type": "labels.withdrawn", "data": {"ids": [second]}}).json()["accepted"] == 1
        assert call_back(url, "b", submitted({first: "no", second: "no"})).json()["accepted"] == 0
        assert answers_of(campaign) == {first: "no"}
        assert campaign.status()["budget"]["spent"] == 2
        campaign.delete()


def test_a_vendor_that_is_down_for_a_while_loses_nothing(service):
    campaign = start(service)
    with receiving(lambda *_: None) as vendor:
        connect(campaign, f"{vendor.url}/hidden-path?key=hidden-key")
        eventually(lambda: status_of(campaign)["state"] == "failing")
        vendor.respond = lambda *_: (503, {"Retry-After": "600"}, b"")
        eventually(lambda: "503" in status_of(campaign)["error"])
        shown = service.cli("connect", "status", campaign.id)
        assert shown.returncode == 1
        assert "answered 503" in shown.stdout
        attempts = len(vendor.received)
        assert attempts == status_of(campaign)["failures"]
        vendor.respond = labeling(ANSWERS)
        retry(campaign)
        eventually(lambda: status_of(campaign)["messages"]["delivered"] == 3)
    assert len({(headers["webhook-id"], body) for headers, body in vendor.received[: attempts + 1]}) == 1
    assert len(answers_of(campaign)) == 20
    assert status_of(campaign)["error"] is None
    for secret in ("hidden", SECRET.removeprefix("whsec_")):
        assert secret not in service.log + shown.stdout + json.dumps(status_of(campaign))


def test_a_vendor_that_hangs_blocks_no_one_and_its_rows_go_to_others(service):
    campaign, other, recovered = start(service, budget=30), start(service), threading.Event()
    with receiving(lambda *_: recovered.wait(100) and 204) as hung, receiving(labeling(ANSWERS)) as quick:
        connect(campaign, hung.url, lease_seconds=2)
        (held,) = eventually(lambda: messages(hung, "batch.created"))
        connect(other, quick.url)
        eventually(lambda: messages(quick, "campaign.finished"))
        assert sum(map(len, play(campaign, ANSWERS))) == 30
        assert campaign.status()["batches"] == 4
        recovered.set()
        eventually(lambda: messages(hung, "campaign.finished"))
    assert messages(hung) == ["batch.created", "batch.expired", "campaign.finished"]
    assert messages(hung, "batch.expired")[0]["ids"] == [item["id"] for item in held["items"]]
    late = next(item["id"] for item in held["items"] if item["id"] not in answers_of(campaign))
    assert call_back(held["callback_url"], "late", submitted({late: "yes"})).json()["accepted"] == 1
    assert campaign.status()["budget"]["extra"] == 1


def test_a_receiver_whose_answer_never_ends_is_cut_off_and_holds_up_no_other(service):
    flooded, other = start(service), start(service)
    with answering(b"", CONTINUE * 100, 0) as endless, receiving(labeling(ANSWERS)) as quick:
        connect(flooded, endless)
        connect(other, quick.url)
        eventually(lambda: messages(quick, "campaign.finished"))
        status = eventually(lambda: (found := status_of(flooded))["error"] and found)
    assert (status["state"], status["messages"]["waiting"]) == ("failing", 1)
    flooded.delete()


def test_a_listener_hears_events_and_a_removed_vendor_gives_its_batch_back(service):
    campaign = start(service)
    with receiving() as listener, receiving() as vendor:
        connect(campaign, listener.url, labeler="listener", batches=False)
        made = connect(campaign, vendor.url, secret=None, size=4)
        ((headers, body),) = eventually(lambda: vendor.received)
        assert len(Webhook(made["secret"]).verify(body, headers)["data"]["items"]) == 4
        assert connect(campaign, vendor.url, secret=None)["secret"] is None
        assert campaign.status()["budget"]["in_flight"] == 4
        campaign.request("DELETE", campaign.path(f"/connections/{made['id']}"))
        assert campaign.status()["budget"]["in_flight"] == 0
        campaign.pause()
        eventually(lambda: messages(listener, "campaign.paused"))
        campaign.resume()
        eventually(lambda: messages(listener, "campaign.resumed"))
        assert messages(listener) == ["campaign.paused", "campaign.resumed"]
        assert len(vendor.received) == 1
        campaign.delete()
    store = redis_of(service)
    eventually(lambda: not any(campaign.id.encode() in duty for duty in store.zrange(f"{PREFIX}:duties", 0, -1)))
    eventually(lambda: not store.keys(f"{PREFIX}:*{campaign.id}*"))


def test_an_outbox_needs_no_campaign_and_one_refused_message_holds_up_no_other(service):
    outbox = Outbox(redis_of(service), f"{PREFIX}:test:outbox")
    outbox.send("before", {})
    with receiving(lambda *_: 410) as receiver, receiving() as elsewhere:
        outbox.open(receiver.url, SECRET)
        outbox.send("stale", {}, until=1)
        for kind in ("refused", "second", "third"):
            outbox.send(kind, {})
        eventually(lambda: outbox.status()["disabled"])
        receiver.respond = lambda *request: (307, {"Location": elsewhere.url}, b"") if b"refused" in request[3] else 200
        for failures in (2, 3, 4):
            outbox.retry()
            eventually(lambda failures=failures: len(receiver.received) >= failures and outbox.status()["retry_at"])
        outbox.retry()
        eventually(lambda: outbox.status()["delivered"] == 2)
        assert messages(receiver)[:6] == ["refused"] * 4 + ["second", "third"]
        assert not elsewhere.received
        outbox.open(elsewhere.url, SECRET)
        eventually(lambda: not outbox.waiting())
    assert messages(elsewhere) == ["refused"]
    assert outbox.status()["expired"] == 1
    outbox.close()
    assert outbox.status() is None


@contextmanager
def second_trainer(service):
    log = service.folder.parent / "second-trainer.log"
    with log.open("w") as file:
        trainer = subprocess.Popen([*FAIRLOOP, "trainer"], env=service.env, stdout=file, stderr=file)
    try:
        eventually(lambda: "Ready" in log.read_text(), 150)
        yield
    finally:
        trainer.send_signal(signal.SIGTERM)
        trainer.wait(60)


def test_messages_outlive_a_restart_and_two_trainers_send_each_once(tmp_path):
    with receiving(lambda *_: (503, {"Retry-After": "600"}, b"")) as vendor:
        with serving(tmp_path / "data") as service:
            campaign = start(service, budget=40)
            connect(campaign, vendor.url)
            eventually(lambda: status_of(campaign)["error"])
        with serving(tmp_path / "data") as service, second_trainer(service):
            campaign = Client(service.url, TOKEN, campaign.id)
            assert status_of(campaign)["messages"]["waiting"] == 1
            vendor.respond = lambda *_: time.sleep(0.4) or 204  # long enough for both trainers to see it due
            retry(campaign)
            for number in range(1, 5):
                batch = eventually(lambda number=number: messages(vendor, "batch.created")[number:])[0]
                campaign.tell({item["id"]: ANSWERS[item["id"]] for item in batch["items"]}, "vendor")
            eventually(lambda: messages(vendor, "campaign.finished"))
            # A trainer that is stopped before it has the answer rightly leaves the message to the other.
            eventually(lambda: not status_of(campaign)["messages"]["waiting"])
    names = [headers["webhook-id"] for headers, _ in vendor.received]
    assert names[0] == names[1]
    assert len(names[1:]) == len(set(names)) == 5


def test_only_the_operator_connects_and_a_weak_secret_is_refused(service):
    campaign = start(service)
    with receiving() as vendor:
        with pytest.raises(InputError, match="24 to 64 bytes"):
            connect(campaign, vendor.url, secret="whsec_c2hvcnQ=")
        key = campaign.create_key("acme")
        assert service.http("POST", campaign.path("/connections/webhook"), key, json={"url": vendor.url}).status == 403
    assert service.http("GET", campaign.path("/connections"), key).status == 403
    assert service.http("GET", campaign.path("/labelers"), key).status == 403
    assert campaign.call("GET", campaign.path("/connections")) == {"connections": []}


def test_a_new_secret_overlaps_with_the_old_for_a_day_and_may_be_unpadded(service):
    campaign, new = start(service), signing.new_secret()
    with receiving() as vendor, receiving() as other:
        made = connect(campaign, vendor.url)
        eventually(lambda: vendor.received)
        for _ in range(2):
            connect(campaign, vendor.url, secret=new.rstrip("="))
        campaign.pause()
        ((headers, body),) = eventually(lambda: vendor.received[1:])
        assert Webhook(SECRET).verify(body, headers) == Webhook(new).verify(body, headers)

        def statuses():
            return [call_back(made["callback_url"], "a", {"type": "x"}, secret).status for secret in (SECRET, new)]

        assert statuses() == [202, 202]
        with redis_of(service) as store:
            outbox = campaign_key(campaign.id, f"outbox:{made['id']}")
            assert float(store.hget(outbox, "old_until")) == pytest.approx(time.time() + 86_400, abs=600)
            store.hset(outbox, "old_until", time.time())
        assert statuses() == [401, 202]
        connect(campaign, other.url)
        assert statuses() == [202, 401], "another receiver shares no secret with the one before"
        campaign.delete()
