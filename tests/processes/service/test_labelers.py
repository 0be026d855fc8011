"""The labelers' stories with real keys, and what only the service can get wrong."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fairloop import Client
from fairloop.cli.supervisor import free_port
from fairloop.errors import InputError
from tests.campaign import test_labelers as stories
from tests.campaign.test_labelers import PLAIN, TABLE, about, cost
from tests.running import eventually

globals().update({name: story for name, story in vars(stories).items() if name.startswith("test_")})


class OverHttp:
    def __init__(self, service):
        self.service = service

    def start(self, table=TABLE, **settings):
        return self.service.client.create(table, **PLAIN | settings)

    def key(self, campaign, labeler):
        return Client(self.service.url, campaign.create_key(labeler), campaign.id)

    def lapse(self, campaign):
        eventually(lambda: not campaign.status()["budget"]["in_flight"])

    def revoke(self, campaign, labeler):
        campaign.revoke_key(next(key["id"] for key in campaign.keys() if key["labeler"] == labeler))  # noqa: SIM118

    def log_length(self, campaign):
        written = b"".join(path.read_bytes() for path in (self.service.folder / "redis").rglob("*.aof"))
        pushed = written.split(f"{campaign.id}:log\r\n".encode())[1:]
        return sum(b'"kind":"labels"' in part[:40] or b'"kind":"withdrawal"' in part[:40] for part in pushed)


@pytest.fixture
def place(service):
    return OverHttp(service)


def test_revoking_ends_a_waiting_poll_which_gets_no_batch(place, service):
    campaign = place.start(budget=10)
    campaign.ask("bob")
    token = campaign.create_key("ann")
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(service.http, "GET", campaign.path("/batch?wait=60"), token=token)
        eventually(lambda: len(campaign.labelers()["labelers"]) == 2)
        place.revoke(campaign, "ann")
        assert poll.result(20).status == 401
    campaign.release("bob")
    assert len(campaign.ask("cyd", wait=20).ids) == 10


def test_a_name_has_one_key_at_a_time(place):
    campaign = place.start()

    def invite(_):
        try:
            return campaign.create_key(" Zoë ")
        except InputError as error:
            return "has a key already" not in str(error)

    with ThreadPoolExecutor(6) as pool:
        assert sum(map(bool, pool.map(invite, range(6)))) == 1
    place.revoke(campaign, "Zoë")
    assert place.key(campaign, "Zoë").ask().ids


def test_one_answer_many_times_in_a_request_is_stored_once(place, service):
    campaign = place.start()
    body = {"labels": [{"id": campaign.ask().ids[0], "label": "yes"}] * 100_000}
    receipts = [service.http("POST", campaign.path("/labels"), json=body).json() for _ in range(2)]
    assert receipts == [{"accepted": 1, "duplicates": 99_999}, {"accepted": 0, "duplicates": 100_000}]
    assert (place.log_length(campaign), len(campaign.answers())) == (1, 1)


def test_a_dead_vendors_batch_can_be_released_and_it_gets_no_other(place):
    campaign = place.start(budget=10)
    closed = f"http://127.0.0.1:{free_port()}/"
    campaign.call("POST", campaign.path("/connections/webhook"), json={"url": closed, "labeler": "acme"})
    eventually(lambda: campaign.call("GET", campaign.path("/connections"))["connections"][0]["error"])
    assert campaign.release("acme") == 10
    time.sleep(0.5)
    assert len(campaign.ask("bob", wait=20).ids) == 10


def test_offers_with_the_same_rows_are_told_apart_by_a_key(place, service):
    table = TABLE.drop(columns="id")
    campaign = place.start(table[:100], id_column=None, stream_rate=1)
    body = {"rows": table[200:201].drop(columns="hired").to_dict("records")}
    answers = [
        service.http("POST", campaign.path("/stream"), json=body, headers={"Idempotency-Key": name}).json()["ids"]
        for name in "aba"
    ]
    assert answers == [["100"], ["101"], ["100"]]


def test_the_operators_commands(place, service):
    campaign = place.start()
    campaign.tell(dict.fromkeys(campaign.ask("ann").ids[:4], "no"), "ann")
    assert "6 rows" in service.cli("campaign", "release", campaign.id, "ann").stderr
    assert "4 answers" in service.cli("campaign", "set-aside", campaign.id, "ann", "--refund", "--yes").stderr
    shown = service.cli("campaign", "bounds", campaign.id, "ann", "--max-skips", 500, "--json").stdout
    assert json.loads(shown) == about(campaign, "ann")["bounds"]
    assert (json.loads(shown)["max_skips"], cost(campaign)) == (500, (0, 0))
