"""The real services, as processes."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import redis
import urllib3

from fairloop import Client
from fairloop.cli.supervisor import free_port, gateway_answers, redis_command
from fairloop.store.process import ending_with_parent

FAIRLOOP = [sys.executable, "-m", "fairloop"]
TOKEN = "a-token-for-tests"


def eventually(condition, seconds=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def environment(folder, **more):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("FAIRLOOP_")}
    kept.pop("PYTHONDONTWRITEBYTECODE", None)  # or every process compiles the whole package again
    return kept | {"FAIRLOOP_DATA_DIR": str(folder), "FAIRLOOP_TOKEN": TOKEN} | more


@dataclass
class Service:
    url: str
    folder: Path
    env: dict
    process: subprocess.Popen

    @property
    def client(self):
        return Client(self.url, TOKEN)

    def http(self, method, path, token=TOKEN, headers=None, **options):
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        return urllib3.request(method, self.url + path, headers=headers, retries=False, timeout=90, **options)

    def cli(self, *arguments, **options):
        command = [*FAIRLOOP, *map(str, arguments)]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=200, **options)

    def delete(self, campaign_ids):
        """Several at a time, so that they share the rewrites of Redis's log."""
        with ThreadPoolExecutor(8) as pool:
            statuses = set(pool.map(lambda each: self.http("DELETE", f"/v1/campaigns/{each}").status, campaign_ids))
        assert statuses <= {204, 404}

    @property
    def log(self):
        return (self.folder.parent / f"{self.folder.name}.log").read_text()


@contextmanager
def serving(folder, *options, program=FAIRLOOP, **more):
    """`fairloop serve` on a free port, with `folder` as its data directory."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    env = environment(folder, FAIRLOOP_URL=url, **more)
    with (folder.parent / f"{folder.name}.log").open("a") as log:
        command = [*program, "serve", "--port", str(port), *options]
        process = subprocess.Popen(command, env=env, stdout=log, stderr=log, cwd=folder.parent)
    service = Service(url, folder, env, process)
    try:
        eventually(lambda: process.poll() is not None or gateway_answers(url), 150)
        assert process.poll() is None, service.log
        yield service
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait(60)


class Cluster(Service):
    """Redis and each service as a process of its own, with no supervisor, so that a test can harm any of them.

    A process's name starts with its command: "trainer 2" runs `fairloop trainer`.
    """

    def __init__(self, folder, *redis_options, **more):
        (folder / "redis").mkdir(parents=True)
        self._sockets = tempfile.TemporaryDirectory()  # a socket's path must be short
        socket_path = Path(self._sockets.name) / "redis.sock"
        self.redis_command = [*redis_command(folder / "redis", socket_path), *redis_options]
        self.redis = redis.Redis(unix_socket_path=str(socket_path), retry=None)
        self.ports, self.processes = {"gateway": free_port()}, {}
        self.url, self.folder = f"http://127.0.0.1:{self.ports['gateway']}", folder
        self.env = environment(folder, FAIRLOOP_URL=self.url, FAIRLOOP_REDIS_URL=f"unix://{socket_path}") | more

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.kill(name)
        self._sockets.cleanup()

    def launch(self, name, command=None, **options):
        kind = name.split()[0]
        port = ["--port", str(self.ports.setdefault(name, free_port()))] if kind == "gateway" else []
        command = command or (self.redis_command if kind == "redis" else [*FAIRLOOP, kind, *port])
        options = {"preexec_fn": ending_with_parent(signal.SIGKILL)} | options
        with (self.folder.parent / f"{self.folder.name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                command, env=self.env, stdout=log, stderr=log, process_group=0, **options
            )

    def start(self, *names):
        """Start the processes together, and wait until each is up."""
        for name in names:
            self.launch(name)
            if name == "redis":
                eventually(lambda: self.is_up("redis"))
        eventually(lambda: all(map(self.is_up, names)), 150)
        return self

    def is_up(self, name):
        process = self.processes[name]
        assert process.poll() is None, self.log[-3000:]
        if name in self.ports:
            return gateway_answers(f"http://127.0.0.1:{self.ports[name]}")
        if name != "redis":
            return any('"Ready"' in line and f'"pid": {process.pid}}}' in line for line in self.log.splitlines())
        try:
            return self.redis.ping()
        except redis.RedisError:
            return False

    def kill(self, name):
        process = self.processes.pop(name)
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
