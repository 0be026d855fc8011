"""Where the services and their clients find each other, from the environment."""

import os
import secrets
from pathlib import Path

from fairloop.errors import FairloopError
from fairloop.files import create_once

DEFAULT_PORT = 8000


def data_dir() -> Path:
    home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    return Path(os.environ.get("FAIRLOOP_DATA_DIR") or home / "fairloop").absolute()


def private_dir(*parts: str) -> Path:
    """A folder in the data directory, made if it is missing."""
    for folder in (data_dir(), data_dir().joinpath(*parts)):
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise FairloopError(
                f"Cannot make {folder}: {error.strerror}. Set FAIRLOOP_DATA_DIR to a writable folder."
            ) from None
    return folder


def redis_url() -> str:
    """FAIRLOOP_REDIS_URL or, while `fairloop serve` runs on this data directory, its private Redis."""
    if url := os.environ.get("FAIRLOOP_REDIS_URL"):
        return url
    try:
        return (data_dir() / "redis.url").read_text()
    except FileNotFoundError:
        raise FairloopError(
            "No Redis is set. Set FAIRLOOP_REDIS_URL, or run everything with `fairloop serve`."
        ) from None


def allows_unsynced_redis() -> bool:
    """Whether the operator accepts a Redis that answers before a write is on its disk."""
    given = os.environ.get("FAIRLOOP_ALLOW_UNSYNCED_REDIS") or "0"
    if given not in ("0", "1"):
        raise FairloopError(f"FAIRLOOP_ALLOW_UNSYNCED_REDIS must be 0 or 1, not {given!r}.")
    return given == "1"


def _whole_number(variable: str, default: int, least: int) -> int:
    given = os.environ.get(variable) or str(default)
    if not given.isdecimal() or int(given) < least:
        raise FairloopError(f"{variable} must be a whole number from {least} up, not {given!r}.")
    return int(given)


def cache_bytes() -> int:
    """How much memory a process may keep for campaigns other than the one at hand."""
    return _whole_number("FAIRLOOP_CACHE_MB", 2048, 0) * 2**20


def max_processes() -> int:
    """How many steps a worker may run at once, and how many requests."""
    return _whole_number("FAIRLOOP_MAX_PROCESSES", 16, 1)


def service_url() -> str:
    return os.environ.get("FAIRLOOP_URL") or f"http://127.0.0.1:{DEFAULT_PORT}"


def token(*, create: bool = False) -> str:
    """FAIRLOOP_TOKEN or, when that is unset, the token in the data directory."""
    if given := os.environ.get("FAIRLOOP_TOKEN", "").strip():
        return given
    path = data_dir() / "token"
    if create and not path.exists():
        create_once(private_dir() / "token", secrets.token_urlsafe(32).encode())
    try:
        return path.read_text().strip()
    except OSError:
        raise FairloopError(
            f"No token is set, and {path} cannot be read. Start `fairloop serve` here, or set FAIRLOOP_TOKEN."
        ) from None
