"""A Redis of the operator's own, with TLS and ACLs: it works, or the start names the cause."""

import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import quote

import pytest
import redis
from kombu.exceptions import OperationalError

from fairloop.broker.checks import _ACL
from fairloop.broker.connection import QUEUES
from fairloop.broker.queue import celery_app
from fairloop.cli.supervisor import free_port
from fairloop.errors import FairloopError
from fairloop.store.process import check_at_start
from tests.people import SETTINGS, hide, people, play
from tests.running import Cluster, eventually, serving

PASSWORD = "p@ss;w/ord#"
USERS = {
    "fairloop": _ACL,
    "no-info": f"{_ACL} -info",
    "no-channels": f"{_ACL} resetchannels",
    "no-scripts": f"{_ACL} -@scripting",
    "no-config": f"{_ACL} -config",
    "other-keys": f"{_ACL} resetkeys ~other:*",
}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("own"), free_port()
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=redis"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*make.split(), *names, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = f"--bind 127.0.0.1 --tls-port {port} --tls-cert-file {certificate} --tls-key-file {key} "
    with Cluster(folder / "data", *f"{tls} --tls-ca-cert-file {certificate} --tls-auth-clients no".split()) as cluster:
        cluster.start("redis")
        for user, rules in USERS.items():
            cluster.redis.execute_command("ACL SETUSER", user, "on", f">{PASSWORD}", *rules.split())
        cluster.places = {"at": f"{quote(PASSWORD, safe='')}@127.0.0.1:{port}", "port": port, "key": key}
        cluster.places |= {"trust": f"ssl_ca_certs={certificate}", "certificate": certificate}
        cluster.places["socket"] = cluster.env["FAIRLOOP_REDIS_URL"]
        yield cluster


@pytest.fixture
def use(own, monkeypatch, tmp_path):
    monkeypatch.setenv("FAIRLOOP_DATA_DIR", str(tmp_path))
    return lambda url: monkeypatch.setenv("FAIRLOOP_REDIS_URL", url.format(**own.places))


@contextmanager
def configured(own, name, value):
    before = own.redis.config_get(name)[name]
    own.redis.config_set(name, value)
    try:
        yield
    finally:
        own.redis.config_set(name, before)


def test_a_campaign_runs_over_tls_as_a_user_with_the_stated_rules(own, tmp_path):
    url = "rediss://fairloop:{at}?{trust}&db=2&health_check_interval=30&socket_timeout=10".format(**own.places)
    table, answers = hide(people())
    own.redis.acl_log_reset()
    with serving(tmp_path / "data", FAIRLOOP_REDIS_URL=url) as service:
        campaign = service.client.create(table, **SETTINGS, budget=20, strategy="entropy")
        assert len(play(campaign, answers)) == 2
        eventually(lambda: sum(client["cmd"] == "subscribe" for client in own.redis.client_list()) == 3)
        campaign.delete()
        assert "wake" not in service.log
        assert "stopped" not in service.log
    assert [entry["object"] for entry in own.redis.acl_log()] == []
    assert list(own.redis.info("keyspace")) == ["db2"]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("rediss://fairloop:{at}", "not trusted.*ssl_ca_certs"),
        ("rediss://fairloop:x@localhost:{port}?{trust}", "not trusted: Hostname mismatch"),
        ("rediss://fairloop:{at}?ssl_ca_certs={key}.absent", "cannot be read"),
        ("rediss://fairloop:wrong@127.0.0.1:{port}?{trust}", "password"),
        ("rediss://fairloop:{at}/99?{trust}", "database number"),
        ("rediss://no-info:{at}?{trust}", "refuses INFO"),
        ("rediss://no-channels:{at}?{trust}", "refuses PUBLISH.*channel"),
        ("rediss://no-scripts:{at}?{trust}", "refuses EVALSHA"),
        ("rediss://other-keys:{at}?{trust}", "refuses SET.*key"),
        ("rediss://no-config:{at}?{trust}", "CONFIG GET"),
        ("rediss://fairloop:{at}?{trust}&colour=red", "not valid.*colour"),
        ("sentinel://fairloop:{at}", "Sentinel"),
    ],
)
def test_a_lasting_error_is_named_at_the_start(use, url, cause):
    use(url)
    with pytest.raises(FairloopError, match=cause) as raised:
        check_at_start()
    assert quote(PASSWORD, safe="") not in str(raised.value)


def test_a_client_certificate_is_sent_and_a_url_without_tls_is_pointed_out(own, use, caplog):
    with configured(own, "tls-auth-clients", "yes"):
        use("rediss://fairloop:{at}?{trust}&ssl_certfile={certificate}&ssl_keyfile={key}")
        assert check_at_start()
        use("redis://fairloop:{at}")
        assert not check_at_start()
        assert "rediss://" in caplog.text


@pytest.mark.parametrize(
    ("name", "value"), [("appendfsync", "everysec"), ("no-appendfsync-on-rewrite", "yes"), ("appendonly", "no")]
)
def test_a_redis_that_answers_before_it_syncs_needs_the_operators_consent(own, use, monkeypatch, name, value):
    use("{socket}")
    with configured(own, name, value):
        with pytest.raises(FairloopError, match=rf"{name}.*FAIRLOOP_ALLOW_UNSYNCED_REDIS"):
            check_at_start()
        monkeypatch.setenv("FAIRLOOP_ALLOW_UNSYNCED_REDIS", "1")
        assert check_at_start()
        with configured(own, "maxmemory-policy", "allkeys-lru"), pytest.raises(FairloopError, match="noeviction"):
            check_at_start()


@pytest.mark.parametrize(
    ("url", "sent"),
    [
        ("{socket}?db=3", 1),
        ("rediss://fairloop:{at}/3?{trust}&protocol=3&decode_responses=True&timeout=1&socket_keepalive=yes", 1),
        ("rediss://fairloop:{at}/3", 0),  # an untrusted server is never sent the password
    ],
)
def test_celery_reads_the_url_as_redis_py_does(own, use, url, sent):
    use(url)
    with celery_app() as app, suppress(OperationalError):
        app.send_task("probe", queue="probe")
    third = redis.Redis.from_url(f"{own.places['socket']}?db=3")
    assert third.llen(f"{QUEUES}probe") == sent
    third.flushdb()
