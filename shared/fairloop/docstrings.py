"""Show the settings that a call takes as `**settings` in `help()` and in the reference."""

import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from marshmallow.fields import Field

Call = TypeVar("Call", bound=Callable[..., Any])


def fill_docstring(documented: object, entries: Iterable[tuple[str, str]]) -> None:
    """Put parameters, each a name and its meaning, in place of the docstring's line `{settings}`."""
    before, found, after = (documented.__doc__ or "").partition("{settings}")
    if found:  # `python -OO` has no docstrings
        margin = before.rpartition("\n")[2]
        lines = (textwrap.fill(f"{name}: {meaning}", 108, subsequent_indent="    ") for name, meaning in entries)
        documented.__doc__ = before + textwrap.indent("\n".join(lines), margin).lstrip() + after


def shows_settings(known: "Mapping[str, Field[Any]]") -> Callable[[Call], Call]:
    """Put the settings in the call's docstring, and with their defaults in its signature."""

    def decorate(call: Call) -> Call:
        own, parameter = inspect.signature(call), inspect.Parameter
        defaults = {name: check.metadata.get("default", parameter.empty) for name, check in known.items()}
        added = [parameter(name, parameter.KEYWORD_ONLY, default=default) for name, default in defaults.items()]
        vars(call)["__signature__"] = own.replace(parameters=[*list(own.parameters.values())[:-1], *added])
        fill_docstring(call, ((name, check.metadata["description"]) for name, check in known.items()))
        return call

    return decorate
