"""A batch as a labeler gets it, from the library or over HTTP."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypedDict

from fairloop.errors import InputError
from fairloop.limits import MAX_NAME_LENGTH

DEFAULT_LABELER = "default"


def check_labeler(labeler: Any) -> str:
    is_text = isinstance(labeler, str) and labeler.strip() and labeler.isprintable()
    if not is_text or len(labeler) > MAX_NAME_LENGTH:
        raise InputError(f"A labeler's name is printable text of 1 to {MAX_NAME_LENGTH} characters.")
    return str(labeler.strip())


def label_pairs(labels: Any) -> Iterable[tuple[Any, Any]]:
    if not hasattr(labels, "items"):
        raise InputError("Give the labels as a mapping from id to label, such as `dict(zip(batch.ids, labels))`.")
    return list(labels.items())


def id_list(ids: Any) -> list[Any]:
    """One id may stand for a list of one."""
    return list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]


class Item(TypedDict):
    """A row as a labeler sees it: its `id`, and the shown columns' values by name."""

    id: str
    data: dict[str, object]


@dataclass(frozen=True)
class Batch:
    """Rows to label, as `ask` gives them. While all remaining rows are with other labelers, it has no ids.

    Such a batch still counts as true, so `while batch := campaign.ask()` goes on until the campaign is finished.

    Attributes:
        id: The batch's number, from 1.
        ids: The rows' ids, which `tell` takes back with their labels.
        choices: The labels to choose from.
        expires_at: When unanswered rows go back to the pool, in ISO 8601.
        instructions: What the campaign's owner tells labelers, if anything.

    Example:
        >>> batch.id, len(batch.ids), batch.choices
        (1, 10, ['no', 'yes'])
    """

    id: int | None
    ids: list[str]
    choices: list[Any]
    expires_at: str | None
    _items: Callable[[], list[Item]] = field(default=list, repr=False, compare=False)
    instructions: str = ""

    @cached_property
    def items(self) -> list[Item]:
        """For each row, its `id` and the `data` that labelers may see, which leaves out the groups.

        Example:
            >>> list(batch.items[0]["data"])
            ['skill', 'years']
        """
        return self._items()
