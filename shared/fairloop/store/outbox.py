"""Signed webhooks that wait in Redis until their receiver takes them."""

import logging
import time
import uuid
from collections.abc import Mapping
from typing import Any

import msgspec

from fairloop.formats import FORMAT, json_bytes
from fairloop.phrases import timestamp
from fairloop.store.leases import DUTIES, Task
from fairloop.vendors import http, signing
from fairloop.vendors.connections import MessageCounts

log = logging.getLogger(__name__)

DELIVERY = Task(DUTIES, "outbox")  # its subject is the outbox's key
_KEPT_SECONDS = 7 * 86_400
_OVERLAP_SECONDS = 86_400  # in which a replaced secret still holds, so that the receiver can change over
_CALL_SECONDS = 20
_MAX_PAUSE_SECONDS = 300
_MAX_REFUSALS = 4  # in a row; then the message goes to the back of the queue, in case the fault is its own
_OUTAGES = (None, 429, 502, 503, 504)

# Each script writes only to an open outbox, so that nothing outlives a deleted campaign or monitor.
_IF_OPEN = "if redis.call('HEXISTS', KEYS[1], 'url') == 0 then return end\n"
_SEND = _IF_OPEN + "redis.call('RPUSH', KEYS[2], ARGV[1]) redis.call('ZADD', KEYS[3], 'LT', ARGV[2], ARGV[3])"
_SET = _IF_OPEN + "redis.call('HSET', KEYS[1], unpack(ARGV))"
_REMOVE = _IF_OPEN + "redis.call('HINCRBY', KEYS[1], ARGV[2], redis.call('LREM', KEYS[2], 1, ARGV[1]))"
# ARGV: the new URL and secret, and the overlap's end. Another URL may be another party's, so it starts with no overlap.
_KEEP_OLD_SECRET = """
local url, secret = unpack(redis.call('HMGET', KEYS[1], 'url', 'secret'))
if url ~= ARGV[1] then redis.call('HDEL', KEYS[1], 'old_secret', 'old_until')
elseif secret ~= ARGV[2] then redis.call('HSET', KEYS[1], 'old_secret', secret, 'old_until', ARGV[3]) end
"""
_HEALTHY = {"failures": 0, "error": "", "retry_at": 0, "disabled": 0}


class Message(msgspec.Struct):
    id: str
    until: float
    body: str


class OutboxState(msgspec.Struct):
    url: str = ""  # empty unless the outbox is open
    secret: str = ""
    delivered: int = 0
    expired: int = 0
    failures: int = 0
    error: str = ""
    retry_at: float = 0
    disabled: bool = False
    old_secret: str = ""
    old_until: float = 0

    @property
    def old_secrets(self) -> list[str]:
        """The secret that was replaced, while it still holds."""
        return [self.old_secret] if time.time() < self.old_until else []


class OutboxStatus(MessageCounts):
    """How delivery goes, with no secret in it."""

    to: str
    failures: int
    error: str | None
    retry_at: str | None
    disabled: bool


class Outbox:
    """The messages for one URL, in order, kept under `key` and `key:messages`.

    Given a pipeline as `redis`, `open`, `send` and `close` join its transaction.
    """

    def __init__(self, redis: Any, key: str) -> None:
        self._redis, self._key, self._messages = redis, key, f"{key}:messages"

    def open(self, url: str, secret: str) -> None:
        """Set where messages go, those that wait included."""
        target = {"format": FORMAT, "url": http.check_url(url), "secret": signing.check_secret(secret)}
        self._run(_KEEP_OLD_SECRET, target["url"], secret, time.time() + _OVERLAP_SECONDS)
        self._redis.hset(self._key, mapping=target | _HEALTHY)
        DELIVERY.schedule(self._redis, self._key)

    def close(self) -> None:
        self._redis.delete(self._key, self._messages)

    def send(
        self, event_type: str, data: Mapping[str, object], *, message_id: str | None = None, until: float | None = None
    ) -> None:
        """Store a message, to be tried until the time `until` or for a week. Does nothing unless open."""
        now = time.time()
        body = json_bytes({"type": event_type, "timestamp": timestamp(now), "data": data}).decode()
        message = Message(message_id or f"msg_{uuid.uuid4().hex}", until or now + _KEPT_SECONDS, body)
        self._run(_SEND, json_bytes(message), now, DELIVERY.name(self._key))

    def retry(self) -> None:
        """End the back-off, and use a URL again that answered 410."""
        self._set(retry_at=0, disabled=0)
        DELIVERY.schedule(self._redis, self._key)

    def waiting(self) -> int:
        return int(self._redis.llen(self._messages))

    def state(self) -> OutboxState:
        fields = {name.decode(): value.decode() for name, value in self._redis.hgetall(self._key).items()}
        return msgspec.convert(fields, OutboxState, strict=False)

    def counts(self, state: OutboxState) -> MessageCounts:
        return {"waiting": self.waiting(), "delivered": state.delivered, "expired": state.expired}

    def status(self) -> OutboxStatus | None:
        """None if the outbox is not open."""
        if not (state := self.state()).url:
            return None
        return {
            "to": http.origin(state.url),
            **self.counts(state),
            "failures": state.failures,
            "error": state.error or None,
            "retry_at": timestamp(state.retry_at) if state.retry_at else None,
            "disabled": state.disabled,
        }

    def deliver(self) -> float | None:
        """Try the first message; the caller holds the outbox's lease. Returns when to go on, or None for no need."""
        state, stored = self.state(), self._redis.lindex(self._messages, 0)
        if not state.url or stored is None or state.disabled:
            return None
        if state.retry_at > time.time():
            return state.retry_at
        message = msgspec.json.decode(stored, type=Message)
        if message.until < time.time():
            self._run(_REMOVE, stored, "expired")
            return time.time()
        try:
            _post(state, message)
        except http.VendorError as error:
            if (latest := self.state()).url == state.url:
                self._record_failure(error, latest.failures + 1)
        else:
            self._run(_REMOVE, stored, "delivered")
            if state.error:
                self._set(**_HEALTHY)
        return time.time() if self.waiting() else None

    def _record_failure(self, error: http.VendorError, failures: int) -> None:
        if failures == 1:
            log.warning("A webhook was not delivered, and is kept: %s", error)
        is_gone = error.status == 410
        retry_at = 0 if is_gone else time.time() + http.back_off(failures, _MAX_PAUSE_SECONDS, error.retry_after)
        if error.status not in _OUTAGES and failures % _MAX_REFUSALS == 0:
            self._redis.lmove(self._messages, self._messages, "LEFT", "RIGHT")
        self._set(failures=failures, error=str(error), retry_at=retry_at, disabled=int(is_gone))

    def _set(self, **fields: object) -> None:
        self._run(_SET, *(part for pair in fields.items() for part in pair))

    def _run(self, script: str, *arguments: object) -> None:
        self._redis.eval(script, 3, self._key, self._messages, DUTIES.due_key, *arguments)


def _post(state: OutboxState, message: Message) -> None:
    headers = signing.signed_headers([state.secret, *state.old_secrets], message.id, message.body)
    response = http.request("POST", state.url, message.body.encode(), headers, _CALL_SECONDS, read_body=False)
    http.raise_for_status(state.url, response, "Nothing more is sent until you retry." * (response.status == 410))
