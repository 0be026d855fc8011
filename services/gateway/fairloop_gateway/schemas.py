"""What requests may hold."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import orjson
from marshmallow import INCLUDE, Schema, ValidationError, fields, validate

from fairloop.campaign.settings import CHANGEABLE, SETTING_FIELDS, SettingsSchema
from fairloop.errors import TooLargeError
from fairloop.limits import MAX_BATCH_ROWS, MAX_LEASE_SECONDS, MAX_LISTED_ERRORS, MAX_WAIT_SECONDS
from fairloop.tables.write import FORMATS

_SEEN_MEMBERS = 10  # of a faulty item


class AnyObject(Schema):
    """Settings, which the library checks."""

    class Meta:
        unknown = INCLUDE


class CampaignTables(AnyObject):
    table = fields.String(required=True, metadata={"description": "Id of the table to choose rows from."})
    validation = fields.String(
        allow_none=True, metadata={"description": "Id of a labeled table to steer and measure by."}
    )
    test = fields.String(
        allow_none=True, metadata={"description": "Id of a labeled table that is scored and never steers."}
    )


NewCampaign = CampaignTables.from_dict(dict(SETTING_FIELDS), name="NewCampaign")
Changes = SettingsSchema(only=CHANGEABLE, partial=True)


class MoreRows(Schema):
    table = fields.String(required=True, metadata={"description": "Id of an uploaded table."})


class BatchQuery(Schema):
    labeler = fields.String()
    wait = fields.Float(load_default=20, validate=validate.Range(0, MAX_WAIT_SECONDS))
    size = fields.Integer(validate=validate.Range(1, MAX_BATCH_ROWS), metadata={"description": "Rows in a new batch."})
    lease_seconds = fields.Float(validate=validate.Range(0, MAX_LEASE_SECONDS, min_inclusive=False))
    written = fields.Boolean(load_default=False, metadata={"description": "Give each cell as the text of its table."})


class Answer(Schema):
    id = fields.Raw(required=True)
    label = fields.Raw(required=True, allow_none=True, metadata={"description": "One of the choices; null is a skip."})


class Many(fields.List[Any]):
    """marshmallow is slow on a long list, so it looks only at the first items that `is_sound` doubts."""

    is_passed_on = False

    def __init__(self, inner: Any, is_sound: Callable[[Any], bool], least: int = 0, **options: Any) -> None:
        super().__init__(inner, required=True, validate=validate.Length(least, MAX_BATCH_ROWS), **options)
        self._is_sound = is_sound

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(value, list):
            raise self.make_error("invalid")
        if len(value) > MAX_BATCH_ROWS:
            raise TooLargeError(f"A request may have at most {MAX_BATCH_ROWS:,} items. Send them in parts.")
        faults = {}
        for place in islice((place for place, item in enumerate(value) if not self._is_sound(item)), MAX_LISTED_ERRORS):
            item = value[place]
            try:
                self.inner.deserialize(dict(islice(item.items(), _SEEN_MEMBERS)) if isinstance(item, dict) else item)
            except ValidationError as error:
                faults[place] = error.messages
        if faults:
            raise ValidationError(faults)
        return value


def records(meaning: str, least: int = 0) -> Many:
    """Rows that a worker reads. Those of a large request reach it as they came."""
    many = Many(
        fields.Dict(), lambda item: isinstance(item, dict | orjson.Fragment), least, metadata={"description": meaning}
    )
    many.is_passed_on = True
    return many


def _is_answer(item: Any) -> bool:
    return isinstance(item, dict) and len(item) == 2 and "label" in item and item.get("id") is not None


class Labels(Schema):
    labeler = fields.String()
    labels = Many(fields.Nested(Answer), _is_answer)


class Withdrawal(Schema):
    labeler = fields.String()
    ids = Many(fields.Raw(), lambda item: item is not None)


class Rows(Schema):
    rows = records("Each maps column names to values.", least=1)


class NewKey(Schema):
    labeler = fields.String(required=True)


class ModelDownload(Schema):
    format = fields.String(load_default="json", validate=validate.OneOf(["json", "onnx"]))


class Download(Schema):
    format = fields.String(load_default="csv", validate=validate.OneOf([*FORMATS, "arrow"]))
