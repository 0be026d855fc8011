"""Adding rows to a campaign: one request at a time, since each is checked against all rows before it."""

import pyarrow as pa

from fairloop.errors import InputError, NotFoundError, field_errors
from fairloop_gateway.context import context, offload


def named_table(table_id: str, field: str) -> pa.Table:
    """The stored table that a field of the request names."""
    with field_errors(field):
        try:
            return offload(context().store.tables.get, table_id)
        except NotFoundError as error:
            raise InputError(str(error)) from None
