"""Calls: work that a request hands to a worker and waits for, as typed functions.

A call runs at most once. If its worker dies or Redis restarts, the caller is told to send its request again. So neither
a request nor its reply need wait for Redis's disk.
"""

import errno
import inspect
import logging
import re
import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from types import ModuleType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, get_type_hints, overload

import msgspec
import orjson
from redis import RedisError

from fairloop.broker.connection import PREFIX, REPLIES, UNSYNCED, heartbeat_key
from fairloop.broker.wake_ups import WAKE
from fairloop.campaign.journal import BusyError
from fairloop.errors import FairloopError, InputError, NotFoundError, NotReadyError, TooLargeError
from fairloop.store.acknowledged import LossError
from fairloop.store.campaigns import Store
from fairloop.store.leases import CALLS, Lease, Queue, Task
from fairloop.store.runner import Context, Handler

log = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

MAX_INLINE_BYTES = 8192  # more goes through the table store, since Redis serves nobody else while it copies
_REQUEST_SECONDS, _REPLY_SECONDS = 86_400, 120  # how long each is kept for a caller that has gone
_ID = re.compile("[0-9a-f]{32}")

# A waiting request starts with the id of Redis's process. One that a snapshot brings back may have run since.
_RUN = f"{UNSYNCED} local run = string.match(redis.call('INFO', 'server'), 'run_id:(%x+)') or ''"
# KEYS: the waiting requests, the queue. ARGV: the request, the task, now, the queue's name.
_SEND = f"""{WAKE} {_RUN}
redis.call('RPUSH', KEYS[1], run .. ARGV[1])
redis.call('EXPIRE', KEYS[1], {_REQUEST_SECONDS})
redis.call('ZADD', KEYS[2], 'LT', ARGV[3], ARGV[2])
wake(ARGV[4])
"""
_FIRST = f"""{_RUN}
while true do
  local first = redis.call('LINDEX', KEYS[1], 0)
  if not first or string.sub(first, 1, #run) == run then return first end
  redis.call('LPOP', KEYS[1])
end
"""
# KEYS: the waiting requests, the reply. ARGV: the request. Takes the reply, or else returns the request's place.
_TAKE_REPLY = f"{_RUN} return redis.call('GETDEL', KEYS[2]) or redis.call('LPOS', KEYS[1], run .. ARGV[1])"
_WITHDRAW = f"{_RUN} redis.call('LREM', KEYS[1], 0, run .. ARGV[1])"
# KEYS: the waiting requests, the reply. ARGV: the request, the reply, the call's id. Returns how many still wait.
_REPLY = f"""
redis.call('SET', KEYS[2], ARGV[2], 'EX', {_REPLY_SECONDS})
redis.call('LREM', KEYS[1], 0, ARGV[1])
redis.call('PUBLISH', '{REPLIES}', ARGV[3])
return redis.call('LLEN', KEYS[1])
"""


class UnavailableError(FairloopError):
    """The request was not done, for a reason that passes. Sending it again is right."""


# The errors that reach a caller as they are, subclasses first.
_ERRORS = {
    kind.__name__: kind
    for kind in (TooLargeError, InputError, NotFoundError, NotReadyError, UnavailableError, FairloopError)
}


def encode(value: object) -> bytes:
    return orjson.dumps(value, msgspec.to_builtins, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


class _Payload(msgspec.Struct, omit_defaults=True):
    """JSON, or the id of the file in transit that holds it."""

    inline: msgspec.Raw = msgspec.Raw(b"null")
    file: str | None = None

    @classmethod
    def of(cls, store: Store, value: object) -> "_Payload":
        text = encode(value)
        return cls(msgspec.Raw(text)) if len(text) <= MAX_INLINE_BYTES else cls(file=store.transit.put_whole(text))

    def take(self, store: Store, kind: Any) -> Any:
        return msgspec.json.decode(store.transit.take_whole(self.file) if self.file else self.inline, type=kind)


class _Request(msgspec.Struct):
    id: str
    function: str
    arguments: _Payload


class _Reply(msgspec.Struct):
    result: _Payload  # with an error, its message and its details
    error: str | None = None


@dataclass(frozen=True)
class Call(Generic[Arguments, Result]):
    """A function of a worker's `Context` and of arguments. Its annotations say how they and its result are read."""

    function: Callable[Concatenate[Context, Arguments], Result]
    queue: Queue
    exclusive: str | None

    def __call__(self, context: Context, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """Run it here, as one call does another."""
        return self.function(context, *args, **kwargs)

    @property
    def name(self) -> str:
        return f"{self.function.__module__}.{self.function.__name__}"

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def types(self) -> tuple[Any, Any]:
        """The type of the arguments as a tuple, and that of the result."""
        hints = get_type_hints(self.function)
        _, *names = self.signature.parameters
        return tuple.__class_getitem__(tuple(hints[name] for name in names)), hints["return"]


@overload
def call(function: Callable[Concatenate[Context, Arguments], Result], /) -> Call[Arguments, Result]: ...
@overload
def call(
    *, queue: Queue = CALLS, exclusive: str | None = None
) -> Callable[[Callable[Concatenate[Context, Arguments], Result]], Call[Arguments, Result]]: ...
def call(function: Any = None, /, *, queue: Queue = CALLS, exclusive: str | None = None) -> Any:
    """Declare a call. Those with the same `exclusive` name and the same id as first argument run one at a time."""
    return Call(function, queue, exclusive) if function else partial(Call, queue=queue, exclusive=exclusive)


def _requests_key(subject: str) -> str:
    return f"{PREFIX}:call:requests:{subject}"


def _reply_key(call_id: str) -> str:
    return f"{PREFIX}:call:reply:{call_id}"


class PendingCall(Generic[Result]):
    """The caller's side. `id` is published on REPLIES when the reply is there."""

    def __init__(
        self, store: Store, called: Call[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> None:
        self.id, self._store, self._call = uuid.uuid4().hex, store, called
        bound = called.signature.bind(None, *args, **kwargs)
        bound.apply_defaults()
        _, *self._arguments = bound.arguments.values()
        # A worker runs the tasks whose subjects start alike in one process, which has their campaign cached.
        topic = next((first for first in self._arguments[:1] if isinstance(first, str) and _ID.fullmatch(first)), "-")
        self._subject = f"{topic} {called.exclusive or self.id}"

    def send(self) -> None:
        """Refused if Redis has lost what this process acknowledged."""
        self._request = _Request(self.id, self._call.name, _Payload.of(self._store, self._arguments))
        queue, task = self._call.queue, Task(self._call.queue, "call").name(self._subject)
        arguments = [msgspec.json.encode(self._request), task, time.time(), queue.name]
        self._store.acknowledged.run(_SEND, [_requests_key(self._subject), queue.due_key], arguments)

    def is_answered(self) -> bool:
        self._reply = self._run(_TAKE_REPLY)
        if self._reply is None:
            self._give_up("Redis was restarted during this request.")
        return isinstance(self._reply, bytes)

    def result(self) -> Result:
        """Once it is answered: what the function returned. Raises what it raised."""
        reply = msgspec.json.decode(self._reply, type=_Reply)
        if reply.error:
            message, details = reply.result.take(self._store, Any)
            kind = _ERRORS[reply.error]
            raise kind(message, details) if issubclass(kind, InputError) else kind(message)
        result: Result = reply.result.take(self._store, self._call.types[1])
        return result

    def give_up_if_no_worker(self) -> None:
        if not self._store.redis.exists(heartbeat_key("trainer", anywhere=True)):
            self._run(_WITHDRAW)
            self._give_up("No trainer is running, and this request needs one.")

    def _give_up(self, why: str) -> None:
        if self._request.arguments.file:
            self._store.transit.delete(self._request.arguments.file)
        raise UnavailableError(why)

    def _run(self, script: str) -> Any:
        keys = [_requests_key(self._subject), _reply_key(self.id)]
        return self._store.run(script, keys, [msgspec.json.encode(self._request)])


def call_handlers(modules: Iterable[ModuleType]) -> dict[Task, Handler]:
    """The worker's side, for the calls that the modules declare."""
    calls = {each.name: each for module in modules for each in vars(module).values() if isinstance(each, Call)}

    def handle(context: Context, lease: Lease) -> float | None:
        store, key = context.store, _requests_key(lease.subject)
        if (stored := store.run(_FIRST, [key], [])) is None:
            return None
        request = msgspec.json.decode(stored[stored.index(b"{") :], type=_Request)
        try:
            if lease.attempt > 1:
                raise UnavailableError("The worker died during this request, perhaps out of memory.")
            called = calls[request.function]
            reply = _Reply(_Payload.of(store, called(context, *request.arguments.take(store, called.types[0]))))
        except Exception as error:
            told = _for_caller(error, request.function)
            kind = next(name for name, kind in _ERRORS.items() if isinstance(told, kind))
            reply = _Reply(_Payload.of(store, [str(told), getattr(told, "errors", None)]), kind)
        arguments = [stored, msgspec.json.encode(reply), request.id]
        waiting = lease.commit(store.redis, _REPLY, [key, _reply_key(request.id)], arguments, synced=False)
        return 0 if waiting else None

    return {Task(each.queue, "call"): handle for each in calls.values()}


def _for_caller(error: Exception, function: str) -> FairloopError:
    """Any other error's message may quote a row, or a secret."""
    if isinstance(error, BusyError):
        return UnavailableError("Another request is adding rows to this campaign.")
    if isinstance(error, FairloopError):
        return error
    if isinstance(error, MemoryError):
        return TooLargeError("This is too large for the worker's memory.")
    if not isinstance(error, RedisError):
        log.error("The call failed", exc_info=error, extra={"task": function})
    if isinstance(error, RedisError | OSError):
        return unavailable(error)
    return FairloopError("A trainer failed on this request; its log has the details.")


def unavailable(error: RedisError | OSError) -> UnavailableError:
    if isinstance(error, LossError):
        return UnavailableError(str(error))
    if isinstance(error, RedisError):
        return UnavailableError("Redis is away, or cannot store more.")
    return UnavailableError("The disk is full." if error.errno == errno.ENOSPC else "The table store is not answering.")
