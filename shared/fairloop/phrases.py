"""Numbers, names and times as every interface writes them."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

Interval = Sequence[float] | None


def figure(value: float | None, interval: Interval = None) -> str:
    if value is None:
        return "undefined"
    return f"{value:.3f}" + (f" ({interval[0]:.3f} to {interval[1]:.3f})" if interval else "")


def rate_text(rate: Mapping[str, Any] | None) -> str:
    return figure(rate["value"], rate["interval"]) if rate else figure(None)


def words(name: str) -> str:
    """`true_positive_rate` as "True positive rate"."""
    return name.replace("_", " ").capitalize()


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def minute(moment: str | None) -> str:
    return f"{moment[:10]} {moment[11:16]} UTC" if moment else ""
