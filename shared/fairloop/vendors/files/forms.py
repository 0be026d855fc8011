"""Answers to a form of the requester's own making, as MTurk and Ground Truth's custom jobs nest them."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Mapping
from typing import Any

from fairloop.tables.text import fold, key

SKIP, EMPTY = None, ""  # the labeler gave the row up; the labeler has not got to it


def single(chosen: list[Any] | None) -> Any:
    """Several ticked choices are left as they are, to be refused as no label."""
    if not isinstance(chosen, list | None):
        raise TypeError
    return EMPTY if not chosen else chosen[0] if len(chosen) == 1 else repr(chosen)


def form_fields(form: Mapping[str, Any], classes: Container[str]) -> dict[str, Any]:
    """Each field's value, by its dotted path. Radio buttons that are named after the classes make one field."""
    fields = dict(pair for name, value in form.items() for pair in _leaves(name, value))
    buttons: dict[str, dict[str, str]] = defaultdict(dict)
    for path, value in fields.items():
        group, _, choice = path.removesuffix(".on").rpartition(".")
        if key(choice) in classes and key(value) in ("true", "false", ""):
            buttons[group][path] = choice
    for group, choices in buttons.items():
        if len(choices) > 1:
            fields[group] = single([choice for path, choice in choices.items() if key(fields.pop(path)) == "true"])
    return fields


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(f"{path}.{name}", inner)
    elif isinstance(value, list) and len(value) < 2:
        yield from _leaves(path, single(value))
    else:
        yield path, value


def label_fields(paths: Collection[str]) -> list[str]:
    """The fields that are called `label`, the least nested first; or all, if none is."""
    named = [path for path in paths if fold(path).rpartition(".")[2] == "label"]
    depth = min((path.count(".") for path in named), default=0)
    return [path for path in named if path.count(".") == depth] or list(paths)
