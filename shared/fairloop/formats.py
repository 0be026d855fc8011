"""What Fairloop stores carries a format number, and is JSON wherever it is not a table."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec
import orjson

from fairloop.errors import InputError

if TYPE_CHECKING:
    from fairloop.arrays import Json

FORMAT = 2


def migrated(stored: Json, from_format_1: Callable[[Json], Json] = dict) -> Json:
    """A stored document in today's format. `from_format_1` rewrites one whose layout has changed since."""
    if stored.get("format") not in range(1, FORMAT + 1):
        raise InputError(
            f"This was stored in format {stored.get('format')!r}, and this version reads up to {FORMAT}. "
            "Upgrade Fairloop to open it."
        )
    return from_format_1(stored) | {"format": FORMAT} if stored["format"] == 1 else stored


def json_bytes(value: Any) -> bytes:
    """Builtins, NumPy values and `msgspec` structs as JSON."""
    return orjson.dumps(value, default=msgspec.to_builtins, option=orjson.OPT_SERIALIZE_NUMPY)
