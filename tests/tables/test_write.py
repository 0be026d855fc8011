import io

import pandas as pd
import pyarrow as pa
import pytest

from fairloop.tables.write import table_pieces

READERS = {"csv": pd.read_csv, "jsonl": lambda file: pd.read_json(file, lines=True)}


@pytest.mark.parametrize("kind", READERS)
def test_a_large_table_is_written_in_pieces_that_join_to_one_file(kind):
    table = pa.table({f"c{place}": range(place, place + 2500) for place in range(100)})
    pieces = list(table_pieces(table, kind))
    assert len(pieces) == 3
    assert READERS[kind](io.BytesIO(b"".join(pieces))).equals(table.to_pandas())


def test_an_empty_table_keeps_its_header():
    assert list(table_pieces(pa.table({"id": pa.array([], pa.string())}), "csv")) == [b'"id"\n']
