"""The connection to Redis, and the names of what is kept there."""

import logging
import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.commands.core import Script
from redis.retry import Retry

from fairloop import config
from fairloop.errors import FairloopError

log = logging.getLogger(__name__)

PREFIX = "fairloop:1"  # the number is the format of the keys
CHANGES = f"{PREFIX}:changes"  # the channel that ends long polls
REPLIES = f"{PREFIX}:replies"  # the channel that ends the wait for a call
QUEUES = f"{PREFIX}:queue:"


def campaign_key(campaign_id: str, part: str) -> str:
    return f"{PREFIX}:campaign:{campaign_id}:{part}"


def timings_key(stage: str) -> str:
    return f"{PREFIX}:timings:{stage}"


def heartbeat_key(service: str, *, anywhere: bool = False) -> str:
    """Exists while a worker of the service runs on this host, or `anywhere`."""
    return f"{PREFIX}:heartbeat:{service}:{'' if anywhere else socket.gethostname()}"


def run_script(client: Any, script: str, keys: Sequence[str], arguments: Sequence[object]) -> Any:
    """Run a Lua script, which Redis does as one step."""
    return _script(script)(keys, arguments, client)


@cache
def _script(text: str) -> Any:
    return Script(None, text.encode())  # type: ignore[arg-type]


def connect() -> redis.Redis:
    # One retry replaces a connection that a restart broke. Every script is safe to run twice.
    try:
        pool = redis.BlockingConnectionPool.from_url(
            config.redis_url(), max_connections=64, timeout=5, socket_timeout=5, socket_connect_timeout=2,
            retry=Retry(NoBackoff(), 1, (redis.ConnectionError,)), protocol=2,
        )  # fmt: skip
    except ValueError as error:
        raise FairloopError(f"FAIRLOOP_REDIS_URL is not valid: {error}") from None
    return redis.Redis(connection_pool=pool)


def check_durable(client: Any) -> None:
    """Refuse a Redis that could lose labels. It reads INFO, since hosted servers switch CONFIG off."""
    try:
        facts = client.info()
    except redis.AuthenticationError:
        raise FairloopError("Redis refused the user name or the password in FAIRLOOP_REDIS_URL.") from None
    if (policy := facts.get("maxmemory_policy")) != "noeviction":
        raise FairloopError(
            f"This Redis may evict keys (maxmemory-policy {policy}), which would lose labels. "
            "Set `maxmemory-policy noeviction`."
        )
    if not facts.get("aof_enabled"):
        raise FairloopError(
            "This Redis does not persist its writes, so a restart would lose labels. "
            "Set `appendonly yes` and `appendfsync always`."
        )


def check_at_start() -> bool:
    """Check Redis; False if it is away."""
    try:
        with connect() as client:
            check_durable(client)
            with suppress(redis.ResponseError):
                if client.config_get("appendfsync") != {"appendfsync": "always"}:
                    log.warning("Redis lacks `appendfsync always`, so a power cut could lose its newest labels")
    except redis.RedisError:
        return False
    return True
