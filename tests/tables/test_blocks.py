"""Work on many columns at once gives what Arrow and pandas give one column at a time."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairloop
from fairloop.arrays import dense
from fairloop.campaign.ids import Ids
from fairloop.campaign.rows import Rows
from fairloop.features.encoder import fit_encoder
from fairloop.tables.blocks import table_rows
from fairloop.tables.frames import to_frame
from fairloop.tables.read import read_table


def mixed_frame(floats, rows=30):
    random = np.random.default_rng(floats)
    frame = pd.DataFrame(random.normal(size=(rows, floats))).add_prefix("x").mask(random.random((rows, floats)) < 0.1)
    frame.insert(1, "count", np.arange(rows) % 7)
    frame.insert(3, "job", [None if row % 5 == 0 else f"job {row % 3}" for row in range(rows)])
    return frame.assign(owns=np.arange(rows) % 2 == 0)


@settings(max_examples=60, deadline=None)
@given(st.lists(st.integers(0, 199), max_size=80), st.sampled_from([7, 50, 200]))
def test_rows_of_a_table_in_chunks_are_those_that_arrow_takes(rows, chunk):
    whole = pa.table({"number": range(200), "text": [f"row {row}" for row in range(200)]})
    rows = np.array(rows, dtype=np.int64)
    assert table_rows(pa.Table.from_batches(whole.to_batches(chunk)), rows).equals(whole.take(rows))


@pytest.mark.parametrize("floats", [3, 60])
def test_frames_and_records_are_read_as_arrow_reads_them(floats):
    frame = mixed_frame(floats)
    expected = pa.Table.from_pandas(frame).to_pydict()
    for source in (frame, frame.to_dict("records")):
        table = read_table(source)
        assert table.to_pydict() == expected
        assert table.column_names == list(frame)


@pytest.mark.parametrize("floats", [3, 60])
@pytest.mark.parametrize("rows", [0, 30])
def test_a_frame_is_the_one_that_arrow_makes(floats, rows):
    table = read_table(mixed_frame(floats).assign(far=np.inf, day=datetime.date(2024, 1, 31)))
    table = table.append_column("some", pa.array([1, None, 2] * 10)).append_column("none", pa.nulls(30))[:rows]
    frame = to_frame(table)
    pd.testing.assert_frame_equal(frame, table.to_pandas())
    frame.loc[:, ["x0", "count"]] = 0  # the user may write to it
    assert rows == 0 or table["count"][1].as_py() == 1


def test_a_block_of_numbers_is_encoded_as_its_columns_are_alone():
    encoder, _ = fit_encoder(table := read_table(mixed_frame(20)), table.column_names)
    new = mixed_frame(20, rows=8).assign(x1=np.inf, x2=1e300, x3=np.float32(0.1), count=np.int32(2**24 + 1))
    alone = [encoder.without(set(encoder.columns) - {name}).transform(read_table(new)) for name in encoder.columns]
    expected = np.hstack([dense(matrix)[:, :-1] for matrix in alone])
    np.testing.assert_array_equal(dense(encoder.transform(read_table(new)))[:, :-1], expected)


def test_ids_that_were_extended_still_answer_for_themselves():
    first = Ids([pa.array(["a", "b"])])
    one, other = first.extended([pa.array(["c"])]), first.extended([pa.array(["d", "c"])])
    found = [ids.locate(["c", "a", "d"]) for ids in (first, one, other)]
    assert found == [[None, 0, None], [2, 0, None], [3, 0, 2]]
    assert (first.of([1]), one.of([2]), other.of([2])) == (["b"], ["c"], ["d"])


def test_ids_are_the_same_before_and_after_a_large_column_is_read():
    numbers = np.arange(120_000)
    for column in (numbers.astype(float), pa.array(np.char.add(" ", numbers.astype(str))).dictionary_encode()):
        ids = Ids([pa.chunked_array([column[:70_000], column[70_000:]])])
        assert ids.of([]) == []
        assert ids.of([90_000, 3]) == ["90000", "3"]
        assert ids.locate(["3", "7", "x"]) == [3, 7, None]
        assert ids.of([90_000, 3]) == ["90000", "3"]


@settings(max_examples=60, deadline=None)
@given(st.lists(st.text("09aé", min_size=1, max_size=3), unique=True, min_size=1), st.data())
def test_a_large_table_s_ids_are_found_as_in_a_list(names, data):
    ids = Ids([pa.array(names)])
    ids._is_listed = False
    for wanted in data.draw(st.lists(st.lists(st.text("09aé", max_size=4) | st.sampled_from(names)), max_size=5)):
        assert ids.locate(wanted) == [names.index(name) if name in names else None for name in wanted]


def test_taken_rows_are_alike_from_kept_numbers_and_from_text(tmp_path, monkeypatch):
    frame = mixed_frame(5, rows=200).assign(day="2024-01-31", zeros="007", sex=["F", "M"] * 100)
    frame.assign(label=pd.Series(["yes", "no", "no"] * 9)).to_csv(path := tmp_path / "rows.csv", index=False)
    kept = fairloop.Campaign(path, label="label", positive="yes", sensitive="sex", budget=10)._journal.rows
    rows, names = [150, 3, 77], kept.column_names[::-1]
    taken = kept.take(rows, names)
    pd.testing.assert_frame_equal(
        taken.to_pandas()[["x0", "count"]], frame.loc[rows, ["x0", "count"]].reset_index(drop=True)
    )
    assert Rows(kept.plan, kept.table).take(rows, names).equals(taken)
    monkeypatch.setattr("fairloop.campaign.rows._PART_CELLS", 10)
    assert Rows(kept.plan, kept.table).take(rows, names).equals(taken)
