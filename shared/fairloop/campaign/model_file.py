"""What names a model, and what shows that its file is whole."""

from collections.abc import Sequence

from fairloop.arrays import Json
from fairloop.digests import json_digest
from fairloop.errors import InputError
from fairloop.features.encoder import Encoder
from fairloop.rules.rules import Predictor


def deciding_parts(encoder: Encoder, classes: Sequence[object], predictor: Predictor) -> Json:
    """The stored form of all that a decision rests on."""
    return {"encoder": encoder.to_json(), "classes": list(classes), "predictor": predictor.to_json()}


def model_digest(encoder: Encoder, classes: Sequence[object], predictor: Predictor) -> str:
    return json_digest(deciding_parts(encoder, classes, predictor))


def with_checksum(stored: Json) -> Json:
    content = {name: value for name, value in stored.items() if name != "checksum"}
    return content | {"checksum": json_digest(content)}


def verify_checksum(stored: Json) -> None:
    """Only format 1 may have none."""
    if ("checksum" in stored or stored["format"] != 1) and stored.get("checksum") != with_checksum(stored)["checksum"]:
        raise InputError("The model does not match its checksum: it was damaged or edited. Export it again.")
