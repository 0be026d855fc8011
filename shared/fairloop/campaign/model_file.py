"""What names a model, and what shows that its file is whole."""

import base64
import zlib
from collections.abc import Mapping, Sequence

import orjson

from fairloop.arrays import Json, unpack
from fairloop.digests import json_digest
from fairloop.errors import InputError
from fairloop.features.encoder import Encoder
from fairloop.formats import json_bytes
from fairloop.learners.logistic import Logistic
from fairloop.rules.rules import Predictor, load_predictor


def deciding_parts(encoder: Encoder, classes: Sequence[object], predictor: Predictor) -> Json:
    """The stored form of all that a decision rests on."""
    return {"encoder": encoder.to_json(), "classes": list(classes), "predictor": _for_deciding(predictor.to_json())}


def _for_deciding(stored: Json) -> Json:
    """Without what scorers keep about each training row for their next fit, which grows with the labels."""
    if stored.get("kind") == "logistic":
        return Logistic.of(unpack(stored["weights"])).to_json()
    parts = {name: _for_deciding(part) if isinstance(part, dict) else part for name, part in stored.items()}
    return parts | {"out_of_fold": None} if "out_of_fold" in parts else parts


def pack_served(predictor: Predictor) -> Json:
    """The small form in which a model that was handed out is kept for good."""
    return {"zlib": base64.b64encode(zlib.compress(json_bytes(_for_deciding(predictor.to_json())))).decode()}


def unpack_served(stored: Json) -> Predictor:
    return load_predictor(orjson.loads(zlib.decompress(base64.b64decode(stored["zlib"]))))


def model_digest(encoder: Encoder, classes: Sequence[object], predictor: Predictor) -> str:
    return json_digest(deciding_parts(encoder, classes, predictor))


def with_checksum(stored: Mapping[str, object]) -> dict[str, object]:
    content = {name: value for name, value in stored.items() if name != "checksum"}
    return content | {"checksum": json_digest(content)}


def verify_checksum(stored: Mapping[str, object]) -> None:
    """Only format 1 may have none."""
    if ("checksum" in stored or stored["format"] != 1) and stored.get("checksum") != with_checksum(stored)["checksum"]:
        raise InputError("The model does not match its checksum: it was damaged or edited. Export it again.")
