"""What each error means to a caller. The API sends it as an RFC 9457 problem, and the dashboard as a page."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import Any, NotRequired, TypedDict

from flask import Response, request
from redis import RedisError
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from fairloop.errors import FairloopError, InputError, NotFoundError, NotReadyError, TooLargeError
from fairloop.limits import MAX_LISTED_ERRORS
from fairloop.store.calls import UnavailableError, unavailable
from fairloop_gateway.routing import answer

log = logging.getLogger(__name__)

_MAX_TEXT = 2000
_MAX_ERRORS_OF_A_FILE = 1000


@dataclass(frozen=True)
class Problem:
    status: int
    detail: str
    headers: dict[str, str] = field(default_factory=dict)
    errors: Sequence[object] | None = None


class ProblemDetails(TypedDict):
    """An RFC 9457 problem. For bad input, `errors` has a `detail` for each of the first faults."""

    type: str
    title: str
    status: int
    detail: str
    errors: NotRequired[Sequence[object]]


def explain(error: Exception) -> Problem:
    """It stays short, however much bad input it is about."""
    problem = _problem(error)
    most = MAX_LISTED_ERRORS if request.is_json else _MAX_ERRORS_OF_A_FILE
    errors = problem.errors and [_clipped(item) for item in problem.errors[:most]]
    return replace(problem, detail=_clipped(problem.detail), errors=errors)


def _clipped(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _clipped(inner) for name, inner in value.items()}
    if isinstance(value, str) and len(value) > _MAX_TEXT:  # a remedy comes last
        return f"{value[: _MAX_TEXT // 2]} … {value[-_MAX_TEXT // 2 :]}"
    return value


def _problem(error: Exception) -> Problem:
    match error:
        case RequestEntityTooLarge():
            most = (request.max_content_length or 0) / 2**20
            return Problem(413, f"The body of this request may have at most {most:,g} MiB. Send it in parts.")
        case HTTPException():
            return _from_http(error)
        case TooLargeError():
            return Problem(413, str(error))
        case InputError():
            return Problem(422, str(error), errors=error.errors)
        case NotFoundError():
            return Problem(404, str(error))
        case NotReadyError():
            return Problem(409, str(error))
        case MemoryError():
            return Problem(413, "This is too large for the gateway's memory.")
        case UnavailableError():
            return Problem(503, f"{error} Send this again.", {"Retry-After": "1"})
        case RedisError():
            return explain(unavailable(error))
        case OSError():
            log.error("Storage failed", exc_info=error, extra={"route": request.endpoint})
            return explain(unavailable(error))
        case FairloopError():
            return Problem(500, str(error))
    log.error("The request failed", exc_info=error, extra={"route": request.endpoint})
    return Problem(500, "The gateway failed; its log has the details.")


def as_json(error: Exception) -> Response:
    problem = explain(error)
    title = HTTPStatus(problem.status).phrase
    body = ProblemDetails(type="about:blank", title=title, status=problem.status, detail=problem.detail)
    if problem.errors is not None:
        body["errors"] = problem.errors
    response = answer(body, problem.status)
    response.mimetype = "application/problem+json"
    response.headers.update(problem.headers)
    return response


def _from_http(error: HTTPException) -> Problem:
    if messages := getattr(error, "data", {}).get("messages"):
        errors = _flatten(messages)
        return Problem(error.code or 422, " ".join(item["detail"] for item in errors[:5]), errors=errors)
    headers = {name: value for name, value in error.get_headers() if name != "Content-Type"}
    return Problem(error.code or 500, error.description or "", headers)


def _flatten(messages: Any, path: tuple[Any, ...] = ()) -> list[dict[str, str]]:
    if isinstance(messages, dict):
        return [error for name, inner in messages.items() for error in _flatten(inner, (*path, name))]
    place = ".".join(str(part) for part in path[1:] if part != "_schema") or "body"
    return [{"field": place, "detail": f"`{place}`: {message}"} for message in messages]
