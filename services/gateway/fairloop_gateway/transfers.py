"""Large bodies, passed in pieces between a client and the files that workers read and write."""

import io
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import IO, Any

import gevent
from flask import Response, after_this_request, g, request
from werkzeug.datastructures import FileStorage
from werkzeug.exceptions import BadRequest, UnsupportedMediaType
from werkzeug.formparser import FormDataParser, default_stream_factory

from fairloop.limits import MAX_UPLOAD_BYTES
from fairloop.store.transit import PIECE_BYTES
from fairloop.tasks.bodies import Body
from fairloop_gateway.context import context


def _let_others_in() -> None:
    """However fast the other side is. With 0, gevent would not look at the sockets; with more, it rounds up to 1 ms."""
    gevent.sleep(1e-9)


def _yielding(pieces: Iterable[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        yield piece
        _let_others_in()


class _RequestBody(io.RawIOBase):
    """Other requests go on between its pieces."""

    def __init__(self) -> None:
        self._stream: Any = request.stream
        self.size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self.size >= PIECE_BYTES:
            _let_others_in()
        count = int(self._stream.readinto(buffer))
        self.size += count
        return count


def _removed_if_left(file_id: str) -> str:
    @after_this_request
    def remove_if_left(response: Response) -> Response:  # the worker may have died, or never have been asked
        if response.status_code >= 400 or file_id in g.get("unclaimed_files", {}).values():
            with suppress(OSError):
                context().store.transit.delete(file_id)
        return response

    return file_id


@contextmanager
def _handing_over() -> Iterator[tuple[str, IO[bytes]]]:
    """A file that a worker can take after the block, and its id."""
    with context().store.transit.writing(file_id := _removed_if_left(uuid.uuid4().hex)) as file:
        yield file_id, file


def _upload() -> _RequestBody:
    if request.mimetype == "multipart/form-data":
        raise UnsupportedMediaType("Send the file's bytes as the body, not a form: `curl --data-binary @FILE`.")
    request.max_content_length = MAX_UPLOAD_BYTES
    return _RequestBody()


def _hand_over_rest(body: _RequestBody) -> str:
    length = request.content_length or 0
    piece = memoryview(bytearray(min(PIECE_BYTES, length or PIECE_BYTES)))
    count = body.readinto(piece)
    if body.size == length > 0:
        return _removed_if_left(context().store.transit.put_whole(piece[:count]))
    with _handing_over() as (file_id, file):
        while count:
            file.write(piece[:count])
            count = body.readinto(piece)
        if body.size < length:
            raise BadRequest("The upload was cut short, so nothing was stored. Send it again.")
    return file_id


def receive_upload() -> str:
    """Hand over the request's body, which is a file's bytes. Returns the id by which a worker takes it."""
    return _hand_over_rest(_upload())


def receive_headed_upload(head_bytes: int) -> tuple[bytes, str]:
    """The start of the request's body, and the id of the file that follows it."""
    body = _upload()
    return body.read(head_bytes) or b"", _hand_over_rest(body)


def receive_json() -> str:
    """Hand over the request's body, which the route has read and checked."""
    return _removed_if_left(context().store.transit.put_whole(request.get_data()))


class _FormParser(FormDataParser):
    """Hands a form's files over as they arrive."""

    def parse(self, stream: IO[bytes], *arguments: Any, **options: Any) -> Any:
        g.unclaimed_files = {}

        def file_for(filename: str | None = None, **about: Any) -> IO[bytes]:
            if not filename:  # a field in which no file was chosen
                return default_stream_factory(filename=filename, **about)
            file_id, file = files.enter_context(_handing_over())
            g.unclaimed_files[file] = file_id
            return file

        self.stream_factory = file_for  # type: ignore[assignment]
        with ExitStack() as files:
            return super().parse(io.BufferedReader(_RequestBody(), PIECE_BYTES), *arguments, **options)


def expect_form_files() -> None:
    """Let this request's form bring files as large as an upload."""
    request.max_content_length, request.form_data_parser_class = MAX_UPLOAD_BYTES, _FormParser


def claim_form_file(file: FileStorage) -> str:
    """The id by which a worker takes it. A file that nothing claims is removed."""
    return str(g.unclaimed_files.pop(file.stream))


def respond(body: Body, status: int = 200) -> Response:
    if body.content is not None:
        return Response(body.content, status, mimetype=body.media_type)
    transit = context().store.transit
    response = Response(_yielding(transit.take(body.file)), status, mimetype=body.media_type)
    response.content_length = body.size
    response.call_on_close(partial(transit.delete, body.file))  # a HEAD request reads none of it
    return response
