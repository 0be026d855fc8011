"""The stated limits on a table, checked before its cells are held."""

from fairloop import limits
from fairloop.errors import TooLargeError


def check_size(amount: int, limit: int, what: str, remedy: str = "Give a sample of it, or split it.") -> None:
    if amount > limit:
        raise TooLargeError(f"The table has more than {limit:,} {what}, which is the limit. {remedy}")


def check_bytes(count: int) -> None:
    check_size(count, limits.MAX_TABLE_BYTES, "bytes once unpacked")


def check_shape(rows: int, columns: int) -> None:
    check_size(rows, limits.MAX_ROWS, "rows")
    check_size(columns, limits.MAX_COLUMNS, "columns", "Leave some out.")
    check_size(rows * columns, limits.MAX_CELLS, "cells")
