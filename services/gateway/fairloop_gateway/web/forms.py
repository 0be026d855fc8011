"""Forms. The library checks the values; a form only shows each error beside its field."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from flask import request

from fairloop.campaign.settings import SETTING_FIELDS
from fairloop.errors import InputError

Kind = Literal["text", "lines", "paragraphs", "password", "whole", "share", "file", "select", "radios", "boxes", "box"]


@dataclass(frozen=True)
class Field:
    name: str
    title: str
    kind: Kind
    hint: str = ""
    required: bool = False
    options: Mapping[str, str] = field(default_factory=dict)  # value: what it means
    default: Any = ""
    values_of: str = ""  # the field naming the column whose values are offered


def setting(
    name: str,
    title: str,
    kind: Kind,
    options: Mapping[str, str] | None = None,
    hint: str | None = None,
    *,
    of: Mapping[str, Any] = SETTING_FIELDS,
) -> Field:
    """A field with the setting's own default and, unless a hint is given, its description."""
    default = of[name].metadata.get("default")
    hint = of[name].metadata["description"] if hint is None else hint
    return Field(name, title, kind, hint, of[name].required, options or {}, "" if default is None else default)


@dataclass
class Form:
    fields: Sequence[Field]
    more: Sequence[Field] = ()  # folded away until they are wanted
    values: dict[str, object] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)  # under "" is an error of no one field

    def __post_init__(self) -> None:
        self.values = {each.name: each.default for each in self} | self.values

    def __iter__(self) -> Iterator[Field]:
        return iter([*self.fields, *self.more])

    def read(self) -> dict[str, object]:
        """What was filled in, files aside. The form keeps it, to show again beside any error."""
        given: dict[str, object] = {}
        for each in (each for each in self if each.kind != "file"):
            text = request.form.get(each.name, "")
            self.values[each.name] = request.form.getlist(each.name) if each.kind == "boxes" else text
            if each.kind == "lines":
                given[each.name] = [line for line in map(str.strip, text.splitlines()) if line]
            else:
                given[each.name] = self.values[each.name] if each.kind == "boxes" else text.strip()
        missing = [each for each in self if each.required and each.kind != "file" and not given[each.name]]
        if missing:
            remedies = {"boxes": "Tick at least one.", "select": "Choose one.", "radios": "Choose one."}
            errors = [{"field": each.name, "detail": remedies.get(each.kind, "Fill this in.")} for each in missing]
            raise InputError("Some fields are empty.", errors)
        return {name: value for name, value in given.items() if value}

    @contextmanager
    def catching(self, otherwise: str = "") -> Iterator[None]:
        """Put an input error beside its field or, if it names none of these, beside `otherwise`."""
        try:
            yield
        except InputError as error:
            for item in error.errors or [{"detail": str(error)}]:
                name = item.get("field", "")
                place = name if name in self.values else otherwise
                detail = item["detail"].removeprefix(f"`{place}`: ")
                self.errors[place] = f"{self.errors.get(place, '')} {detail}".strip()
