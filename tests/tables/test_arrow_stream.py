import datetime

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairloop.errors import InputError, TooLargeError
from fairloop.limits import MAX_ROWS
from fairloop.tables.arrow_stream import read_stream, stream_bytes

TABLE = pa.table(
    {
        "zip": ["02139", None, "é"],
        "age": pa.array([41, 7, None], pa.int8()),
        "pay": [0.1, None, 2.5],
        "at": pa.array([datetime.datetime(2020, 1, day) for day in (1, 2, 3)], pa.timestamp("ns", "UTC")),
        "note": pa.nulls(3),
    },
    metadata={"fairloop.decimal": ","},
)
CONTENT = bytes(stream_bytes(TABLE))


def test_a_table_comes_back_whole():
    twice = pa.concat_tables([TABLE, TABLE])
    assert read_stream(stream_bytes(twice)).equals(twice, check_metadata=True)


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
def test_a_compressed_stream_is_refused_before_it_is_unpacked(codec):
    options, sink = pa.ipc.IpcWriteOptions(compression=codec), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, TABLE.schema, options=options) as writer:
        writer.write_table(TABLE)
    with pytest.raises(InputError, match="uncompressed"):
        read_stream(sink.getvalue().to_pybytes())


def test_what_would_grow_when_read_is_refused():
    with pytest.raises(InputError, match="Send Parquet"):
        read_stream(stream_bytes(pa.table({"kind": pa.array(["a", "a"]).dictionary_encode()})))
    with pytest.raises(TooLargeError, match="rows"):
        read_stream(stream_bytes(pa.table({"note": pa.nulls(MAX_ROWS + 1)})))


@pytest.mark.parametrize("content", [b"", b"age\n41\n", CONTENT[:-20], CONTENT.replace("é".encode(), b"\xff\xff")])
def test_damage_is_named(content):
    with pytest.raises(InputError, match="damaged"):
        read_stream(content)


@given(st.integers(0, len(CONTENT) - 1), st.integers(0, 255))
def test_any_changed_byte_gives_a_sound_table_or_a_refusal(place, byte):
    try:
        table = read_stream(CONTENT[:place] + bytes([byte]) + CONTENT[place + 1 :])
    except InputError:
        return
    table.validate(full=True)
