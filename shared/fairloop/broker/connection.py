"""The connection to Redis, and the names of what is kept there."""

import socket
from collections.abc import Sequence
from functools import cache
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.commands.core import Script
from redis.connection import parse_url
from redis.retry import Retry

from fairloop import config
from fairloop.errors import FairloopError

PREFIX = "fairloop:1"  # the number is the format of the keys
CHANGES = f"{PREFIX}:changes"  # the channel that ends long polls
REPLIES = f"{PREFIX}:replies"  # the channel that ends the wait for a call
QUEUES = f"{PREFIX}:queue:"
# A script's writes after this line stay in memory only: nothing waits for the disk, and a restart undoes them.
UNSYNCED = "redis.set_repl(redis.REPL_NONE)"
# The code relies on the size of its pool and on the form of replies.
_NOT_FROM_URL = {"max_connections", "timeout", "decode_responses", "legacy_responses", "encoding"}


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


def connection_options() -> dict[str, Any]:
    """What redis-py reads from the URL, for our own connections and Celery's alike."""
    try:
        given = parse_url(config.redis_url())  # type: ignore[no-untyped-call]
        options: dict[str, Any] = {
            "connection_class": redis.Connection,
            "socket_timeout": 5,
            "socket_connect_timeout": 2,
        }
        options |= {name: value for name, value in given.items() if name not in _NOT_FROM_URL} | {"protocol": 2}
        redis.ConnectionPool(**options).make_connection()  # it does not connect yet, but checks the options
    except (ValueError, TypeError, redis.RedisError) as error:
        raise FairloopError(f"FAIRLOOP_REDIS_URL is not valid: {error}. Sentinel and Cluster do not work.") from None
    return options


def connect() -> redis.Redis:
    # One retry replaces a connection that a restart broke. Every script is safe to run twice.
    retry = Retry(NoBackoff(), 1, (redis.ConnectionError,))
    options = connection_options() | {"max_connections": 64, "timeout": 5, "retry": retry}
    pool = redis.BlockingConnectionPool(**options)  # type: ignore[no-untyped-call]
    return redis.Redis(connection_pool=pool)
