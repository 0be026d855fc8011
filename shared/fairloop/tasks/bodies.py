"""Responses that a worker makes whole, so that the gateway only passes their bytes on."""

from collections.abc import Iterable, Iterator

import msgspec

from fairloop.store.calls import MAX_INLINE_BYTES, encode
from fairloop.store.runner import Context


class Body(msgspec.Struct):
    """The bytes themselves if they are few, or else the id of their file in transit."""

    media_type: str
    size: int
    content: bytes | None = None
    file: str = ""


def body_of(context: Context, content: bytes | memoryview, media_type: str) -> Body:
    if len(content) <= MAX_INLINE_BYTES // 2:
        return Body(media_type, len(content), bytes(content))
    return Body(media_type, len(content), file=context.store.transit.put_whole(content))


def streamed_body(context: Context, pieces: Iterable[bytes], media_type: str) -> Body:
    """One that is never in memory as a whole."""
    body = Body(media_type, 0)

    def counted() -> Iterator[bytes]:
        for piece in pieces:
            body.size += len(piece)
            yield piece

    body.file = context.store.transit.put(counted())
    return body


def json_body(context: Context, value: object) -> Body:
    return body_of(context, encode(value), "application/json")
