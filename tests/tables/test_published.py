"""Files as people publish them are read, or refused for their real cause."""

import io
import zipfile

import pandas as pd
import pytest

from fairloop import InputError
from fairloop.tables.read import read_table

TABLE = pd.DataFrame({"town": ["Ayr", "Bath", "Cork"] * 10, "rent": range(700, 1000, 10), "let": ["yes", "no"] * 15})
CSV = TABLE.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "file").to_pandas().astype(str).to_dict("list")

    return read


@pytest.mark.parametrize(
    "content",
    [
        pd.concat([TABLE, TABLE["rent"]], axis=1).to_csv(index=False),
        CSV + "\nTotal rent in zone 1: 9000\nTotal rent in zone 2: 0\n",
        CSV + "Total,25350,\nAverage,845,\nSource: the council,,\n",
        CSV + "(30 rows)\n",
        TABLE[:9].to_csv(index=False) + "Subtotal,6660,\n\ufeff" + TABLE[9:].to_csv(index=False),
    ],
    ids=["column twice", "lines of totals", "rows of totals", "row count", "joined exports"],
)
def test_what_is_no_record_is_passed_over(read, content):
    assert read(content) == read(CSV)


@pytest.mark.parametrize("version", [114, 118])
def test_stata(read, version):
    TABLE.astype({"let": "category"}).to_stata(content := io.BytesIO(), write_index=False, version=version)
    assert read(content.getvalue()) == read(CSV)
    with pytest.raises(InputError, match="Stata"):
        read(content.getvalue()[:300])


def zipped():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("rents.csv", CSV)
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (BODY, "no header"),
        (f"X1,X2,Y\n{CSV}", "second header"),
        (f"{HEADER}\nWhich town?,Rent a month,Is it let?\n{BODY}", "second header"),
        (CSV + TABLE[["let", "rent", "town"]].to_csv(index=False), "header with the columns in another order"),
        (CSV.replace(",", "  "), "separated by spaces"),
        (CSV.replace(",", "::"), "separated by '::'"),
        (f"% Rents\n@RELATION rents\n@DATA\n{BODY}", "ARFF"),
        (b"$FL2@(#) SPSS DATA FILE\0\0\0", "SPSS"),
        (zipped(), "ZIP archive"),
        (pd.concat([TABLE, TABLE["rent"] + 1], axis=1).to_csv(index=False), "more than one column named 'rent'"),
        (CSV + "Total Lettings Ltd,5\n", "Row 32 .* has 2 cells"),
    ],
    ids=lambda value: value if len(value) < 45 and isinstance(value, str) else "",
)
def test_the_cause_is_named(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_years_may_name_columns(read):
    assert list(read("town,2021,2022,2023\n" + "".join(f"t{row},1,{row},3\n" for row in range(20)))) == [
        "town",
        "2021",
        "2022",
        "2023",
    ]


def test_a_header_among_the_rows_of_a_frame_is_refused():
    with pytest.raises(InputError, match="Row 31 repeats the header"):
        read_table(pd.read_csv(io.StringIO(CSV + CSV)))


def test_a_repeated_column_of_nested_cells_is_compared_too():
    with pytest.raises(InputError, match="more than one column named 'a'"):
        read_table([{"a": {"b": 1}, "A": "b"}])
