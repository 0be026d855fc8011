"""SHA-256 digests, which name a model, a table or a file by its content."""

import hashlib

import orjson

from fairloop.formats import json_bytes


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def json_digest(value: object) -> str:
    """The same however the value's JSON is spaced or its keys are ordered.

    >>> json_digest({"a": 1, "b": (2.5,)}) == json_digest({"b": [2.5], "a": 1})
    True
    """
    return digest_of(orjson.dumps(orjson.loads(json_bytes(value)), option=orjson.OPT_SORT_KEYS))
