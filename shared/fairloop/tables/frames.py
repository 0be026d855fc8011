"""Arrow tables as pandas DataFrames."""

from functools import cache
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from fairloop.tables.blocks import float_lines
from fairloop.tables.text import is_text

if TYPE_CHECKING:
    import pandas as pd

_MANY_FLOATS = 40  # columns, from which one block of them repays being put in order
_DOUBLE = pa.float64().id


def to_frame(table: pa.Table) -> "pd.DataFrame":
    """As `table.to_pandas()`, whose fixed costs, for the table and for each column, outweigh a few thousand rows."""
    import pandas as pd

    names, is_float = table.schema.names, np.array([kind.id == _DOUBLE for kind in table.schema.types])
    floats, others = np.flatnonzero(is_float), np.flatnonzero(~is_float)
    if len(floats) < _MANY_FLOATS or (lines := float_lines(table.select(floats.tolist()))) is None:
        return pd.DataFrame(dict(zip(names, map(_values, table.columns), strict=True)), copy=False)
    block = pd.DataFrame(lines.T, columns=list(compress(names, is_float)), copy=not lines.flags.writeable)
    whole = pd.concat([block, to_frame(table.select(others.tolist()))], axis=1)
    return whole.take(np.argsort(np.concatenate([floats, others])), axis=1)


@cache
def _text_type() -> Any:
    import pandas as pd

    return pd.Series([""]).dtype


def _values(column: pa.ChunkedArray) -> Any:
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return np.array(column.to_numpy())
    if is_text(column) and hasattr(_text_type(), "__from_arrow__"):
        return _text_type().__from_arrow__(column)
    return column.to_pandas()
