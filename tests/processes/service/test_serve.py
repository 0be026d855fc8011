"""`fairloop serve`, and moving its data to a new server."""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import threading

import psutil
import pytest
import redis

import fairloop
from fairloop.broker.connection import PREFIX, connect
from fairloop.cli.supervisor import Supervisor, gateway_answers, running_redis
from fairloop.store.acknowledged import Acknowledged
from fairloop.store.process import check_at_start
from tests.people import SETTINGS, hide, people, play
from tests.running import FAIRLOOP, Cluster, environment, eventually, serving

TABLE, ANSWERS = hide(people())
FALCON = SETTINGS | {"strategy": "falcon", "budget": 80, "validation": people(200, seed=1)}


def run(env, *arguments):
    done = subprocess.run([*FAIRLOOP, *map(str, arguments)], env=env, capture_output=True, text=True, timeout=100)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout + done.stderr


def private_redis(service):
    return redis.Redis.from_url((service.folder / "redis.url").read_text())


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def contents(client):
    return [
        client.get(f"{PREFIX}:a:string"), client.hgetall(f"{PREFIX}:a:hash"), client.smembers(f"{PREFIX}:a:set"),
        client.lrange(f"{PREFIX}:a:list", 0, -1), client.zrange(f"{PREFIX}:a:zset", 0, -1, withscores=True),
        client.xrange(f"{PREFIX}:a:stream"), client.ttl(f"{PREFIX}:a:string") > 0,
    ]  # fmt: skip


def test_a_campaign_outlives_kills_ctrl_c_and_a_move_to_a_new_server(tmp_path):
    local, backup = fairloop.Campaign(TABLE[:400], **FALCON), tmp_path / "backup.zip"
    expected = play(local, ANSWERS, 2)
    local.add_rows(TABLE[400:])
    expected += play(local, ANSWERS)
    with serving(tmp_path / "old") as old:
        campaign, supervisor = old.client.create(TABLE[:400], **FALCON), psutil.Process(old.process.pid)
        batches, key = play(campaign, ANSWERS, 2), campaign.create_key("default")
        eventually(lambda: campaign.status()["model"]["up_to_date"])
        campaign.add_rows(TABLE[400:])
        assert "Another `fairloop serve`" in run(old.env, "serve", "--port", 0)[1]
        for child in supervisor.children():
            child.kill()
        batches += play(campaign, ANSWERS, 2)
        batches.append((open_batch := campaign.ask()).ids)
        campaign.tell({name: ANSWERS[name] for name in open_batch.ids[:4]})
        writes = private_redis(old).pipeline().set(f"{PREFIX}:a:string", b"\xff\x00", ex=999)
        writes.hset(f"{PREFIX}:a:hash", "é", 1).sadd(f"{PREFIX}:a:set", 1, 2).rpush(f"{PREFIX}:a:list", 2, 1)
        writes.zadd(f"{PREFIX}:a:zset", {"a": 0.1}).xadd(f"{PREFIX}:a:stream", {"a": 1}).execute()
        kept, family = contents(private_redis(old)), supervisor.children(recursive=True)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGINT):
            old.process.send_signal(number)
        assert old.process.wait(60) == 0
        # The workers' own children have been killed by now, but the kernel may still be taking them down.
        eventually(lambda: not any(map(is_alive, family)), 5)
        assert not gateway_answers(old.url)
    assert run(old.env, "backup", backup) == (0, f"Wrote 1 campaign and 3 tables to {backup}.\n")
    assert backup.stat().st_mode & 0o077 == 0
    assert play(fairloop.Campaign.load(backup), ANSWERS) == [open_batch.ids[4:], *expected[5:]]

    with serving(tmp_path / "new") as new:
        for _ in range(2):  # the second time, every process has the campaign cached, with a longer log
            assert run(new.env, "restore", backup)[0] == 0
            moved = fairloop.Client(new.url, key, campaign.id)
            rest, *later = play(moved, ANSWERS)
            assert (rest, batches + later) == (open_batch.ids[4:], expected)
            assert contents(private_redis(new)) == kept
            new.client.campaign(campaign.id).delete()


@pytest.mark.parametrize("harm", [lambda log: os.truncate(log, 40), lambda log: shutil.rmtree(log.parents[1])])
def test_serve_refuses_to_start_on_less_than_it_acknowledged(tmp_path, monkeypatch, harm):
    monkeypatch.delenv("FAIRLOOP_REDIS_URL", raising=False)
    monkeypatch.setenv("FAIRLOOP_DATA_DIR", str(tmp_path / "data"))
    with running_redis(), connect() as client:
        Acknowledged(client).count_change()
        assert check_at_start()
    harm(*(tmp_path / "data").rglob("*.incr.aof"))
    code, said = run(environment(tmp_path / "data"), "serve", "--port", 0)
    assert code == 1
    assert "lost the last 1 of the changes" in said


def test_a_start_waits_for_the_port_and_the_lock_of_a_killed_serve(tmp_path, monkeypatch):
    monkeypatch.delenv("FAIRLOOP_REDIS_URL", raising=False)
    monkeypatch.setenv("FAIRLOOP_DATA_DIR", str(tmp_path))
    (tmp_path / "redis").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as taken, (tmp_path / "redis" / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        port = taken.getsockname()[1]
        threading.Timer(0.2, taken.close).start()
        threading.Timer(0.5, lock.close).start()
        with Supervisor(port=port, redis_only=True) as started:
            assert started.url.endswith(f":{port}")


def test_a_missing_redis_names_the_install_command(tmp_path):
    code, said = run(environment(tmp_path / "data", PATH=str(tmp_path)), "serve", "--port", 0)
    assert code == 1
    assert "apt-get install redis-server" in said


def test_a_backup_of_the_wrong_folder_does_not_replace_a_good_one(tmp_path):
    (backup := tmp_path / "backup.zip").write_text("earlier")
    assert "FAIRLOOP_DATA_DIR" in run(environment(tmp_path / "data"), "backup", backup)[1]
    assert backup.read_text() == "earlier"


def test_a_port_in_use_names_the_option(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, said = run(environment(tmp_path / "data"), "serve", "--port", taken.getsockname()[1])
    assert code == 1
    assert "--port" in said


@pytest.mark.parametrize(
    ("command", "option", "remedy"),
    [
        ("serve --port 0", "--appendfsync everysec", "appendfsync always"),
        ("gateway --port 0", "--maxmemory-policy allkeys-lru", "noeviction"),
        ("trainer", "--appendonly no", "appendonly yes"),
    ],
)
def test_no_service_starts_on_a_redis_that_could_lose_labels(tmp_path, command, option, remedy):
    with Cluster(tmp_path / "data", *option.split()) as cluster:
        code, said = run(cluster.start("redis").env, *command.split())
    assert code == 1
    assert remedy in said
