"""A command-line option for each campaign setting, made from the settings' schema."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click
from marshmallow import fields, validate

from fairloop.arrays import Json
from fairloop.campaign.settings import SETTING_FIELDS
from fairloop.checks import Bands, with_lists

_OFF = object()  # None itself stands for an option that was left out
Command = TypeVar("Command", bound=Callable[..., Any])


def setting_options(
    *names: str,
    without: tuple[str, ...] = (),
    defaults: bool = True,
    of: Mapping[str, fields.Field[Any]] = SETTING_FIELDS,
) -> Callable[[Command], Command]:
    """Options for the named settings, or for all. The schema checks their values."""

    def add(command: Command) -> Command:
        for name in reversed([name for name in names or of if name not in without]):
            field, flag = of[name], name.replace("_", "-")
            default = field.metadata.get("default")
            choices = [check.choices for check in field.validators if isinstance(check, validate.OneOf)]
            text = field.metadata["description"] + "".join(f" One of: {', '.join(each)}." for each in choices)
            text += " Repeat it for several." if isinstance(field, fields.List | Bands) else ""
            may_be_off = field.allow_none and isinstance(field, fields.Number) and (default is not None or not defaults)
            text += " Give `off` for none." * may_be_off
            if defaults:
                text += (
                    " [required]" if field.required else "" if default in (None, (), "") else f" [default: {default}]"
                )
            if isinstance(field, fields.Boolean):
                command = click.option(f"--{flag}/--no-{flag}", default=None, help=text)(command)
            else:
                command = click.option(
                    f"--{flag}",
                    multiple=isinstance(field, fields.List | Bands),
                    metavar="VALUE",
                    help=text,
                    callback=_off if may_be_off else None,
                )(command)
        return command

    return add


def _off(_context: click.Context, _option: click.Parameter, value: Any) -> Any:
    return _OFF if value == "off" else value


def given_settings(options: Json) -> Json:
    """The settings that the user typed."""
    return with_lists(
        {name: None if value is _OFF else value for name, value in options.items() if value not in (None, ())}
    )
