"""Changing, listing and deleting campaigns over HTTP."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
from prometheus_client.parser import text_string_to_metric_families

import fairloop
from fairloop.errors import InputError, NotFoundError, NotReadyError
from tests.people import SETTINGS, hide, people, play
from tests.running import eventually

TABLE, ANSWERS = hide(people(400))
FALCON = SETTINGS | {"strategy": "falcon"}


def test_changes_give_the_batches_and_the_models_of_the_library(service, tmp_path):
    def live(campaign):
        batches = play(campaign, ANSWERS)
        campaign.add_rows(TABLE[80:])
        eventually(lambda: campaign.status()["model"]["up_to_date"])  # the last, unanswered request brings no batch
        campaign.update(budget=60, max_gap=0.02, batch_size=8)
        return batches + play(campaign, ANSWERS)

    remote, local = (make(TABLE[:80], **FALCON, budget=30) for make in (service.client.create, fairloop.Campaign))
    batches = live(remote)
    assert [len(ids) for ids in batches] == [10, 10, 8, 8, 8, 8, 8]
    assert remote.status()["fairness"]["max_gap"] == 0.02
    assert batches == live(local)
    assert [entry["version"] for entry in remote.models()] == list(range(1, remote.status()["model"]["version"] + 1))
    (tmp_path / "first.json").write_bytes(remote.download("models/1"))
    scores = fairloop.Model.load(tmp_path / "first.json").predict_with_scores(TABLE)[1]
    assert scores == pytest.approx(
        fairloop.Campaign(TABLE[:80], **FALCON, budget=30).model.predict_with_scores(TABLE)[1]
    )
    with pytest.raises(NotFoundError, match="no model version 999"):
        remote.download("models/999")


def test_a_paused_campaign_takes_labels_and_a_waiting_poll_ends_on_resume(service):
    campaign = service.client.create(TABLE, **FALCON, budget=50)
    batch = campaign.ask()
    assert campaign.pause()["state"] == "paused"
    assert campaign.tell({name: ANSWERS[name] for name in batch.ids})["accepted"] == 10
    assert service.http("GET", campaign.path("/batch?wait=0.3")).headers["Fairloop-State"] == "paused"
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(service.http, "GET", campaign.path("/batch?wait=60"))
        campaign.resume()
        assert poll.result().status == 200


def test_an_expired_lease_goes_to_the_next_labeler_with_nobody_asking_for_it(service):
    campaign = service.client.create(TABLE[:70], **FALCON, budget=50)
    held = campaign.ask("ann", lease_seconds=1).ids
    eventually(lambda: campaign.status()["budget"]["in_flight"] == 0)
    assert sorted(campaign.ask("bob").ids) == sorted(held)


def test_labelers_who_poll_at_once_get_disjoint_rows(service):
    campaign = service.client.create(TABLE, **FALCON, budget=300)
    with ThreadPoolExecutor(25) as pool:  # more than the selector serves in one turn
        ids = [name for batch in pool.map(campaign.ask, map(str, range(25))) for name in batch.ids]
    assert len(set(ids)) == len(ids) == 250


def test_a_burst_of_labels_brings_far_fewer_retrains(service):
    table, answers = hide(people(600))
    campaign = service.client.create(table, **FALCON, budget=500, validation=people(100, seed=1))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: campaign.tell({name: answers[name]}), table["id"][100:]))
    eventually(lambda: campaign.status()["model"]["up_to_date"])
    assert campaign.status()["rows"]["training"] == 560
    assert len(campaign.models()) < 200


def test_of_requests_that_add_the_same_ids_at_once_one_succeeds(service):
    campaign = service.client.create(TABLE[:100], **FALCON, budget=20)
    tables = [campaign.upload(TABLE[100:].assign(skill=skill)) for skill in range(4)]

    def add(table_id):
        return service.http("POST", campaign.path("/rows"), json={"table": table_id}).status

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(add, tables))
    assert sorted(answers) == [200, 422, 422, 422]
    assert add(tables[answers.index(200)]) == 200
    assert campaign.status()["rows"]["unlabeled"] == 340


def test_sending_a_new_campaign_again_starts_no_second(service):
    body = FALCON | {"table": service.client.upload(TABLE), "budget": 5}
    ids = [
        service.http("POST", "/v1/campaigns", json=body, headers={"Idempotency-Key": key}).json()["id"] for key in "aab"
    ]
    assert ids[0] == ids[1] != ids[2]
    assert [status["id"] for status in service.client.campaigns()[:2]] == [ids[2], ids[0]]


def stored_tables(service):
    return {path.name.split(".")[0] for path in (service.folder / "tables").iterdir()}


def test_deleting_takes_all_data_but_spares_a_table_that_another_campaign_uses(service):
    client, before = service.client, stored_tables(service)
    shared = client.upload(TABLE[:200])
    body = FALCON | {"table": shared, "budget": 40}
    doomed = client.campaign(
        client.call("POST", "/v1/campaigns", json=body | {"test": client.upload(people(50))})["id"]
    )
    other = client.campaign(client.call("POST", "/v1/campaigns", json=body)["id"])
    doomed.add_rows(TABLE[200:])
    play(doomed, ANSWERS, 2)
    key = doomed.create_key("ann")
    doomed.pause()
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(service.http, "GET", doomed.path("/batch?wait=60"))
        doomed.delete()
        assert poll.result().status == 404
    assert service.http("GET", doomed.path("/batch"), token=key).status == 401
    for call in (doomed.status, doomed.delete, lambda: doomed.tell({"0-0100": "yes"})):
        with pytest.raises(NotFoundError):
            call()
    assert redis.Redis.from_url((service.folder / "redis.url").read_text()).keys(f"*{doomed.id}*") == []
    assert stored_tables(service) - before == {shared}
    assert len(play(other, ANSWERS)) == 4
    with pytest.raises(NotReadyError, match=other.id):
        client.call("DELETE", f"/v1/tables/{shared}")
    other.delete()
    assert stored_tables(service) == before


def test_a_refused_campaign_leaves_no_table_behind(service):
    before = stored_tables(service)
    with pytest.raises(InputError, match="gender"):
        service.client.create(TABLE, validation=people(50), **FALCON | {"sensitive": ["gender"]}, budget=5)
    assert stored_tables(service) == before


def test_metrics_agree_with_the_status(service):
    campaign = service.client.create(TABLE, **FALCON, budget=30)
    play(campaign, ANSWERS)
    families = text_string_to_metric_families(service.http("GET", "/metrics").data.decode())
    samples = [sample for family in families for sample in family.samples]
    found = {sample.name: sample.value for sample in samples if sample.labels.get("campaign") in (campaign.id, None)}
    assert found["fairloop_labels_total"] == found["fairloop_budget_size_labels"] == 30
    parts = [each for each in samples if each.name == "fairloop_budget_labels" and campaign.id in each.labels.values()]
    assert sum(part.value for part in parts) == 30
    assert found["fairloop_gap"] == pytest.approx(campaign.status()["fairness"]["gap"])
    assert found["fairloop_retrain_seconds_count"] >= len(campaign.models())
    assert found["fairloop_retrain_seconds_sum"] > 0
    assert "fairloop_queue_lag_seconds" in found
    logged = [json.loads(line) for line in service.log.splitlines() if campaign.id in line]
    assert logged[0].items() >= {"service": "gateway", "level": "info", "change": "started"}.items()
