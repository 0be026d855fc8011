"""Services that share nothing but Redis and a real S3-compatible store."""

import json
import shutil

import pyarrow.fs
import pytest

import fairloop
from fairloop.cli.supervisor import free_port
from fairloop.store.campaigns import Store
from fairloop.store.journal import JournalCache
from tests.people import SETTINGS, hide, people, play
from tests.running import TOKEN, Cluster, eventually

TABLE, ANSWERS = hide(people())
FALCON = SETTINGS | {"strategy": "falcon", "budget": 40, "validation": people(200, seed=1)}
ACCESS, SECRET = "an-access-key", "a-secret-key"


def start_seaweedfs(cluster, port):
    folder = cluster.folder / "seaweedfs"
    folder.mkdir()
    identity = {"name": "tests", "credentials": [{"accessKey": ACCESS, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    options = ports | {
        "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.ip.bind": "127.0.0.1", "s3.port": port, "s3.port.iceberg": 0,
        "dir": folder, "s3.config": folder / "s3.json", "master.telemetry": "false", "master.volumeSizeLimitMB": 64,
        "master.peers": "none", "master.electionTimeout": "300ms", "master.heartbeatInterval": "100ms",
    }  # fmt: skip
    cluster.launch("seaweedfs", ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())])
    files = pyarrow.fs.S3FileSystem(
        access_key=ACCESS, secret_key=SECRET, endpoint_override=f"127.0.0.1:{port}", scheme="http", region="us-east-1",
        allow_bucket_creation=True, retry_strategy=pyarrow.fs.AwsStandardS3RetryStrategy(1),
    )  # fmt: skip

    def takes_writes():
        assert cluster.processes["seaweedfs"].poll() is None, cluster.log[-2000:]
        try:
            files.create_dir("bucket")
            with files.open_output_stream("bucket/probe") as file:
                return file.write(b"1")
        except OSError:
            return False

    eventually(takes_writes)
    return files


@pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS is not installed")
def test_a_campaign_runs_with_its_tables_in_an_object_store(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    port = free_port()
    url = f"s3://bucket/fairloop?endpoint_override=127.0.0.1:{port}&scheme=http&region=us-east-1"
    env = {"FAIRLOOP_TABLES_URL": url, "AWS_ACCESS_KEY_ID": ACCESS, "AWS_SECRET_ACCESS_KEY": SECRET}
    with Cluster(tmp_path / "data", **env) as cluster:
        cluster.start("redis")
        files = start_seaweedfs(cluster, port)
        for name in (names := ["gateway", "gateway 2", "trainer", "selector", "selector 2"]):
            cluster.env["FAIRLOOP_DATA_DIR"] = str(tmp_path / name)  # as if on a host of its own
            cluster.launch(name)
        eventually(lambda: all(map(cluster.is_up, names)), 150)

        def stored():
            found = files.get_file_info(pyarrow.fs.FileSelector("bucket/fairloop", allow_not_found=True))
            return [file for file in found if file.is_file]

        first, batches = cluster.client.create(TABLE, **FALCON), []
        second = fairloop.Client(f"http://127.0.0.1:{cluster.ports['gateway 2']}", TOKEN, first.id)
        while batch := first.ask():
            second.tell({name: ANSWERS[name] for name in batch.ids})
            batches.append(batch.ids)
        assert batches == play(fairloop.Campaign(TABLE, **FALCON), ANSWERS)
        assert len(stored()) == 2
        assert list(tmp_path.rglob("*.arrow")) == []
        assert cluster.cli("backup", tmp_path / "backup.zip").returncode == 0
        second.delete()
        assert stored() == []
        assert cluster.cli("restore", tmp_path / "backup.zip").returncode == 0
        assert len(stored()) == 2
        assert first.status()["budget"]["spent"] == 40


def test_a_process_caches_campaigns_within_its_memory_bound(service, monkeypatch):
    table = hide(people(6000))[0]
    ids = [service.client.create(table, **SETTINGS, budget=5, strategy="entropy").id for _ in range(5)]
    monkeypatch.setenv("FAIRLOOP_DATA_DIR", str(service.folder))
    monkeypatch.setenv("FAIRLOOP_CACHE_MB", "2")
    journals = JournalCache(Store())
    for campaign_id in ids:
        data = journals[campaign_id].data
        least = data.matrix.nbytes + data.rows.table.nbytes
        assert journals[campaign_id].nbytes >= least
    service.client.campaign(ids[-1]).delete()
    journals.tidy()
    assert 1 <= sum(campaign_id in journals for campaign_id in ids) <= 2 * 2**20 // least < 5
    assert ids[-2] in journals
    assert ids[-1] not in journals
