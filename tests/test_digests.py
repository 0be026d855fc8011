import hashlib
import re

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from fairloop.digests import json_digest, table_digest

CELLS = {"name": ["ab", "c", None, "é"], "age": [30, 41, 5, None]}


def test_a_tables_digest_does_not_depend_on_its_chunks_or_types():
    table = pa.table(CELLS)
    pieces = pa.concat_tables([table[:1], table[1:1], table[1:3], table[3:]])
    retyped = pa.table({"name": table["name"].dictionary_encode(), "age": table["age"].cast(pa.float64())})
    assert table_digest(pieces) == table_digest(retyped) == table_digest(table)


def test_any_change_to_a_table_changes_its_digest():
    changes = [{}, {"name": ["a", "bc", None, "é"]}, {"name": ["ab", None, "c", "é"]}, {"age": [30, 41, 6, None]}]
    tables = [pa.table(CELLS | change) for change in changes] + [pa.table(CELLS).rename_columns(["name", "years"])]
    assert len(set(map(table_digest, tables))) == len(tables)


@given(
    st.lists(st.none() | st.text("-.01é", max_size=5), min_size=1), st.sampled_from([pa.string(), pa.large_string()])
)
def test_a_digest_is_of_the_cells_with_whole_numbers_written_one_way(cells, kind):
    written = [re.sub(r"^(-*\d+)\.0$", r"\1", "0" if cell == "-0.0" else cell or "").encode() for cell in cells]
    lengths = hashlib.sha256(b"".join(len(cell).to_bytes(4, "little") for cell in written)).hexdigest()
    expected = json_digest([["x"], lengths, hashlib.sha256(b"".join(written)).hexdigest()])
    assert table_digest(pa.table({"x": pa.array(["skipped", *cells], kind)[1:]})) == expected
