"""What is fixed when a campaign starts: its columns, classes and encoding."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from fairloop.arrays import Array, Json
from fairloop.campaign.inspection import inspect_table
from fairloop.campaign.settings import Settings
from fairloop.errors import InputError, field_errors, listing, unknown
from fairloop.features.encoder import Encoder
from fairloop.features.roles import refuse
from fairloop.formats import FORMAT, migrated
from fairloop.learners import make_learner
from fairloop.learners.base import Learner
from fairloop.limits import MAX_CLASSES
from fairloop.rules import MITIGATIONS, Mitigation
from fairloop.tables.cells import Categories, categories
from fairloop.tables.names import columns_by_name, spell_columns
from fairloop.tables.settings import ColumnSettings
from fairloop.tables.text import MISSING, fold, key

NO_LABEL = -1
POOL, STREAM, SYNTHETIC = "pool", "stream", "synthetic"  # where added rows came from
_NUMBER = re.compile(r"((?<!\w)-)?\d*\.?\d+")


@dataclass(frozen=True)
class Plan:
    settings: Settings  # with columns spelled as in the table
    classes: list[Any]  # the user's values by code; the positive class is code 1
    shown: list[str]
    encoder: Encoder
    missing: frozenset[str] = MISSING  # the values of a sensitive column that form the group "unknown"
    copies: tuple[str, ...] = ()  # the columns that are treated as sensitive, since they repeat one that is

    @cached_property
    def columns(self) -> ColumnSettings:
        return ColumnSettings.of(self.settings)

    @cached_property
    def class_codes(self) -> dict[str, int]:
        return {key(value): code for code, value in enumerate(self.classes)}

    @cached_property
    def choices(self) -> list[Any]:
        """The classes in an order that says nothing of which is hoped for: by any number in them, then by name."""
        return sorted(self.classes, key=_choice_order)

    @cached_property
    def learner(self) -> Learner:
        given = self.settings
        return make_learner(
            given.learner,
            labels=self.classes,
            parameters=given.learner_params,
            seed=given.seed,
            encoder=self.encoder,
            epsilon=given.epsilon,
        )

    def shown_under(self, settings: Settings) -> list[str]:
        """`show` can change while a campaign runs. With none, labelers see what they did at the start, less groups."""
        if settings.show is not None:
            return settings.show
        return [name for name in self.shown if name not in settings.sensitive and name not in self.copies]

    @property
    def mitigation(self) -> Mitigation:
        return MITIGATIONS[self.settings.mitigation]

    def labels_of(self, table: pa.Table) -> Array:
        """The class code of each row, or NO_LABEL."""
        column = columns_by_name(table, [self.settings.label]).get(self.settings.label)
        if column is None:
            return np.full(table.num_rows, NO_LABEL, dtype=np.int8)
        found = categories(column)
        for code, spelling in enumerate(found.keys):
            if spelling not in self.class_codes and spelling not in self.columns.missing_labels:
                raise InputError(
                    f"Row {np.flatnonzero(found.codes == code)[0] + 1} has the label {found.values[code]!r}, "
                    f"but the classes are {listing(self.choices)}. Correct it, add it to `classes`, "
                    "or list it under `missing` if it means no label."
                )
        return found.recode(self.class_codes).astype(np.int8)

    def to_json(self) -> Json:
        return {
            "format": FORMAT,
            "settings": self.settings.to_json(),
            "classes": self.classes,
            "shown": self.shown,
            "encoder": self.encoder.to_json(),
            "missing": sorted(self.missing),
            "copies": self.copies,
        }

    @classmethod
    def from_json(cls, stored: Json) -> "Plan":
        stored = migrated(stored, lambda old: old | {"missing": [""], "settings": old["settings"] | {"text": []}})
        settings, encoder = Settings.from_json(stored["settings"]), Encoder.from_json(stored["encoder"])
        missing, copies = frozenset(stored["missing"]), tuple(stored.get("copies", ()))
        return cls(settings, stored["classes"], stored["shown"], encoder, missing, copies)


def _choice_order(label: object) -> tuple[float, str]:
    number = _NUMBER.search(text := key(label))
    return float(number[0]) if number else math.inf, text


def check_shown(settings: Settings) -> None:
    """Refuse a `show` that names the answer, or the model's guess at it."""
    for role in ("label", "practice", "prediction", "score"):
        if (column := getattr(settings, role)) and fold(column) in map(fold, settings.show or ()):
            with field_errors("show"):
                raise InputError(f"The `{role}` column {column!r} cannot be in `show`: labelers must not see it.")


def make_plan(settings: Settings, table: pa.Table, labeled: list[pa.Table]) -> tuple[Plan, dict[str, Any]]:
    """Fit the plan to a table. Also returns the columns as read, to encode without reading twice."""
    settings = _spelled(settings, table.schema.names)
    inspection = inspect_table(table, ColumnSettings.of(settings), labeled)
    refuse(inspection.questions)
    classes = _find_classes(settings, inspection.labels)
    encoder, parsed = inspection.encoder()
    missing, copies = inspection.settings.missing_values, tuple(inspection.copies)
    return Plan(settings, classes, inspection.shown(encoder), encoder, missing, copies), parsed


def _spelled(settings: Settings, names: list[str]) -> Settings:
    label = [] if settings.classes and fold(settings.label) not in map(fold, names) else ["label"]
    if label and fold(settings.label) not in map(fold, names):
        with field_errors("label"):
            remedy = "If no row has a label yet, list the label values in `classes`."
            raise InputError(f"{unknown('`label` column', settings.label, names)} {remedy}")
    settings = spell_columns(
        settings, names, *label, "id_column", "sensitive", "categorical", "ignore", "keep", "show", "text"
    )
    for setting, used in (
        ("sensitive", settings.sensitive),
        ("show", settings.show or []),
        ("id_column", [settings.id_column]),
    ):
        if settings.label in used:
            with field_errors(setting):
                raise InputError(f"The label column {settings.label!r} cannot also be in `{setting}`.")
    check_shown(settings)
    not_text = {settings.label, settings.id_column, *settings.sensitive, *settings.categorical, *settings.ignore}
    if both := [name for name in settings.text or () if name in not_text]:
        with field_errors("text"):
            raise InputError(f"Column {both[0]!r} cannot be in `text`, since another setting gives it a role.")
    return settings


def _find_classes(settings: Settings, labels: list[Categories]) -> list[Any]:
    positive, missing = key(settings.positive), ColumnSettings.of(settings).missing_labels
    values = {key(value): value for value in settings.classes or []}
    if not settings.classes:
        for found in labels:
            values = dict(zip(found.keys, found.values, strict=True)) | values
        values = {
            name: typed_like(value, settings.positive)
            for name, value in values.items()
            if name not in missing or name == positive
        }
        if len(values) == 1:
            values.setdefault(positive, settings.positive)
    if len(values) < 2:
        with field_errors("classes"):
            raise InputError("Fewer than two label values are known. List them all in `classes`, each on its own.")
    if len(values) > MAX_CLASSES:
        with field_errors("label"):
            raise InputError(f"Column {settings.label!r} has {len(values):,} values; a label may have {MAX_CLASSES}.")
    if positive not in values:
        with field_errors("positive"):
            raise InputError(
                f"`positive` is {settings.positive!r}, but the label values are {listing(values.values())}."
            )
    others = [values[name] for name in sorted(values) if name != positive]
    return [others[0], values[positive], *others[1:]]


def typed_like(value: Any, positive: Any) -> Any:
    """A text file cannot say that its labels are numbers or truth values; `positive` does."""
    if not isinstance(value, str) or isinstance(positive, str):
        return value
    if isinstance(positive, bool):
        return {"true": True, "false": False}.get(key(value), value)
    try:
        number = float(key(value))
    except ValueError:
        return value
    return int(number) if number.is_integer() else number
