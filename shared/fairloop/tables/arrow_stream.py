"""Tables as Arrow streams, in which the client and the service exchange them without encoding their cells."""

import struct

import pyarrow as pa

from fairloop.errors import InputError
from fairloop.tables.read import checked_table
from fairloop.tables.size import check_bytes, check_shape

MEDIA_TYPE = "application/vnd.apache.arrow.stream"
# Cells of any other type could take far more memory than their bytes, once they are read.
_PLAIN_TYPES = {
    kind.id
    for kind in (
        *map(pa.type_for_alias, ["null", "bool", "float", "double", "string", "large_string", "date32"]),
        *(pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)),
        pa.timestamp("s"),
    )
}
_HEADER, _COMPRESSION = 2, 3  # their places among the fields of a Message and of a RecordBatch, in Arrow's Message.fbs


def is_plain(schema: pa.Schema) -> bool:
    return all(kind.id in _PLAIN_TYPES for kind in schema.types)


def stream_bytes(table: pa.Table) -> memoryview:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue()).cast("B")


def read_stream(content: bytes | memoryview) -> pa.Table:
    """Of a stream from outside, which must have plain columns and no compression, so that its size is known."""
    try:
        first, *messages = pa.ipc.MessageReader.open_stream(content)
        schema = pa.ipc.read_schema(first)
        if not is_plain(schema) or any(_is_compressed(bytes(message.metadata)) for message in messages):
            raise InputError("An Arrow stream may hold only numbers, text and dates, uncompressed. Send Parquet.")
        table = pa.Table.from_batches([pa.ipc.read_record_batch(message, schema) for message in messages], schema)
        check_shape(table.num_rows, table.num_columns)
        check_bytes(table.get_total_buffer_size())
        table.validate(full=True)
        return checked_table(table)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, struct.error):
        raise InputError("The Arrow stream is damaged or cut short.") from None


def _is_compressed(metadata: bytes) -> bool:
    """pyarrow does not say, so this looks into the message's FlatBuffer."""

    def number(layout: str, place: int) -> int:
        return int(struct.unpack_from(f"<{layout}", metadata, place)[0])

    def field(table: int, index: int) -> int:
        """Where it is, or 0 if it is absent."""
        fields, entry = table - number("i", table), 4 + 2 * index
        offset = number("H", fields + entry) if entry < number("H", fields) else 0
        return offset and table + offset

    header = field(number("I", 0), _HEADER)
    return bool(field(header + number("I", header), _COMPRESSION))
