"""Numbers, names and times as every interface writes them."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any

from fairloop.limits import MAX_NAME_LENGTH

Interval = Sequence[float] | None


def figure(value: float | None, interval: Interval = None) -> str:
    if value is None:
        return "undefined"
    return f"{value:.3f}" + (f" ({interval[0]:.3f} to {interval[1]:.3f})" if interval else "")


def rate_text(rate: Mapping[str, Any] | None) -> str:
    return figure(rate["value"], rate["interval"]) if rate else figure(None)


def campaign_name(settings: Mapping[str, Any], file: object = None) -> str:
    """The name that was given, or one from the campaign's columns and from its `file`, if that is a path.

    >>> campaign_name({"label": "hired", "sensitive": "sex"}, "data/people.csv")
    'people.csv: hired by sex'
    """
    groups = settings.get("sensitive")
    groups = " and ".join(map(str, groups)) if isinstance(groups, list | tuple) else groups
    source = f"{PurePath(file).name}: " if file and isinstance(file, str | PurePath) else ""
    return settings.get("name") or f"{source}{settings.get('label')} by {groups}"[:MAX_NAME_LENGTH]


def with_name(settings: Mapping[str, Any], table: object) -> dict[str, Any]:
    """A campaign's settings, named after its table if that is a file."""
    return {**settings, **({"name": campaign_name(settings, table)} if isinstance(table, str | PurePath) else {})}


def words(name: str) -> str:
    """`true_positive_rate` as "True positive rate"."""
    return name.replace("_", " ").capitalize()


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def minute(moment: str | None) -> str:
    return f"{moment[:10]} {moment[11:16]} UTC" if moment else ""
