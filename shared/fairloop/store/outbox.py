"""Signed webhooks that wait in Redis until their receiver takes them. The gateways deliver them."""

import logging
import time
import uuid
from typing import Any

import orjson

from fairloop.arrays import Json
from fairloop.formats import json_bytes
from fairloop.phrases import timestamp
from fairloop.store.duties import DUTIES, duty_name, schedule
from fairloop.vendors import wire

log = logging.getLogger(__name__)

OUTBOX = "outbox"  # the kind of duty
KEPT_SECONDS = 7 * 86_400
ANSWER_SECONDS = 20
_MAX_PAUSE_SECONDS = 300
_MAX_REFUSALS = 4  # in a row; then the message steps behind the others, in case the fault is its own
_OUTAGES = (None, 429, 502, 503, 504)

# Each script writes only to an open outbox, so that nothing outlives a deleted campaign or monitor.
_IF_OPEN = "if redis.call('HEXISTS', KEYS[1], 'url') == 0 then return end\n"
_SEND = _IF_OPEN + "redis.call('RPUSH', KEYS[2], ARGV[1]) redis.call('ZADD', KEYS[3], ARGV[2], ARGV[3])"
_SET = _IF_OPEN + "redis.call('HSET', KEYS[1], unpack(ARGV))"
_REMOVE = _IF_OPEN + "redis.call('HINCRBY', KEYS[1], ARGV[2], redis.call('LREM', KEYS[2], 1, ARGV[1]))"
_HEALTHY = {"failures": 0, "error": "", "retry_at": 0, "disabled": 0}


class Outbox:
    """The messages for one URL, in order, kept under `key` and `key:messages`.

    Given a pipeline as `redis`, `open`, `send` and `close` join its transaction.
    """

    def __init__(self, redis: Any, key: str) -> None:
        self._redis, self._key, self._messages = redis, key, f"{key}:messages"

    def open(self, url: str, secret: str) -> None:
        """Set where messages go, those that wait included."""
        target = {"format": 1, "url": wire.check_url(url), "secret": wire.check_secret(secret)}
        self._redis.hset(self._key, mapping=target | _HEALTHY)
        schedule(self._redis, OUTBOX, self._key)

    def close(self) -> None:
        self._redis.delete(self._key, self._messages)

    def send(self, event_type: str, data: Json, *, message_id: str | None = None, until: float | None = None) -> None:
        """Store a message, to be tried until the time `until` or for a week. Does nothing unless open."""
        now = time.time()
        message = {
            "id": message_id or f"msg_{uuid.uuid4().hex}",
            "until": until or now + KEPT_SECONDS,
            "body": json_bytes({"type": event_type, "timestamp": timestamp(now), "data": data}).decode(),
        }
        self._run(_SEND, json_bytes(message), now, duty_name(OUTBOX, self._key))

    def retry(self) -> None:
        """End the back-off, and use a URL again that answered 410."""
        self._set({"retry_at": 0, "disabled": 0})
        schedule(self._redis, OUTBOX, self._key)

    def waiting(self) -> int:
        return int(self._redis.llen(self._messages))

    def status(self) -> Json | None:
        """How delivery goes, with no secret in it; None if the outbox is not open."""
        state = self._state()
        if not state:
            return None
        retry_at = float(state["retry_at"])
        return {
            "to": wire.origin(state["url"]),
            "waiting": self.waiting(),
            **{count: int(state.get(count, 0)) for count in ("delivered", "expired", "failures")},
            "error": state["error"] or None,
            "retry_at": timestamp(retry_at) if retry_at else None,
            "disabled": state["disabled"] == "1",
        }

    def deliver(self) -> float | None:
        """Try the first message, under the duty's lease. Returns when to go on; None if there is no need."""
        state, stored = self._state(), self._redis.lindex(self._messages, 0)
        if not state or stored is None or state["disabled"] == "1":
            return None
        if float(state["retry_at"]) > time.time():
            return float(state["retry_at"])
        message = orjson.loads(stored)
        if message["until"] < time.time():
            self._run(_REMOVE, stored, "expired")
            return time.time()
        try:
            _post(state["url"], state["secret"], message)
        except wire.VendorError as error:
            if self._state().get("url") == state["url"]:
                self.note_failure(error)
        else:
            self._run(_REMOVE, stored, "delivered")
            if state["error"]:
                self._set(_HEALTHY)
        return time.time()

    def note_failure(self, error: wire.VendorError) -> None:
        failures = int(self._state().get("failures", 0)) + 1
        if failures == 1:
            log.warning("A webhook was not delivered, and is kept: %s", error)
        is_gone = error.status == 410
        retry_at = 0 if is_gone else time.time() + wire.back_off(failures, _MAX_PAUSE_SECONDS, error.retry_after)
        if error.status not in _OUTAGES and failures % _MAX_REFUSALS == 0:
            self._redis.lmove(self._messages, self._messages, "LEFT", "RIGHT")
        self._set({"failures": failures, "error": str(error), "retry_at": retry_at, "disabled": int(is_gone)})

    def _state(self) -> dict[str, str]:
        return {name.decode(): value.decode() for name, value in self._redis.hgetall(self._key).items()}

    def _set(self, fields: Json) -> None:
        self._run(_SET, *(part for pair in fields.items() for part in pair))

    def _run(self, script: str, *arguments: object) -> None:
        self._redis.eval(script, 3, self._key, self._messages, DUTIES, *arguments)


def _post(url: str, secret: str, message: Json) -> None:
    body = message["body"].encode()
    headers = wire.signed_headers(secret, message["id"], body)
    response = wire.request("POST", url, body, headers, ANSWER_SECONDS, preload_content=False)
    response.close()  # only the status counts, and a body could be endless
    if not 200 <= response.status < 300:
        raise wire.refusal(url, response, "Nothing more is sent until you retry." * (response.status == 410))
