"""Reading a request's JSON within bounds. Parsed, a body of tiny values would take thirty times its size."""

from functools import cache
from typing import Any

import gevent
import msgspec
import orjson
from flask import Request, g
from werkzeug.exceptions import BadRequest, UnsupportedMediaType

from fairloop.errors import InputError, TooLargeError
from fairloop.limits import MAX_JSON_VALUES

_MAX_MEMBERS = 1000
_SCANNED_BYTES = 2**18
_VALUES, _CONTAINERS = b",[{", b"[{"


class _Skimmed(msgspec.Struct):
    """Any object. Its content is passed over."""


def read_json(request: Request, records: str | None = None) -> Any:
    """`records` names a list of objects that is only passed on to a worker. A large one is then left as text."""
    body = request.get_data()
    if not request.is_json:
        raise UnsupportedMediaType("Send the body as JSON, with `Content-Type: application/json`.")
    if records and _has_too_many(body, _VALUES):
        return _skim(body, records)
    return parse_json(body)


def parse_json(body: bytes) -> Any:
    g.parsed_bytes = len(body)  # a body that came in chunks has no stated length
    _check_count(body, _VALUES)
    try:
        parsed = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise BadRequest(f"The body is not valid JSON: {error}.") from None
    if isinstance(parsed, dict) and len(parsed) > _MAX_MEMBERS:
        raise InputError(f"The body has {len(parsed):,} members, far more than this request takes.")
    return parsed


def _skim(body: bytes, name: str) -> dict[str, list[orjson.Fragment]]:
    _check_count(body, _CONTAINERS)
    try:
        _decoder(name, list[_Skimmed]).decode(body)  # this stops at the first item that is no object
        items = getattr(_decoder(name, list[msgspec.Raw]).decode(body), name)
        return {name: [orjson.Fragment(str(item, "utf-8")) for item in items]}
    except msgspec.ValidationError as error:
        raise InputError(f"The body must hold `{name}`, a list of objects. {error}.") from None
    except (ValueError, RecursionError) as error:
        raise BadRequest(f"The body is not valid JSON: {error}.") from None


@cache
def _decoder(name: str, kind: Any) -> Any:
    return msgspec.json.Decoder(msgspec.defstruct("Body", [(name, kind)], forbid_unknown_fields=True))


def _check_count(body: bytes, marks: bytes) -> None:
    if _has_too_many(body, marks):
        raise TooLargeError(f"A request may have at most {MAX_JSON_VALUES:,} JSON values. Send them in parts.")


def _has_too_many(body: bytes, marks: bytes) -> bool:
    """Of these characters, outside strings. Other requests go on meanwhile."""
    if len(body) <= MAX_JSON_VALUES:
        return False
    count, is_in_string, escape = 0, False, b""
    for start in range(0, len(body), _SCANNED_BYTES):
        piece = (escape + body[start : start + _SCANNED_BYTES]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape, parts = b"\\" * piece.endswith(b"\\"), piece.split(b'"')
        count += sum(map(b"".join(parts[is_in_string::2]).count, marks))
        is_in_string ^= len(parts) % 2 == 0
        if count > MAX_JSON_VALUES:
            return True
        gevent.sleep(0.0001)
    return False
