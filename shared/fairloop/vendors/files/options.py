"""The options of an import, which the library and HTTP check alike."""

from dataclasses import dataclass

from marshmallow import fields

from fairloop.checks import choice, setting
from fairloop.vendors.files import PRESETS


@dataclass(frozen=True)
class ImportOptions:
    preset: str | None = setting(choice(PRESETS), "The labeling tool whose layout the file has.", None)
    labeler: str | None = setting(fields.String(), "Whom the batch was exported for.", None)
    id_column: str | None = setting(fields.String(), "The column of row ids, if it is not `id`.", None)
    label_column: str | None = setting(
        fields.String(), "The column, or the tool's question, that holds the labels, if it is not `label`.", None
    )
    labeler_column: str | None = setting(fields.String(), "A column that names who gave each label.", None)
    skip_empty: bool = setting(fields.Boolean(), "Give up rows with no label; else they stay open.", False)
    allow_unsent: bool = setting(fields.Boolean(), "Take labels for rows that were in no batch.", False)
    dry_run: bool = setting(fields.Boolean(), "Check the file and count, but store nothing.", False)
