"""Settings as dataclass fields that carry their own check and description."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from marshmallow import Schema, ValidationError, fields, validate

from fairloop.arrays import Json
from fairloop.errors import InputError, unknown

Loaded = TypeVar("Loaded")


class LabelValue(fields.Raw):
    """Text, a number or a truth value."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if not isinstance(value, str | int | float) or value != value or not str(value).strip():
            raise ValidationError("Must be a label value: text, a number, true or false.")
        return value


class Names(fields.List[str]):
    """Column names; one name may stand for a list of one."""

    def __init__(self, **options: Any) -> None:
        super().__init__(fields.String(), **options)

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        return super()._deserialize([value] if isinstance(value, str) else value, *args, **kwargs)


class Words(fields.List[Any]):
    """Cells' values; one may stand for a list of one."""

    def __init__(self, **options: Any) -> None:
        super().__init__(LabelValue(), **options)

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        return super()._deserialize([value] if isinstance(value, str | int | float) else value, *args, **kwargs)


class Bands(fields.Dict):
    """Cut points by column. A command line and a form write each column's as `age=25,40`."""

    def __init__(self) -> None:
        super().__init__(fields.String(), fields.List(fields.Float(), validate=validate.Length(1, 100)))

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(value, str | list | tuple):
            parts = [str(each).rpartition("=") for each in ([value] if isinstance(value, str) else value)]
            value = {name.strip(): cuts.split(",") for name, _, cuts in parts if name.strip()}
            if len(value) < len(parts):
                raise ValidationError('Give each column once, as in age=25,40 or {"age": [25, 40]}.')
        elif isinstance(value, Mapping):
            value = {name: [cuts] if isinstance(cuts, int | float) else cuts for name, cuts in value.items()}
        loaded = super()._deserialize(value, *args, **kwargs)  # type: ignore[no-untyped-call]
        return {name: sorted(set(cuts)) for name, cuts in loaded.items()} or None


class Whole(fields.Integer):
    def __init__(self, low: int, high: int, **options: Any) -> None:
        super().__init__(validate=validate.Range(low, high), **options)

    def _validated(self, value: Any) -> int:
        if isinstance(value, float) and not value.is_integer():
            raise self.make_error("invalid")
        return super()._validated(value)


def share(**options: Any) -> fields.Float:
    return fields.Float(validate=validate.Range(0, 1), **options)


def inner_share() -> fields.Float:
    """More than 0 and less than 1."""
    return fields.Float(validate=validate.Range(0, 1, min_inclusive=False, max_inclusive=False))


def number(low: float, high: float, *, above: bool = False) -> fields.Float:
    return fields.Float(validate=validate.Range(low, high, min_inclusive=not above))


def choice(choices: Any) -> fields.String:
    return fields.String(validate=validate.OneOf(list(choices), error="{input!r} is not one of: {choices}."))


def described(check: fields.Field[Any], meaning: str, default: Any = dataclasses.MISSING) -> fields.Field[Any]:
    """The check, with its description and default; required if it has none."""
    check.required = default is dataclasses.MISSING
    check.allow_none = default is None
    check.error_messages = check.error_messages | {"required": "This setting is required."}
    check.metadata = {"description": meaning} | ({} if check.required else {"default": default})
    return check


def setting(check: fields.Field[Any], meaning: str, default: Any = dataclasses.MISSING) -> Any:
    return dataclasses.field(default=default, metadata={"check": described(check, meaning, default)})


def fields_of(settings: Any) -> dict[str, fields.Field[Any]]:
    return {field.name: field.metadata["check"] for field in dataclasses.fields(settings)}


def load(settings: type[Loaded], given: Mapping[str, object]) -> Loaded:
    return settings(**checked(given, fields_of(settings)))


def with_lists(values: Mapping[str, Any]) -> Json:
    """Settings as JSON has them: a default is a tuple only so that it cannot be changed."""
    return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}


def checked(given: Mapping[str, object], known: Schema | Mapping[str, fields.Field[Any]]) -> Json:
    schema = known if isinstance(known, Schema) else Schema.from_dict(dict(known))()
    try:
        return dict(schema.load(given))
    except ValidationError as error:
        problems = [
            {
                "field": name,
                "detail": f"`{name}`: {_sentence(why)}"
                if name in schema.fields
                else unknown("setting", name, schema.fields),
            }
            for name, why in error.messages_dict.items()
        ]
        raise InputError(" ".join(problem["detail"] for problem in problems), problems) from None


def _sentence(messages: Any) -> str:
    if isinstance(messages, dict):
        return " ".join(_sentence(inner) for inner in messages.values())
    return " ".join(messages)
