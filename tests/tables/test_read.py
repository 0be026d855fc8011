"""Every way to save or hold a table gives the same cells, or a message that names the cause."""

import csv
import gzip
import io
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from fairloop import limits
from fairloop.errors import InputError, TooLargeError
from fairloop.tables.read import read_table
from fairloop.tables.text import texts
from fairloop.tables.write import csv_bytes, xlsx_bytes

HEADER = ["id", "city", "pay"]
ROWS = [["007", "Zürich", "12.5"], ["7", 'São Paulo; "SP", Brazil', ""], ["1E3", "Málaga", "-3"]]
CELLS = {name: [row[place] for row in ROWS] for place, name in enumerate(HEADER)}
FRAME = pd.DataFrame(CELLS | {"pay": [12.5, None, -3]})


def delimited(rows=(HEADER, *ROWS), **options):
    csv.writer(text := io.StringIO(), **options).writerows(rows)
    return text.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def parquet(table):
    pyarrow.parquet.write_table(table, content := io.BytesIO())
    return content.getvalue()


def cells(table):
    return {name: texts(table[name]).to_pylist() for name in table.column_names}


@pytest.fixture
def read(tmp_path):
    def read_content(content):
        (tmp_path / "upload").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "upload")

    return read_content


JSONL = FRAME.to_json(orient="records", lines=True, force_ascii=False)
SAVED = {
    "csv": delimited(),
    "semicolons": delimited(delimiter=";"),
    "tabs": delimited(delimiter="\t"),
    "bars": delimited(delimiter="|"),
    "all quoted": delimited(quoting=csv.QUOTE_ALL),
    "old Mac line ends": delimited(lineterminator="\r"),
    "no last line end": delimited().rstrip(),
    "byte-order mark": delimited().encode("utf-8-sig"),
    "UTF-16": delimited(delimiter="\t").encode("utf-16"),
    "UTF-16 with no mark": delimited().encode("utf-16-be"),
    "Windows text": delimited(delimiter=";").encode("cp1252"),
    "title": "Staff list\n\n" + delimited(delimiter=";"),
    "padded title": delimited([["Staff", "", ""], ["", "", ""], HEADER, *ROWS]),
    "title on two lines": delimited([["Staff\nlist"], HEADER, *ROWS]),
    "details above": delimited([["Source:", "payroll", ""], ["# made today"], HEADER, *ROWS]),
    "separator line": "sep=;\n" + delimited(delimiter=";"),
    "empty rows": delimited([HEADER, ROWS[0], [], ["", "", ""], [" "], *ROWS[1:], ["", "", ""]]),
    "empty columns": delimited([["", *row, ""] for row in [HEADER, *ROWS]]),
    "totals": delimited([HEADER, *ROWS, ["Total", "", "9.5"]]),
    "spaces in the header": delimited([[f" {name} " for name in HEADER], *ROWS]),
    "gzip": gzip.compress(delimited().encode()),
    "jsonl": JSONL,
    "jsonl in UTF-16": JSONL.encode("utf-16"),
    "jsonl with Python's NaN": "\n\n".join(map(json.dumps, FRAME.to_dict("records"))),
    "gzipped jsonl": gzip.compress(JSONL.encode()),
    "json array": FRAME.to_json(orient="records", indent=2),
    "parquet": FRAME.set_axis([5, 3, 9]).to_parquet(),
    "gzipped parquet": gzip.compress(FRAME.to_parquet()),
    "xlsx": workbook(rows=[HEADER, *([*row[:2], float(row[2]) if row[2] else None] for row in ROWS)]),
    "xlsx with notes and a title": workbook(notes=[["Read me"]], rows=[["Staff"], [], HEADER, ROWS[0], [], *ROWS[1:]]),
    "gzipped xlsx": gzip.compress(workbook(rows=[HEADER, *ROWS])),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_of_a_file_gives_the_same_cells(read, form):
    assert cells(read(SAVED[form])) == CELLS


@pytest.mark.parametrize(
    "held",
    [
        FRAME,
        FRAME.set_index("id"),
        FRAME.astype({"city": "category", "pay": pd.SparseDtype(float)}),
        FRAME.convert_dtypes(),
        FRAME.to_dict("records"),
        FRAME.to_records(index=False),
        CELLS,
        pl.from_pandas(FRAME).cast({"city": pl.Categorical}),
        pa.table(CELLS),
        pa.record_batch(CELLS),
    ],
    ids=lambda held: type(held).__name__,
)
def test_every_table_in_memory_gives_the_same_cells(held):
    assert cells(read_table(held)) == CELLS


@pytest.mark.parametrize("hold", [np.array, sparse.csr_array, sparse.coo_matrix, list])
def test_a_matrix_has_numbered_columns(hold):
    assert read_table(hold([[1, 0], [0, 2]])).to_pydict() == {"0": [1, 0], "1": [0, 2]}


def test_bands_from_pandas_are_text():
    bands = pd.DataFrame({"age": pd.cut([20, 50], [0, 30, 99])})
    assert cells(read_table(bands)) == {"age": ["(0, 30]", "(30, 99]"]}


@pytest.mark.parametrize(("word", "encoding"), [("très", "cp1252"), ("женский", "cp1251"), ("Łódź", "cp1250")])
def test_the_encoding_is_found_from_a_late_row(read, word, encoding):
    table = read(("id,word\n" + "1,plain text\n" * 100_000 + f"2,{word}\n").encode(encoding))
    assert table["word"][-1].as_py() == word


def test_json_keeps_long_ids_and_mixed_types_across_its_parts(read, monkeypatch):
    monkeypatch.setattr("fairloop.tables.records._PART", 1)
    records = [{"id": 2**70, "n": 1}, {"id": "007", "n": 2.5}, {"id": 7, "late": "2024-01-01"}]
    assert cells(read("\n".join(map(json.dumps, records)))) == {
        "id": [str(2**70), "007", "7"],
        "n": ["1", "2.5", ""],
        "late": ["", "", "2024-01-01"],
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("a,b", "no rows"),
        ("a,b\n,\n", "no rows"),
        ("a,A \n1,2\n", "more than one column named 'a'"),
        ("a,b,c\n1,2,3\n4,5\n", "Row 3 of the file has 2 cells, but the header has 3"),
        ('a,b\n1,"open\n2,x\n3,y\n', "never closed"),
        (("a,b\n" + "Zürich,Málaga\n" * 9).encode() + b"caf\xe9,x\n", "mixes text encodings"),
        ('{"a": 1}\n{"a": \n', "Line 2 is not valid JSON"),
        ('{"a": 1}\n[1]\n', "JSON object"),
        ('{"a": "\\ud800"}\n', "surrogate"),
        (SAVED["gzip"][:-12], "damaged or cut short"),
        (SAVED["parquet"][:-12], "damaged or cut short"),
        (SAVED["xlsx"][:-40], "damaged"),
        (workbook(May=[HEADER, *ROWS], June=[HEADER, ROWS[0]]), "'May' and 'June' have the same columns"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "old Excel"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0", "not a table"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_file_that_cannot_be_read_says_why(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("source", "cause"),
    [("no such.csv", "No such file"), (".", "folder"), (3, "int"), ({"a": 1}, "list"), ({"a": [1], "b": []}, "length")],
)
def test_what_is_no_table_says_why(source, cause):
    with pytest.raises(InputError, match=cause):
        read_table(source)


@given(content=st.binary(max_size=60) | st.text('ab1,;"\n\r\t {}[]:\0é', max_size=40).map(str.encode))
def test_any_bytes_give_a_table_or_an_input_error(tmp_path_factory, content):
    (path := tmp_path_factory.getbasetemp() / "any").write_bytes(content)
    try:
        table = read_table(path)
    except InputError:
        return
    table.validate(full=True)
    assert table.num_rows


TALL = pa.table({"a": ["long text" * 5] * 200, "b": [1] * 200})


@pytest.mark.parametrize(
    "save", [csv_bytes, parquet, lambda table: table.to_pandas().to_json(lines=True, orient="records").encode()]
)
@pytest.mark.parametrize(
    ("limit", "most"), [("MAX_ROWS", 150), ("MAX_COLUMNS", 1), ("MAX_CELLS", 300), ("MAX_TABLE_BYTES", 5000)]
)
def test_a_table_past_a_limit_is_refused(read, monkeypatch, save, limit, most):
    packed = gzip.compress(save(TALL))
    assert read(packed).num_rows == 200
    monkeypatch.setattr(limits, limit, most)
    with pytest.raises(TooLargeError, match=f"{most:,}"):
        read(packed)


def test_small_files_that_unpack_to_too_much_are_refused(read):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "near", "far"
    book.save(far := io.BytesIO())
    endless_line = gzip.compress(b"0" * 2**24) * 600
    for content in (far.getvalue(), endless_line, gzip.compress(b"\n" * 2**24) * 600, ",".join(["a"] * 100_000)):
        with pytest.raises(TooLargeError):
            read(content)


def test_a_zip_that_is_no_workbook_is_named(read):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", delimited())
    with pytest.raises(InputError, match="ZIP archive"):
        read(content.getvalue())


RISKY = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "'=1", "''@", "'plain", "-12", "'-12", "<script>", "007", "a\nb"]


def test_exported_text_is_no_formula_and_reads_back_unchanged(read):
    table = pa.table({"=name": RISKY, "row": range(len(RISKY))})
    shown = [row[0] for row in csv.reader(io.StringIO(csv_bytes(table).decode()))]
    assert [cell for cell in shown if cell[0] in "=+-@\t"] == ["-12"]
    sheet = openpyxl.load_workbook(io.BytesIO(xlsx_bytes(table))).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [(text, "s") for text in ["=name", *RISKY]]
    for content in (csv_bytes(table), xlsx_bytes(table)):
        assert read(content)["=name"].to_pylist() == RISKY


@given(words=st.lists(st.text("'=+-@1. ,;|\t\"\nxé", max_size=6), min_size=1, max_size=8))
def test_any_text_survives_csv(tmp_path_factory, words):
    (path := tmp_path_factory.getbasetemp() / "text").write_bytes(
        csv_bytes(pa.table({"id": range(len(words)), "word": words}))
    )
    assert read_table(path)["word"].to_pylist() == words


def test_a_wide_frame_is_read_as_its_columns_are():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 30))).mask(np.eye(5, 30, dtype=bool))
    frame[3], frame[7], frame[8] = list("abcde"), pd.array([1, None, 3, 4, 5], "Int64"), pd.Categorical(list("xyxyx"))
    frame[9], frame[20] = pd.array([0.5, None, 1, 2, 3], "Float64"), pd.date_range("2024-01-01", periods=5)
    assert read_table(frame).equals(read_table(dict(frame.items())))
