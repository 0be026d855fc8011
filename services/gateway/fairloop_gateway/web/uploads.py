"""Tables that are uploaded through a form, and their outlines."""

from cachetools import TTLCache

from fairloop.tasks.outlines import Outline, outline_table, store_outlined
from fairloop_gateway.context import context, run

_KEPT_BYTES, _KEPT_SECONDS = 2**25, 600


def _size(outline: Outline) -> int:
    """In bytes, roughly."""
    return min(_KEPT_BYTES, sum(1500 + sum(map(len, column.values)) for column in outline.columns))


# A table never changes, and a form needs its outline after every change to a field.
_outlines: TTLCache[str, Outline] = TTLCache(_KEPT_BYTES, _KEPT_SECONDS, getsizeof=_size)


def store_upload(file_id: str) -> str:
    """Returns the new table's id."""
    table_id, _outlines[table_id] = run(store_outlined, file_id)
    return table_id


def outline_of(table_id: str) -> Outline:
    context().store.tables.require(table_id)
    if (outline := _outlines.get(table_id)) is None:
        outline = _outlines[table_id] = run(outline_table, table_id)
    return outline
