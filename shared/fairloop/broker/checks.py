"""Whether a Redis can serve. What waiting will not mend is raised as a FairloopError that names its cause."""

import ssl
from contextlib import suppress
from typing import Any

import redis

from fairloop import config
from fairloop.broker.connection import CHANGES, PREFIX, QUEUES, REPLIES
from fairloop.errors import FairloopError

_RISK = "To accept that risk, set FAIRLOOP_ALLOW_UNSYNCED_REDIS=1."
_ACL = f"~{PREFIX}:* &{PREFIX}:* +@all -@admin -@dangerous +info +config|get +bgrewriteaof"
_KEY = f"{PREFIX}:never-set"
# One of each kind of command, key and channel that the services use.
_PROBES = [
    ("SET", _KEY, 1), ("HGET", _KEY, 1), ("SADD", _KEY, 1), ("ZADD", _KEY, 1, 1), ("RPUSH", _KEY, 1),
    ("UNLINK", _KEY), ("SCAN", 0), ("TIME",), ("EVALSHA", "0" * 40, 0), ("SCRIPT", "LOAD", ""),
    ("PUBLISH", CHANGES, ""), ("SUBSCRIBE", CHANGES), ("SUBSCRIBE", REPLIES), ("SUBSCRIBE", f"{QUEUES}trainer"),
]  # fmt: skip


def check_set_up(client: Any) -> None:
    """Raises a RedisError if Redis is only away."""
    _check_connection(client)
    check_durable(client)
    _check_permissions(client)


def check_durable(client: Any) -> None:
    """Refuse a Redis that could lose labels."""
    try:
        facts = client.info()
    except redis.ResponseError as error:
        raise _forbidden(error, "INFO") or error from None
    if "sentinel_masters" in facts or facts.get("cluster_enabled"):
        raise FairloopError("FAIRLOOP_REDIS_URL leads to Redis Sentinel or Cluster. Fairloop needs a single server.")
    if (policy := facts.get("maxmemory_policy")) != "noeviction":
        raise FairloopError(
            f"This Redis may evict keys (maxmemory-policy {policy}), which would lose labels. "
            "Set `maxmemory-policy noeviction`."
        )
    if config.allows_unsynced_redis():
        return
    if not facts.get("aof_enabled"):
        raise FairloopError(
            "This Redis does not log its writes, so a restart would lose labels. "
            f"Set `appendonly yes` and `appendfsync always`. {_RISK}"
        )
    try:
        settings = client.config_get("*appendfsync*")
    except redis.ResponseError:
        raise FairloopError(
            "This Redis refuses CONFIG GET, so nothing shows that it has `appendfsync always`, without which a power "
            f"cut loses labels. Allow `+config|get`. {_RISK}"
        ) from None
    if (settings.get("appendfsync"), settings.get("no-appendfsync-on-rewrite")) != ("always", "no"):
        raise FairloopError(
            "This Redis answers before a write is on its disk, so a power cut would lose labels. "
            f"Set `appendfsync always` and `no-appendfsync-on-rewrite no`. {_RISK}"
        )


def _check_connection(client: Any) -> None:
    pool = client.connection_pool
    try:
        pool.release(pool.get_connection())
    except redis.AuthenticationError:
        raise FairloopError("Redis refused the user name or the password in FAIRLOOP_REDIS_URL.") from None
    except redis.ResponseError as error:
        raise FairloopError(f"Redis refused the database number in FAIRLOOP_REDIS_URL: {error}") from None
    except redis.ConnectionError as error:
        cause = error.__context__
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise FairloopError(
                f"Redis's TLS certificate is not trusted: {cause.verify_message}. Use the host name that it is for, "
                "and for an authority of your own, add `?ssl_ca_certs=FILE` to FAIRLOOP_REDIS_URL."
            ) from None
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError | ssl.SSLSyscallError):
            raise FairloopError(
                f"TLS with Redis failed: {cause.reason or cause}. If it asks for a certificate, add `ssl_certfile` and "
                "`ssl_keyfile` to FAIRLOOP_REDIS_URL. If it has no TLS, start the URL with redis://."
            ) from None
        if isinstance(cause, FileNotFoundError | PermissionError) and pool.connection_class is redis.SSLConnection:
            raise FairloopError(f"A TLS file that FAIRLOOP_REDIS_URL names cannot be read: {cause.strerror}.") from None
        raise


def _check_permissions(client: Any) -> None:
    """Redis checks a command's permissions as it queues it for a transaction, so none of these is run."""
    connection = client.connection_pool.get_connection()
    try:
        for command in [("MULTI",), *_PROBES]:
            connection.send_command(*command)
            try:
                connection.read_response()
            except redis.ResponseError as error:
                if refusal := _forbidden(error, " ".join(map(str, command[: 1 + (CHANGES in command)]))):
                    raise refusal from None
                if command == ("MULTI",):
                    raise
    finally:
        with suppress(redis.RedisError):
            connection.disconnect()  # which ends the transaction
        client.connection_pool.release(connection)


def _forbidden(error: redis.ResponseError, command: str) -> FairloopError | None:
    if isinstance(error, redis.exceptions.NoPermissionError) or "unknown command" in str(error):
        return FairloopError(f"Redis refuses {command}: {error}. The services need the ACL rules `{_ACL}`.")
    return None
