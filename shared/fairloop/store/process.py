"""What every service process does first."""

import ctypes
import gc
import logging
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from functools import cache
from typing import Any

from redis import RedisError

from fairloop.broker.checks import check_set_up
from fairloop.broker.connection import connect
from fairloop.errors import FairloopError
from fairloop.store.acknowledged import Acknowledged, LossError

log = logging.getLogger(__name__)

_PR_SET_PDEATHSIG = 1
_REUSED_BYTES = 31 * 2**20


class StopSignal:
    """Whether the process was asked to stop. The handler only notes it, so a second signal interrupts nothing."""

    def __init__(self) -> None:
        self.has_come = False
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._note)

    def _note(self, *_: object) -> None:
        self.has_come = True

    def wait(self) -> None:
        while not self.has_come:
            time.sleep(0.1)


def check_at_start() -> bool:
    """Refuse a Redis that is set up wrongly or has lost data. False if it is away, and the log then says why."""
    try:
        with connect() as client:
            check_set_up(client)
            Acknowledged(client).check()
    except LossError as error:
        raise FairloopError(str(error)) from None
    except RedisError as error:
        _log_waiting(str(error))
        return False
    return True


@cache
def _log_waiting(cause: str) -> None:
    log.warning("Waiting for Redis (%s). Its URL must start with rediss:// just if it speaks TLS", cause.rstrip("."))


def ending_with_parent(signal_number: int) -> Callable[[], object]:
    """A call that has Linux send its caller the signal when the caller's parent dies."""
    if sys.platform != "linux":
        return lambda: None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, signal_number)


def _frames_only(_logger: Any, _level: str, entry: Any) -> Any:
    """An exception's message may quote a row, so only its type and its frames are logged."""
    kind, _, trace = entry.pop("exc_info", None) or (None, None, None)
    if kind:
        frames = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(trace)]
        entry.update(error=kind.__name__, frames=frames)
    return entry


def log_as_json(service: str) -> None:
    import structlog

    formatter = structlog.stdlib.ProcessorFormatter(
        processors=[
            structlog.processors.TimeStamper("iso", key="time"),
            structlog.stdlib.add_log_level,
            structlog.stdlib.ExtraAdder(
                ["campaign", "task", "route", "change", "connection", "monitor", "kind", "state"]
            ),
            lambda _logger, _level, entry: {**entry, "service": service, "pid": os.getpid()},
            _frames_only,
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            structlog.processors.JSONRenderer(),
        ]
    )
    handler = logging.StreamHandler(sys.__stderr__)
    handler.setFormatter(formatter)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    for package in ("fairloop", f"fairloop_{service}"):
        logging.getLogger(package).setLevel(logging.WARNING if os.environ.get("FAIRLOOP_QUIET") else logging.INFO)


def run_service(name: str, main: Callable[[], None]) -> None:
    os.umask(0o077)
    gc.set_threshold(50_000)  # a ledger is many small objects that all stay
    # Once glibc has freed so large a block, it reuses smaller ones, and does not map and zero each anew: mallopt(3).
    bytes(_REUSED_BYTES)
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # services scale by processes
        os.environ.setdefault(variable, "1")
    log_as_json(name)
    try:
        main()
    except FairloopError as error:
        sys.exit(f"Error: {error}")
