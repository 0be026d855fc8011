"""Each service as a process of its own, killed, frozen and starved."""

import http.client
import json
import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import fairloop
from benchmarks import kills
from benchmarks.refusals import TOO_LARGE, cap_memory
from fairloop.broker.connection import campaign_key
from fairloop.errors import InputError, NotReadyError
from fairloop.limits import MAX_JSON_BYTES, MAX_UPLOAD_BYTES
from fairloop.store.leases import TRAINER, Task
from tests.people import SETTINGS, hide, people, play
from tests.running import FAIRLOOP, TOKEN, Cluster, eventually
from tests.vendors.receiver import receiving

TABLE, ANSWERS = hide(people())
FALCON = SETTINGS | {"strategy": "falcon", "budget": 60, "validation": people(200, seed=1)}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("faults") / "data") as running:
        yield running.start(*kills.PROCESSES)


@pytest.fixture(scope="module")
def undisturbed():
    return play(fairloop.Campaign(TABLE, **FALCON), ANSWERS)


def is_trained(cluster, campaign):
    return not any(cluster.redis.zscore(key, campaign.id) for key in TRAINER.keys[:2])


def test_kills_lose_no_label_charge_none_twice_and_change_no_batch(cluster):
    found, _ = kills.run(cluster, ["redis", "trainer", "gateway", "redis", "selector"])
    faults = ("lost", "wrongly_charged", "bought_twice", "rewarded_twice", "batches_changed")
    assert {name: found[name] for name in faults} == dict.fromkeys(faults, 0)
    assert min(found["labels"], found["rewards"], found["batches_compared"]) > 5


def test_health_commands(cluster):
    commands = [[*FAIRLOOP, "health", name, "--port", str(cluster.ports["gateway"])] for name in kills.PROCESSES[1:]]
    assert [check.wait() for check in [subprocess.Popen(each, env=cluster.env) for each in commands]] == [0, 0, 0]
    elsewhere = cluster.env | {"FAIRLOOP_REDIS_URL": f"{cluster.env['FAIRLOOP_REDIS_URL']}?db=5"}
    assert subprocess.run(commands[1], env=elsewhere, capture_output=True).returncode == 1


def test_lost_wake_ups_change_nothing(cluster, undisturbed):
    campaign, batches = cluster.client.create(TABLE, **FALCON), []
    workers = [cluster.processes[name] for name in ("trainer", "selector")]
    while batch := campaign.ask():
        for worker in workers:
            os.killpg(worker.pid, signal.SIGSTOP)
        cluster.redis.client_kill_filter(_type="pubsub")
        campaign.tell({name: ANSWERS[name] for name in batch.ids})
        for worker in workers:
            os.killpg(worker.pid, signal.SIGCONT)
        batches.append(batch.ids)
    assert batches == undisturbed


def test_a_frozen_trainer_that_wakes_later_commits_nothing(cluster):
    table, answers = hide(people(3500), seed_rows=3000)
    settings = FALCON | {"learner": "mlp", "strategy": "entropy", "budget": 20}
    campaign, frozen = cluster.client.create(table, **settings), cluster.processes["trainer"]
    batches = [campaign.ask().ids]
    eventually(lambda: is_trained(cluster, campaign))
    campaign.tell({name: answers[name] for name in batches[0]})
    eventually(lambda: cluster.redis.zscore(TRAINER.keys[1], campaign.id))  # the fit takes far longer
    os.killpg(frozen.pid, signal.SIGSTOP)
    cluster.start("trainer 2")
    batches += play(campaign, answers)
    events = cluster.redis.llen(campaign_key(campaign.id, "log"))
    os.killpg(frozen.pid, signal.SIGCONT)
    eventually(lambda: any("Lost the lease" in line and campaign.id in line for line in cluster.log.splitlines()))
    cluster.kill("trainer 2")
    assert cluster.redis.llen(campaign_key(campaign.id, "log")) == events
    assert batches == play(fairloop.Campaign(table, **settings), answers)


def post_label(cluster, campaign, row):
    return cluster.http("POST", campaign.path("/labels"), json={"labels": [{"id": TABLE["id"][row], "label": "no"}]})


def stop_redis(cluster):
    cluster.kill("redis")


def fill_its_memory(cluster):
    cluster.redis.config_set("maxmemory", 1)


def fill_its_disk(cluster):
    """A file size limit fails Redis's writes as a full disk would."""
    cluster.kill("redis")
    cluster.launch("redis", restore_signals=False)
    eventually(lambda: cluster.is_up("redis"))
    resource.prlimit(cluster.processes["redis"].pid, resource.RLIMIT_FSIZE, (1, 1))


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@pytest.mark.parametrize("harm", [stop_redis, fill_its_memory, fill_its_disk])
def test_a_label_that_redis_cannot_store_gets_503_and_the_client_sends_it_again(cluster, harm):
    campaign = cluster.client.create(TABLE, **FALCON)
    assert post_label(cluster, campaign, 100).status == 202
    harm(cluster)
    refused = post_label(cluster, campaign, 101)
    assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    assert [cluster.http("GET", path).status for path in ("/healthz", "/readyz")] == [200, 503]
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(campaign.tell, {TABLE["id"][101]: "no"})
        if "redis" in cluster.processes:
            cluster.kill("redis")
        cluster.start("redis")
        assert sending.result() == {"accepted": 1, "duplicates": 0}
    assert campaign.status()["budget"]["spent"] == 2
    assert len(campaign.ask().ids) == 10


def test_a_campaign_whose_training_fails_says_so_takes_labels_and_holds_up_no_other(cluster, undisturbed):
    broken = cluster.client.create(TABLE, **FALCON)
    batch = broken.ask()
    eventually(lambda: is_trained(cluster, broken))
    state = campaign_key(broken.id, "state")
    sound = cluster.redis.hget(state, "trained")
    cluster.redis.hset(state, "trained", json.dumps(json.loads(sound) | {"format": "a-private-value"}))
    broken.tell({name: ANSWERS[name] for name in batch.ids[:5]})
    eventually(lambda: broken.status()["state"] == "failed")
    assert broken.tell({name: ANSWERS[name] for name in batch.ids[5:]})["accepted"] == 5
    with pytest.raises(NotReadyError, match="a-private-value"):
        broken.ask()
    assert "The step failed" in cluster.log
    assert "a-private-value" not in cluster.log
    assert play(cluster.client.create(TABLE, **FALCON), ANSWERS) == undisturbed
    cluster.redis.hset(state, "trained", sound)
    Task(TRAINER).schedule(cluster.redis, broken.id)  # as when its pause is over
    eventually(lambda: broken.status()["state"] == "running")
    assert play(broken, ANSWERS) == undisturbed[1:]


def test_a_campaign_that_keeps_killing_its_trainer_is_set_aside(cluster):
    campaign = cluster.client.create(TABLE, **FALCON)
    eventually(lambda: is_trained(cluster, campaign))
    cluster.redis.hset(TRAINER.keys[2], f"attempt {campaign.id}", 5)
    post_label(cluster, campaign, 100)
    assert "died 5 times" in eventually(lambda: campaign.status()["state"] == "failed" and campaign.status()["reason"])
    post_label(cluster, campaign, 101)
    eventually(lambda: campaign.status()["state"] == "running")


def remove_its_table(cluster, campaign):
    (table_id,) = cluster.redis.smembers(campaign_key(campaign.id, "tables"))
    (cluster.folder / "tables" / f"{table_id.decode()}.1.arrow").unlink()


def spoil_its_log(cluster, campaign):
    cluster.redis.lset(campaign_key(campaign.id, "log"), 0, "{")


def spoil_its_measurement(cluster, campaign):
    cluster.redis.hset(campaign_key(campaign.id, "state"), "evidence", '{"format": 2}')


@pytest.mark.parametrize("harm", [remove_its_table, spoil_its_log, spoil_its_measurement])
def test_a_damaged_campaign_is_failed_harms_no_other_and_gives_its_labels(cluster, harm):
    campaign = cluster.client.create(TABLE, **SETTINGS, strategy="entropy", budget=10)
    (bought,) = play(campaign, ANSWERS)
    eventually(lambda: campaign.status()["model"]["up_to_date"] and is_trained(cluster, campaign))
    harm(cluster, campaign)
    cluster.redis.hset(campaign_key(campaign.id, "state"), "epoch", 1)  # as after a restart, nobody has it cached
    assert (campaign.status()["state"], campaign.status()["budget"]["spent"]) == ("failed", 10)
    assert {each["id"]: each["state"] for each in cluster.client.campaigns()}[campaign.id] == "failed"
    assert f'campaign="{campaign.id}",state="failed"' in cluster.http("GET", "/metrics").data.decode()
    lines = map(json.loads, cluster.client.request("GET", campaign.path("/labels?format=jsonl")).data.splitlines())
    exported = {line["id"] or TABLE["id"][line["row"]]: line["label"] for line in lines}
    assert exported.items() >= {name: ANSWERS[name] for name in bought}.items()
    campaign.delete()


def test_a_running_service_stops_answering_when_redis_comes_back_with_less(cluster):
    campaign = cluster.client.create(TABLE, **FALCON)
    assert post_label(cluster, campaign, 100).status == 202
    (log,) = (cluster.folder / "redis").rglob("*.incr.aof")
    size = log.stat().st_size
    assert post_label(cluster, campaign, 101).status == 202
    cluster.kill("redis")
    os.truncate(log, size)
    cluster.start("redis")
    for refused in (
        post_label(cluster, campaign, 101),
        post_label(cluster, campaign, 102),
        cluster.http("POST", campaign.path("/predictions"), json={"rows": [{"skill": 1}]}),
        cluster.http("GET", "/readyz"),
    ):
        assert refused.status == 503
        assert "accept-loss" in refused.json()["detail"]
    assert "without the last 1 change" in cluster.cli("accept-loss").stdout
    assert campaign.status()["budget"]["spent"] == 1
    assert campaign.tell({TABLE["id"][101]: "no"}) == {"accepted": 1, "duplicates": 0}


def on_disk(cluster, text):
    return [path.name for path in cluster.folder.rglob("*") if path.is_file() and text in path.read_bytes()]


def test_deleting_leaves_nothing_on_disk_not_even_of_a_killed_upload(cluster):
    table = TABLE.assign(note=["a-private-note", "another-note"] * (len(TABLE) // 2))
    campaign = cluster.client.create(table, **SETTINGS, strategy="entropy", budget=10)
    with receiving() as receiver:
        body = {"url": receiver.url, "labeler": "vendor"}
        secret = cluster.client.call("POST", campaign.path("/connections/webhook"), json=body)["secret"].encode()
        eventually(lambda: receiver.received)
        upload = http.client.HTTPConnection("127.0.0.1", cluster.ports["gateway"])
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Length": 2**30}
        upload.request("POST", "/v1/tables", b"an-uploaded-row\n" * 200_000, headers)
        eventually(lambda: on_disk(cluster, b"an-uploaded-row"))
        (worker,) = psutil.Process(cluster.processes["gateway"].pid).children()
        worker.kill()
        upload.close()
        assert on_disk(cluster, secret)
        campaign.status()  # which waits for the new worker
        campaign.delete()
    assert [on_disk(cluster, text) for text in (secret, b"a-private-note", b"an-uploaded-row")] == [[], [], []]


@pytest.mark.parametrize(("path", "most"), [("/v1/tables", MAX_UPLOAD_BYTES), ("/v1/campaigns", MAX_JSON_BYTES)])
def test_a_body_past_its_limit_is_refused_before_it_is_sent(cluster, path, most):
    connection = http.client.HTTPConnection("127.0.0.1", cluster.ports["gateway"], timeout=60)
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json", "Content-Length": most + 1}
    connection.request("POST", path, headers=headers)
    response = connection.getresponse()
    assert response.status == 413
    assert f"{most // 2**20:,} MiB" in json.load(response)["detail"]
    connection.close()


def repeated(item, times, name="labels"):
    return b'{"%s":[%s]}' % (name.encode(), (item + b",") * (times - 1) + item)


JUNK = {
    "wrong members": (lambda: repeated(b'{"row":"0-0100","answer":"yes"}', 100_000), 422),
    "unknown labels": (lambda: repeated(b'{"id":"nobody","label":"perhaps"}', 100_000), 422),
    "one huge label": (lambda: repeated(b'{"id":"nobody","label":"%s"}' % (b"x" * 2**23), 1), 422),
    "unknown members": (lambda: json.dumps({str(name): 0 for name in range(200_000)}).encode(), 422),
    "empty objects": (lambda: repeated(b"{}", 5 * 2**20), 413),
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_junk_gets_a_short_refusal_under_a_memory_cap_and_writes_nothing(cluster):
    campaign = cluster.client.create(TABLE, **FALCON)
    eventually(lambda: campaign.status()["model"]["up_to_date"])
    (worker,) = psutil.Process(cluster.processes["gateway"].pid).children()
    worker.rlimit(psutil.RLIMIT_DATA, (worker.memory_info().data + 400 * 2**20,) * 2)
    events, as_json = cluster.redis.llen(campaign_key(campaign.id, "log")), {"Content-Type": "application/json"}
    sent = [("/labels", campaign.create_key(name), make(), status) for name, (make, status) in JUNK.items()]
    empty = repeated(b"{}", 21 * 2**20, "rows")
    sent += [(path, TOKEN, empty, 413) for path in ("/labels", "/predictions", "/stream")]
    sent += [("/predictions", TOKEN, repeated(b"0", 2**24, "rows"), 422)]
    for path, token, body, status in sent:
        response = cluster.http("POST", campaign.path(path), token, as_json, body=body)
        assert (response.status, len(response.data) < 20_000) == (status, True), response.data[:300]
        assert "memory" not in response.json()["detail"]
    assert cluster.redis.llen(campaign_key(campaign.id, "log")) == events


def test_the_cells_of_rows_and_commas_in_text_do_not_count_as_json_values(cluster):
    campaign = cluster.client.create(TABLE, **FALCON)
    eventually(lambda: campaign.status()["model"]["version"])
    rows = TABLE[:100].drop(columns="hired").to_dict("records")
    expected = campaign.predict(rows)["labels"]
    wide = [row | dict.fromkeys("abcdefghij", 0) for row in rows]
    assert campaign.predict(wide * 400)["labels"] == expected * 400
    with pytest.raises(InputError, match="No row has this id"):
        campaign.tell({'\\",[{' * 400_000: "yes"})


def test_a_key_that_sends_much_junk_is_slowed_and_no_other(cluster):
    campaign = cluster.client.create(TABLE, **FALCON)
    careless, careful = (campaign.create_key(name) for name in ("careless", "careful"))
    started, body = time.monotonic(), b" " * 15 * 2**20
    cluster.http("POST", campaign.path("/labels"), careless, {"Content-Type": "application/json"}, body=body)
    with ThreadPoolExecutor() as pool:
        slowed = pool.submit(cluster.http, "POST", campaign.path("/labels"), careless, json={"labels": []})
        assert cluster.http("POST", campaign.path("/labels"), careful, json={"labels": []}).status == 202
        assert not slowed.done()
        assert slowed.result().status == 202
    assert time.monotonic() - started > 2


@pytest.fixture(scope="module")
def capped(cluster):
    """The cap stays, and leaves too little to train with, so the tests that use this come last."""
    cluster.kill("trainer")
    cluster.env["FAIRLOOP_MAX_PROCESSES"] = "1"  # so that no new process, without the cap, takes an upload
    processes = cap_memory(cluster.start("trainer"))
    yield cluster
    assert all(process.is_running() for process in processes)


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@pytest.mark.parametrize("kind", [kind for kind in TOO_LARGE if kind != "bytes"])  # that one unpacks 8 GiB
def test_a_table_past_a_limit_is_refused_under_a_memory_cap(capped, kind):
    response = capped.http("POST", "/v1/tables", body=TOO_LARGE[kind]())
    assert response.status == 413, response.data[:300]
    assert "'s memory" not in response.json()["detail"]
