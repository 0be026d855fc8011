"""Clients as Celery workers, each with its own queue and its own file.

Answers come back on a channel, so Redis never stores an update. A lost message is sent again; as a client is a
pure function, the first answer is taken and any other is the same.
"""

import secrets
import time
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import msgspec
import orjson
from kombu.exceptions import OperationalError
from redis import RedisError

from fairloop.arrays import pack, unpack
from fairloop.broker.connection import PREFIX, QUEUES, connect
from fairloop.broker.queue import celery_app, consume
from fairloop.campaign.plan import Plan
from fairloop.errors import FairloopError, InputError
from fairloop.methods.federated.client import Reply, Request, answer
from fairloop.methods.federated.rows import Rows
from fairloop.tables.read import read_table

_TASK = "fairloop.federated"
_SENDS = 3


class _Answer(msgspec.Struct):
    name: str
    reply: Reply | str  # or why the client's table was refused


_encode = msgspec.json.Encoder(enc_hook=pack).encode
_decode = partial(msgspec.json.decode, dec_hook=lambda _, packed: unpack(packed))


def _queue(name: str) -> str:
    return f"federated.{name}"


class Workers:
    """The server's side."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._app, self._redis = orjson.dumps(plan.to_json()).decode(), celery_app(), connect()

    def ask(self, names: Sequence[str], request: Request, timeout: float) -> dict[str, Reply]:
        channel, replies = f"{PREFIX}:federated:{secrets.token_hex(12)}", dict[str, Reply]()
        try:
            with self._redis.pubsub() as answers:
                answers.subscribe(channel)
                answers.get_message(timeout=timeout)  # the subscription stands once it is confirmed
                for _ in range(_SENDS):
                    for name in set(names) - set(replies):
                        self._app.send_task(_TASK, [channel, self._plan, _encode(request).decode()], queue=_queue(name))
                    deadline = time.monotonic() + timeout / _SENDS
                    while len(replies) < len(names) and (left := deadline - time.monotonic()) > 0:
                        if message := answers.get_message(ignore_subscribe_messages=True, timeout=left):
                            replies.setdefault(*_read(message["data"]))
            for name in set(names) - set(replies):  # what waits in an absent client's queue holds the model's weights
                self._redis.delete(QUEUES + _queue(name))
        except (OperationalError, RedisError):
            raise FairloopError("Redis cannot be reached. Start it, or correct FAIRLOOP_REDIS_URL.") from None
        return replies


def _read(message: bytes) -> tuple[str, Reply]:
    found = _decode(message, type=_Answer)
    if isinstance(found.reply, str):
        raise InputError(found.reply)
    return found.name, found.reply


def serve_client(name: str, source: Any) -> None:
    """Answer the server from this table until the process is stopped."""
    table, app, redis = read_table(source), celery_app(), connect()

    @lru_cache(maxsize=1)
    def rows_by(plan: str) -> Rows:
        return Rows.read(Plan.from_json(orjson.loads(plan)), table, f"client {name!r}")

    def reply(channel: str, plan: str, request: str) -> None:
        if not redis.pubsub_numsub(channel)[0][1]:  # answered already, or given up on
            return
        try:
            message = _Answer(name, answer(name, rows_by(plan), _decode(request, type=Request)))
        except InputError as error:
            message = _Answer(name, str(error))
        redis.publish(channel, _encode(message))

    app.task(name=_TASK)(reply)
    consume(app, [_queue(name)])
