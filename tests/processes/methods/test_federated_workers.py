import subprocess

import pytest

from fairloop.broker.connection import connect
from fairloop.errors import FairloopError, InputError
from fairloop.methods.federated import Federation
from fairloop.methods.federated.client import Request
from fairloop.methods.federated.workers import Workers
from tests.people import SETTINGS, people
from tests.running import FAIRLOOP

QUICK = SETTINGS | {"rounds": 4, "repair_rounds": 8, "local_check": True}
VALIDATION = people(500, 90)


@pytest.fixture(scope="module")
def files(service, tmp_path_factory):
    """Three clients' files; `a` and `b` also run as workers."""
    folder = tmp_path_factory.mktemp("clients")
    files = {name: folder / f"{name}.csv" for name in "abc"}
    for seed, file in enumerate(files.values()):
        people(200, seed).to_csv(file, index=False)
    workers = [
        subprocess.Popen([*FAIRLOOP, "federated", "client", name, files[name]], env=service.env) for name in "ab"
    ]
    yield files
    for worker in workers:
        worker.kill()
        worker.wait()


@pytest.fixture(autouse=True)
def _the_services_redis(service, monkeypatch):
    monkeypatch.delenv("FAIRLOOP_REDIS_URL", raising=False)
    monkeypatch.setenv("FAIRLOOP_DATA_DIR", str(service.folder))


@pytest.mark.parametrize("deliveries", [1, 3])
def test_workers_give_the_same_bits_however_often_a_task_is_delivered(files, monkeypatch, deliveries):
    local = Federation(files, VALIDATION, **QUICK)
    remote = Federation(files | {"a": None, "b": None}, VALIDATION, timeout=180, **QUICK)
    app = remote._workers._app
    send = app.send_task
    monkeypatch.setattr(app, "send_task", lambda *task, **to: [send(*task, **to) for _ in range(deliveries)])
    assert remote.train() == local.train()
    assert remote.forget("c") == local.forget("c")
    assert remote.weights.tobytes() == local.weights.tobytes()


def test_a_lost_message_is_sent_again(files, monkeypatch):
    federation = Federation({"a": None}, VALIDATION, **QUICK)
    federation.train()
    workers, lost = Workers(federation._plan), []
    send = workers._app.send_task
    monkeypatch.setattr(workers._app, "send_task", lambda *task, **to: send(*task, **to) if lost else lost.append(1))
    assert workers.ask(["a"], Request(federation.weights), timeout=6)["a"].rows == 200


def test_an_absent_worker_is_named_and_leaves_nothing_in_redis(files):
    with pytest.raises(FairloopError, match="No answer came from 'away'"):
        Federation({"away": None}, VALIDATION, timeout=0.3, **QUICK).train()
    assert not connect().keys("*queue:federated.away*")


def test_a_workers_bad_table_is_explained_to_the_server(files):
    with pytest.raises(InputError, match=r"client 'a'.*'height'"):
        Federation({"a": None}, VALIDATION.assign(height=range(500)), timeout=180, **QUICK).train()
