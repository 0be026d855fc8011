"""Stata's files, through pandas."""

import re
import struct

import pyarrow as pa

from fairloop.errors import InputError
from fairloop.tables.columns import from_memory
from fairloop.tables.source import Source, check_document

STATA = re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00")  # since and before Stata 13


def read_stata(source: Source) -> pa.Table:
    """Values that have labels are read as those labels."""
    import pandas as pd

    check_document(source.path.stat().st_size)
    try:
        return from_memory(pd.read_stata(source.seekable(), compression=None))
    except (ValueError, KeyError, IndexError, OverflowError, MemoryError, struct.error) as error:
        cause = " ".join(str(error).split())[:150]
        raise InputError(f"The Stata file cannot be read ({cause}). Export it as CSV.") from None
