"""Forms. The library checks the values; a form keeps them, and shows each error beside its field."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from flask import request

from fairloop.campaign.settings import SETTING_FIELDS
from fairloop.errors import InputError
from fairloop_gateway.transfers import claim_form_file
from fairloop_gateway.web.uploads import store_upload

Kind = Literal[
    "text", "paragraphs", "lines", "password", "whole", "share", "file", "bytes", "select", "radios", "boxes", "box"
]

_FILES = ("file", "bytes")  # one is stored as a table, and the other handed to a worker as it is
_REMEDIES = {"boxes": "Tick at least one.", "select": "Choose one.", "radios": "Choose one."}
_REMEDIES |= dict.fromkeys(_FILES, "Choose a file.")
_SETTING_NAME = re.compile(r"`(\w+)`")


@dataclass(frozen=True)
class Field:
    name: str
    title: str
    kind: Kind
    hint: str = ""
    required: bool = False
    options: Mapping[str, str] = field(default_factory=dict)  # value: what it means
    default: Any = ""
    values_of: str = ""  # the fields that list the values to offer, or name a column that has them


class Upload(NamedTuple):
    id: str
    name: str


def setting(
    name: str,
    title: str,
    kind: Kind,
    options: Mapping[str, str] | None = None,
    hint: str | None = None,
    *,
    of: Mapping[str, Any] = SETTING_FIELDS,
    required: bool = False,
) -> Field:
    """A field with the setting's own default and, unless a hint is given, its description."""
    default = of[name].metadata.get("default")
    hint = of[name].metadata["description"] if hint is None else hint
    required = required or of[name].required
    return Field(name, title, kind, hint, required, options or {}, "" if default in (None, ()) else default)


def as_text(value: object) -> str:
    """A value as a browser would send it back."""
    if isinstance(value, list | tuple):
        return "\n".join(map(str, value))
    if value is None or isinstance(value, bool):
        return "true" if value else ""
    return str(value).replace("\r\n", "\n").strip().removesuffix(".0" if isinstance(value, float) else "")


@dataclass
class Form:
    fields: Sequence[Field]
    more: Sequence[Field] = ()  # folded away until they are wanted
    values: dict[str, object] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)  # under "" is an error of no one field
    prefix: str = ""  # of its elements' ids, on a page whose forms share a field's name
    stored: dict[str, str] = field(default_factory=dict)  # what an editing form's fields held when it was opened

    def __post_init__(self) -> None:
        self.values = {each.name: each.default for each in self} | self.values

    def __iter__(self) -> Iterator[Field]:
        return iter([*self.fields, *self.more])

    def editing(self, current: Mapping[str, object]) -> "Form":
        """Show what is stored now, so that `changes` can tell what the user has touched."""
        self.values = {each.name: current[each.name] for each in self}
        self.stored = {name: as_text(value) for name, value in self.values.items()}
        return self

    def read(self) -> dict[str, object]:
        """What was filled in; a file is stored, and given by its table's id. The form keeps it all to show again."""
        given: dict[str, object] = {}
        errors: list[dict[str, str]] = []
        for each in self:
            try:
                given[each.name] = self._read(each)
            except InputError as error:
                errors.append({"field": each.name, "detail": str(error)})
            is_unsent = each.name in self.stored and each.name not in request.form  # so it stays as it is
            if each.required and not given.get(each.name, True) and not is_unsent:
                errors.append({"field": each.name, "detail": _REMEDIES.get(each.kind, "Fill this in.")})
        if errors:
            raise InputError("Some fields are not right.", errors)
        return {name: value for name, value in given.items() if value}

    def filled(self) -> dict[str, object]:
        """What has been filled in so far, files aside."""
        return {each.name: value for each in self if each.kind not in _FILES and (value := self._read(each))}

    def _read(self, each: Field) -> object:
        text = request.form.get(each.name, "")
        if each.kind in _FILES:
            if kept := request.form.get(f"{each.name}.kept"):
                self.values[each.name] = Upload(kept, request.form.get(f"{each.name}.name", ""))
            if file := request.files.get(each.name):
                kept = claim_form_file(file)
                kept = store_upload(kept) if each.kind == "file" else kept
                self.values[each.name] = Upload(kept, file.filename or "")
            return kept
        self.values[each.name] = request.form.getlist(each.name) if each.kind == "boxes" else text
        if each.kind == "lines":
            return [line for line in map(str.strip, text.splitlines()) if line]
        if each.kind in ("boxes", "select", "radios"):  # a choice is sent back exactly as it was offered
            return self.values[each.name]
        return as_text(text)

    def changes(self) -> dict[str, object]:
        """What the user changed in an editing form; None for a field that they emptied.

        A field that somebody else has changed meanwhile is refused once, with its new value.
        """
        current = self.stored
        self.stored = {name: as_text(request.form.get(f"{name}.was", now)) for name, now in current.items()}
        given, changes, clashes = self.read(), {}, []
        for each in self:
            was, now, wanted = self.stored[each.name], current[each.name], as_text(given.get(each.name))
            is_sent = each.name in request.form or f"{each.name}.was" in request.form
            if not is_sent or wanted in (was, now):
                self.values[each.name] = now.splitlines() if each.kind == "boxes" else now
            elif was == now:
                changes[each.name] = given.get(each.name, False if each.kind == "box" else None)
            else:
                detail = f"This was changed to {now or 'nothing'} after you opened the page. Save again to replace it."
                clashes.append({"field": each.name, "detail": detail})
        self.stored = current
        if clashes:
            raise InputError("Some fields were changed meanwhile.", clashes)
        return changes

    @contextmanager
    def catching(self, otherwise: str = "") -> Iterator[None]:
        """Put an input error beside its field, or the first that it names, or else `otherwise`."""
        try:
            yield
        except InputError as error:
            for item in error.errors if error.errors and "field" in error.errors[0] else [{"detail": str(error)}]:
                named = [item.get("field"), *_SETTING_NAME.findall(item["detail"])]
                place = next((name for name in named if name in self.values), otherwise)
                detail = self.in_own_words(item["detail"].removeprefix(f"`{place}`: "))
                self.errors[place] = f"{self.errors.get(place, '')} {detail}".strip()

    def in_own_words(self, text: str) -> str:
        """The library names settings as code does; a form calls them by its fields' titles."""
        titles = {each.name: f"“{each.title}”" for each in self}
        return _SETTING_NAME.sub(lambda found: titles.get(found[1], found[0]), text)


FILE = Field("file", "File", "file", "CSV, TSV, Excel, JSON Lines or Parquet, gzipped or not.", True)
