"""Start the services and a private Redis as processes, restart any that dies, and stop them all."""

import errno
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import click
import redis
import urllib3

from fairloop import config
from fairloop.broker.connection import connect
from fairloop.errors import FairloopError
from fairloop.files import write_private
from fairloop.store.process import StopSignal, check_at_start, ending_with_parent

Taken = TypeVar("Taken")

_START_SECONDS = 120
_STOP_SECONDS = 10
_HANDOVER_SECONDS = 3  # for the processes of a `serve` that was just killed to end


def service_command(name: str, *arguments: object) -> list[str]:
    return [sys.executable, "-P", "-m", f"fairloop_{name}", *map(str, arguments)]


def redis_command(folder: Path, socket_path: Path) -> list[str]:
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if program is None:
        raise FairloopError(
            "Neither redis-server nor valkey-server is on the PATH. Install one with "
            "`sudo apt-get install redis-server`, `brew install redis` or "
            "`conda install -c conda-forge redis-server`, or set FAIRLOOP_REDIS_URL."
        )
    options = {
        "port": 0, "unixsocket": socket_path, "unixsocketperm": 700, "dir": folder, "logfile": folder / "redis.log",
        "appendonly": "yes", "appendfsync": "always", "save": "", "maxmemory-policy": "noeviction",
    }  # fmt: skip
    return [program, *(part for name, value in options.items() for part in (f"--{name}", str(value)))]


def _once_free(take: Callable[[], Taken]) -> Taken:
    """Take a port or a lock, which a process that is ending may still hold."""
    deadline = time.monotonic() + _HANDOVER_SECONDS
    while True:
        try:
            return take()
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EWOULDBLOCK) or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def free_port(host: str = "127.0.0.1", port: int = 0) -> int:
    """`port` if it is free; for 0, any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with _once_free(lambda: socket.create_server((host, port), family=family)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise FairloopError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Choose another with --port."
        ) from None


@contextmanager
def running_redis() -> Iterator[None]:
    """The service's Redis. If that is the private one and `fairloop serve` is stopped, it runs for the block."""
    if os.environ.get("FAIRLOOP_REDIS_URL") or _redis_answers():
        yield
    else:
        with Supervisor(redis_only=True):
            yield


class Supervisor:
    def __init__(
        self,
        host: str = "127.0.0.1",
        port: int = 0,
        trainers: int = 1,
        *,
        redis_only: bool = False,
        stop: StopSignal | None = None,
    ) -> None:
        """`stop` cuts the start short."""
        self._stop = stop
        port = free_port(host, port)
        local = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://[{local}]:{port}" if ":" in local else f"http://{local}:{port}"
        services = {f"trainer {number + 1}": service_command("trainer") for number in range(trainers)}
        services |= {"selector": service_command("selector"), "gateway": service_command("gateway", host, port)}
        self._commands = {} if redis_only else services
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._cleanup = ExitStack()
        self._stopping = threading.Event()
        self._lock_files: list[int] = []
        self._failures: dict[str, list[float]] = defaultdict(list)
        self._given_up: str | None = None

    def __enter__(self) -> "Supervisor":
        with ExitStack() as self._cleanup:
            config.token(create=True)
            if not os.environ.get("FAIRLOOP_REDIS_URL"):
                self._commands["redis"] = self._private_redis()
            self._cleanup.callback(self._stop_all)
            if "redis" in self._commands:
                self._start("redis")
                self._await("Redis", _redis_answers)
            if "gateway" in self._commands:
                self._await("Redis", check_at_start)
            for name in self._commands.keys() - {"redis"}:
                self._start(name)
            if "gateway" in self._commands:
                self._await("The gateway", lambda: gateway_answers(self.url))
            watcher = threading.Thread(target=self._watch)
            watcher.start()
            self._cleanup.callback(watcher.join)
            self._cleanup.callback(self._stopping.set)
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
        if self._given_up:
            raise FairloopError(f"The {self._given_up} process keeps failing; see the lines above.")

    def _private_redis(self) -> list[str]:
        folder = config.private_dir("redis")
        # Not in the data directory, since a socket's path may have only about 100 bytes.
        socket_path = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="fairloop-"))) / "redis.sock"
        command = redis_command(folder, socket_path)
        (folder / "lock").touch(0o600)
        lock = self._cleanup.enter_context((folder / "lock").open("w"))
        try:
            _once_free(lambda: fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB))
        except BlockingIOError:
            raise FairloopError(
                f"Another `fairloop serve` is using {config.data_dir()}. Stop it, or set FAIRLOOP_DATA_DIR."
            ) from None
        self._lock_files = [lock.fileno()]  # Redis holds it too, in case it outlives this process
        for left in config.data_dir().glob("tables/*.transit"):  # the requests that waited for these are over
            left.unlink()
        write_private(address := config.data_dir() / "redis.url", f"unix://{socket_path}".encode())
        self._cleanup.callback(address.unlink, missing_ok=True)
        return command

    def _start(self, name: str) -> None:
        self._processes[name] = subprocess.Popen(
            self._commands[name],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,  # logs go to standard error
            start_new_session=True,  # Ctrl-C reaches only this process, which stops Redis last
            pass_fds=self._lock_files if name == "redis" else (),
            umask=0o077,
            preexec_fn=ending_with_parent(signal.SIGTERM if name == "redis" else signal.SIGKILL),
        )

    def _await(self, what: str, answers: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not answers():
            if self._stop and self._stop.has_come:
                raise click.Abort
            for name, process in self._processes.items():
                if process.poll() is not None:
                    where = config.data_dir() / "redis" / "redis.log" if name == "redis" else "the lines above"
                    raise FairloopError(f"The {name} process stopped as it started; see {where}.")
            if time.monotonic() > deadline:
                raise FairloopError(f"{what} was not ready in {_START_SECONDS} s. Check that Redis can be reached.")
            time.sleep(0.05)

    def _watch(self) -> None:
        while not self._stopping.wait(0.2):
            dead = [name for name, process in self._processes.items() if process.poll() is not None]
            if self._keeps_failing(dead):
                os.kill(os.getpid(), signal.SIGINT)
                return
            if dead:
                click.echo(f"Restarting: {', '.join(dead)}.", err=True)
            if "redis" in dead and self._processes["redis"].returncode > 0:
                click.echo(f"Redis failed, perhaps on a full disk; see {config.data_dir()}/redis/redis.log.", err=True)
                self._stopping.wait(1)
            for name in dead:
                _end(self._processes[name], signal.SIGKILL)
                self._start(name)

    def _keeps_failing(self, dead: list[str]) -> bool:
        """Whether a process has exited with an error five times in a minute. Being killed does not count.

        Nor does Redis: it exits while its disk is full, and the gateway should go on answering 503.
        """
        now = time.monotonic()
        for name in dead:
            if name != "redis" and self._processes[name].returncode > 0:
                self._failures[name] = [at for at in self._failures[name] if at > now - 60] + [now]
                self._given_up = name if len(self._failures[name]) >= 5 else self._given_up
        return self._given_up is not None

    def _stop_all(self) -> None:
        services = [process for name, process in self._processes.items() if name != "redis"]
        for process in services:
            process.terminate()
        for process in [*services, *(process for name, process in self._processes.items() if name == "redis")]:
            _end(process, signal.SIGTERM)


def _end(process: subprocess.Popen[bytes], first: signal.Signals) -> None:
    process.send_signal(first)
    with suppress(subprocess.TimeoutExpired):
        process.wait(_STOP_SECONDS)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)  # gunicorn's worker too
    process.wait()


def _redis_answers() -> bool:
    try:
        with connect() as client:
            return bool(client.ping())
    except (redis.RedisError, FairloopError):
        return False


def gateway_answers(url: str) -> bool:
    try:
        return urllib3.request("GET", f"{url}/readyz", retries=False, timeout=2).status == 200
    except urllib3.exceptions.HTTPError:
        return False
