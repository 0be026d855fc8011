"""Large bodies, passed in pieces between a client and the files that workers read and write."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import IO

import gevent
from flask import Response, after_this_request, request
from werkzeug.exceptions import BadRequest, UnsupportedMediaType

from fairloop.limits import MAX_UPLOAD_BYTES
from fairloop.store.transit import PIECE_BYTES
from fairloop.tasks.bodies import Body
from fairloop_gateway.context import context


def _yielding(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Let other requests in between the pieces, however fast the other side is."""
    for piece in pieces:
        yield piece
        gevent.sleep(0.0001)  # with 0, gevent would not look at the sockets


def _put(pieces: Iterable[bytes]) -> str:
    file_id = context().store.transit.put(pieces)

    @after_this_request
    def remove_if_failed(response: Response) -> Response:  # the worker may have died, or never have taken it
        if response.status_code >= 400:
            with suppress(OSError):
                context().store.transit.delete(file_id)
        return response

    return file_id


def hand_over(file: IO[bytes], length: int = 0) -> str:
    """Put a file, of at least `length` bytes, where a worker can take it. Returns its id there."""

    def pieces() -> Iterator[bytes]:
        missing = length
        while piece := file.read(PIECE_BYTES):
            missing -= len(piece)
            yield piece
        if missing > 0:
            raise BadRequest("The upload was cut short, so nothing was stored. Send it again.")

    return _put(_yielding(pieces()))


def receive_upload() -> str:
    """Hand over the request's body, which is a file's bytes."""
    if request.mimetype == "multipart/form-data":
        raise UnsupportedMediaType("Send the file's bytes as the body, not a form: `curl --data-binary @FILE`.")
    request.max_content_length = MAX_UPLOAD_BYTES
    return hand_over(request.stream, request.content_length or 0)


def receive_json() -> str:
    """Hand over the request's body, which the route has read and checked."""
    return _put([request.get_data()])


def respond(body: Body, status: int = 200) -> Response:
    if body.content is not None:
        return Response(body.content, status, mimetype=body.media_type)
    transit = context().store.transit
    response = Response(_yielding(transit.take(body.file)), status, mimetype=body.media_type)
    response.content_length = body.size
    response.call_on_close(partial(transit.delete, body.file))  # a HEAD request reads none of it
    return response
