"""What Fairloop stores carries a format number, and is JSON wherever it is not a table."""

from typing import Any

import orjson

from fairloop.errors import InputError

FORMAT = 1


def check_format(stored: dict[str, Any]) -> None:
    if stored.get("format") != FORMAT:
        raise InputError(
            f"This was stored in format {stored.get('format')!r}, not {FORMAT}. Upgrade Fairloop to open it."
        )


def json_bytes(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
