"""Calls: work that a request hands to a worker and waits for, as typed functions.

A call runs at most once. If its worker dies, the caller is told to send its request again.
"""

import errno
import inspect
import logging
import re
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from types import ModuleType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, get_type_hints, overload

import msgspec
import orjson
from redis import RedisError

from fairloop.broker.connection import PREFIX, REPLIES, heartbeat_key
from fairloop.campaign.journal import BusyError
from fairloop.errors import FairloopError, InputError, NotFoundError, NotReadyError, TooLargeError
from fairloop.store.acknowledged import LossError
from fairloop.store.campaigns import Store
from fairloop.store.leases import CALLS, Lease, Queue, Task
from fairloop.store.runner import Context, Handler

log = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

MAX_INLINE_BYTES = 8192  # more goes through the table store, since Redis would also write it to its disk
_REQUEST_SECONDS, _REPLY_SECONDS = 86_400, 120  # how long each is kept for a caller that has gone
_ID = re.compile("[0-9a-f]{32}")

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
        return cls(msgspec.Raw(text)) if len(text) <= MAX_INLINE_BYTES else cls(file=store.transit.put([text]))

    def take(self, store: Store, kind: Any) -> Any:
        return msgspec.json.decode(b"".join(store.transit.take(self.file)) if self.file else self.inline, type=kind)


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
    def types(self) -> tuple[Any, Any]:
        """The type of the arguments as a tuple, and that of the result."""
        hints = get_type_hints(self.function)
        _, *names = inspect.signature(self.function).parameters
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
        bound = inspect.signature(called.function).bind(None, *args, **kwargs)
        bound.apply_defaults()
        _, *self._arguments = bound.arguments.values()
        # A worker runs the tasks whose subjects start alike in one process, which has their campaign cached.
        topic = next((first for first in self._arguments[:1] if isinstance(first, str) and _ID.fullmatch(first)), "-")
        self._subject = f"{topic} {called.exclusive or self.id}"

    def send(self) -> None:
        self._request = _Request(self.id, self._call.name, _Payload.of(self._store, self._arguments))
        key = _requests_key(self._subject)
        with self._store.redis.pipeline() as writes:
            writes.rpush(key, msgspec.json.encode(self._request)).expire(key, _REQUEST_SECONDS)
            Task(self._call.queue, "call").schedule(writes, self._subject)
            writes.execute()
        self._store.wake(self._call.queue)

    def is_answered(self) -> bool:
        self._reply = self._store.redis.get(_reply_key(self.id))
        return self._reply is not None

    def result(self) -> Result:
        """Once it is answered: what the function returned. Raises what it raised."""
        reply = msgspec.json.decode(self._reply, type=_Reply)
        with suppress(RedisError):  # it may hold rows
            self._store.redis.unlink(_reply_key(self.id))
        if reply.error:
            message, details = reply.result.take(self._store, Any)
            kind = _ERRORS[reply.error]
            raise kind(message, details) if issubclass(kind, InputError) else kind(message)
        result: Result = reply.result.take(self._store, self._call.types[1])
        return result

    def give_up_if_no_worker(self) -> None:
        if not self._store.redis.exists(heartbeat_key("trainer", anywhere=True)):
            self._store.redis.lrem(_requests_key(self._subject), 0, msgspec.json.encode(self._request))
            if self._request.arguments.file:
                self._store.transit.delete(self._request.arguments.file)
            raise UnavailableError("No trainer is running, and this request needs one.")


def call_handlers(modules: Iterable[ModuleType]) -> dict[Task, Handler]:
    """The worker's side, for the calls that the modules declare."""
    calls = {each.name: each for module in modules for each in vars(module).values() if isinstance(each, Call)}

    def handle(context: Context, lease: Lease) -> float | None:
        store, key = context.store, _requests_key(lease.subject)
        if (stored := store.redis.lindex(key, 0)) is None:
            return None
        request = msgspec.json.decode(stored, type=_Request)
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
        return 0 if lease.commit(store.redis, _REPLY, [key, _reply_key(request.id)], arguments) else None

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
