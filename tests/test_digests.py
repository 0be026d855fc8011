import pyarrow as pa

from fairloop.digests import table_digest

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
