"""Errors whose message is written for the user."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any


class FairloopError(Exception):
    """A failure that its message explains; shown without a traceback."""


class InputError(FairloopError, ValueError):
    """Bad input. `errors` names each bad item or setting."""

    def __init__(self, message: str, errors: list[dict[str, Any]] | None = None) -> None:
        super().__init__(message)
        self.errors = errors or []


class TooLargeError(InputError):
    """Input past a stated limit."""


class NotFoundError(FairloopError, LookupError):
    """No such campaign, table or model."""


class NotReadyError(FairloopError):
    """The request is sound, but the campaign cannot answer it yet."""


class DamagedError(NotReadyError):
    """Something that was stored cannot be read."""


# What working on stored data raises when that data is not as it was written.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, AssertionError, RuntimeError)


def listing(values: Iterable[Any], max_shown: int = 12) -> str:
    shown = [repr(value) for value in values]
    rest = f" and {len(shown) - max_shown} more" if len(shown) > max_shown else ""
    return ", ".join(shown[:max_shown]) + rest


def unknown(kind: str, name: Any, known: Iterable[str]) -> str:
    """Say that `name` is not one of `known`, and what to use."""
    choices = list(known)
    close = get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"Unknown {kind} {name!r}.{hint} Choose from: {listing(choices, 40)}."


def needs_extra(subject: str, extra: str) -> str:
    """Say how to get an extra. pip takes the Fairloop that is installed, wherever that came from."""
    return f'{subject} needs the {extra} extra: pip install "fairloop[{extra}]"'


@contextmanager
def field_errors(setting: str) -> Iterator[None]:
    """Mark input errors as caused by one setting, so that a form can show them beside it."""
    try:
        yield
    except InputError as error:
        error.errors = error.errors or [{"field": setting, "detail": str(error)}]
        raise
