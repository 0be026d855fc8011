"""Cells mean the same however they are spelled, and encode as scikit-learn encodes them."""

import datetime as dt

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler

from fairloop.arrays import dense
from fairloop.errors import InputError
from fairloop.features.encoder import Encoder, fit_encoder
from fairloop.tables.cells import categories, numbers
from fairloop.tables.read import ADULT, read_table
from fairloop.tables.text import key

NAN = float("nan")


def fitted(table, **options):
    table = read_table(table)
    encoder, _ = fit_encoder(table, table.column_names, **options)
    return Encoder.from_json(orjson.loads(orjson.dumps(encoder.to_json())))


def encoded(encoder, table):
    return dense(encoder.transform(read_table(table)))


@pytest.mark.parametrize("columns", [["age", "sex", "capital-gain"], None], ids=["dense", "sparse"])
def test_encoding_agrees_with_scikit_learn(columns):
    frame = pd.read_csv(ADULT, usecols=columns, nrows=3000)
    frame.loc[::7, "age"] = None
    train, new = frame[:500], frame[500:]
    expected = []
    for name in frame:
        if pd.api.types.is_numeric_dtype(frame[name]):
            scaler = StandardScaler().fit(train[[name]])
            imputer = SimpleImputer(add_indicator=True).fit(scaler.transform(train[[name]]))
            expected.append(imputer.transform(scaler.transform(new[[name]])))
        else:
            one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
            known, later = (part[name].str.lower().to_frame() for part in (train, new))
            expected.append(one_hot.fit(known).transform(later))
    encoder = fitted(train)
    assert encoder.is_sparse == (columns is None)
    np.testing.assert_allclose(encoded(encoder, new), np.c_[*expected, np.ones(len(new))], atol=1e-5)


def test_a_sparse_matrix_stays_sparse_and_is_scaled_as_scikit_learn_scales_it():
    matrix = sparse.random_array((60, 40), density=0.2, rng=0, format="csr")
    table = {"words": matrix, "age": np.arange(60)}
    result = fitted(table).transform(read_table(table))
    assert sparse.issparse(result)
    np.testing.assert_allclose(dense(result)[:, 1:-1], MaxAbsScaler().fit_transform(matrix).toarray(), atol=1e-6)
    assert (dense(result)[:, -1] == 1).all()
    backwards = [row[::-1] for row in read_table(table)["words"].to_pylist()]
    stored = table | {"words": pa.array(backwards, read_table(table)["words"].type)}
    np.testing.assert_array_equal(encoded(fitted(stored), stored), dense(result))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([" 1.5", "2e3", "", "N/A", "?", "inf", None], [1.5, 2000, NAN, NAN, NAN, NAN, NAN]),
        (["1,5", "1,234", "-7"], [1.5, 1.234, -7]),
        (["1.234,5", "2.000", "3"], [1234.5, 2000, 3]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1,234,567", "2,000"], [1234567, 2000]),
        (["1\xa0234,5", "2 000"], [1234.5, 2000]),
        (["1'234.5"], [1234.5]),
        (["1.234", "2.567"], [1.234, 2.567]),
        (["(5)", "6-", "\u22127", "\uff18"], [-5, -6, -7, 8]),
        (["$1,200.50", "-$3", "4 €", "50%"], [1200.5, -3, 4, 0.5]),
    ],
)
def test_numbers_in_other_spellings(cells, expected):
    np.testing.assert_array_equal(numbers(pa.array(cells), "pay"), expected)


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=9), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_amount_reads_back(cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert numbers(pa.array(cells), "pay").tolist() == [amount / 100 for amount in cents]


MOMENTS = [dt.datetime(2024, 1, 31, 15, 4), dt.datetime(1999, 2, 1, 0, 30)]


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%d-%b-%y", "%B %d, %Y"],
)
@pytest.mark.parametrize("time", ["", " %H:%M", " %I:%M:%S %p", " %H:%M:%S+02:00"])
def test_dates_in_other_spellings(form, time):
    cells = [moment.strftime(form + time) for moment in MOMENTS]
    moments = [dt.datetime.strptime(cell, form + time.replace("+02:00", "%z")) for cell in cells]
    expected = [moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp() for moment in moments]
    np.testing.assert_array_equal(numbers(pa.array([*cells, ""]), "day"), [*expected, NAN])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1,234", "2,567"], "'1,234'.*thousands"),
        (["2.500", "512"], "'2.500'.*thousands"),
        (["1.5", "2.5", "3,5"], "row 3 has '3,5', with another decimal mark"),
        (["1"] * 500 + ["twelve"], "row 501 has 'twelve'"),
        (["01/02/2024", "03/04/2024"], "'01/02/2024'.*day or the month"),
        (["31/01/2024", "01/31/2024"], "day first.*month first"),
        (["2024-01-31"] * 9 + ["2024-02-31"], "holds dates, but row 10"),
    ],
)
def test_what_could_be_misread_is_named(cells, cause):
    with pytest.raises(InputError, match=f"Column 'x'.*{cause}"):
        fitted({"x": cells})
    assert fitted({"x": cells}, categorical=["x"]).width == len(set(cells)) + 1


def test_other_columns_and_the_training_table_settle_what_one_row_cannot():
    german = {"rate": ["1,5", "2,25"], "count": ["2.000", "512"], "day": ["31/01/2024", "01/02/2024"]}
    clean = {"rate": [1.5, 2.25], "count": [2000, 512], "day": [dt.date(2024, 1, 31), dt.date(2024, 2, 1)]}
    encoder = fitted(german)
    np.testing.assert_array_equal(encoded(encoder, german), encoded(fitted(clean), clean))
    np.testing.assert_array_equal(
        encoded(encoder, [{"rate": "1,234", "count": "3.000", "day": "02/03/2024"}]),
        encoded(encoder, [{"rate": 1.234, "count": 3000, "day": "2024-03-02"}]),
    )


def test_a_thousands_point_far_down_a_column_is_seen():
    encoder = fitted({"rate": ["1,5"] * 1000, "count": ["1"] * 999 + ["1.001"]})
    assert encoder.features[1].mean == 2


def test_commas_group_thousands_in_a_file_that_commas_separate(tmp_path):
    (tmp_path / "pay.csv").write_text('age,pay\n30,"45,000"\n40,"55,000"\n')
    assert fitted(tmp_path / "pay.csv").features[1].mean == 50_000


def test_a_date_column_refuses_numbers():
    with pytest.raises(InputError, match="must hold dates"):
        encoded(fitted({"day": ["2024-01-01", "2024-02-01"]}), [{"day": 45_000}])


def test_spellings_of_one_value_are_one_category_under_the_commonest():
    found = categories(pa.array(["CAFÉ ", "Cafe\u0301", "Café", "Café", "café.", "1.0", "01", None, " "]))
    assert found.keys == ["", "1", "café"]
    assert found.values[2] == "Café"
    assert found.codes.tolist() == [2, 2, 2, 2, 2, 1, 1, 0, 0]
    assert key(pd.NA) == key(NAN) == key(pd.NaT) == ""


def test_a_constant_or_wild_number_gives_finite_features():
    encoder = fitted({"flat": [0.1] * 30, "x": range(30)})
    assert np.abs(encoded(encoder, [{"flat": 0.2, "x": 1}])).max() < 2
    assert np.isfinite(encoded(encoder, [{"flat": 0.1, "x": 1e300}])).all()


@given(
    st.lists(
        st.sampled_from(["1", "-2.5", "", "1e3", "0.125", "2.500", "512", "NA", " 7 ", "nan"]),
        min_size=240,
        max_size=240,
    ),
    st.sampled_from([str, float]),
)
def test_columns_read_together_are_read_as_each_alone(cells, kind):
    known = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 80))).add_prefix("x")
    known.iloc[0, ::3] = NAN
    rows = pd.DataFrame(np.reshape(cells, (3, 80)), columns=known.columns)
    rows.iloc[0, 0], rows.iloc[1:, 0] = "0.5", "1"  # shows the decimal mark
    values = rows.apply(pd.to_numeric, errors="coerce")
    scaled = np.nan_to_num(StandardScaler().fit(known).transform(values))
    expected = [
        column
        for place, name in enumerate(known)
        for column in (scaled[:, place], values[name].isna())[: 1 + (place % 3 == 0)]
    ]
    found = encoded(fitted(known), rows if kind is str else values.astype(float))
    np.testing.assert_allclose(found[:, :-1], np.column_stack(expected), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("values", [3, 200])
def test_a_large_table_on_threads_is_encoded_as_its_parts_are(values):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(120_000, 8))).add_prefix("x").mask(random.random((120_000, 8)) < 0.01)
    table = read_table(table.assign(kind=np.char.add("k", random.integers(values, size=len(table)).astype(str))))
    encoder, parsed = fit_encoder(table, table.column_names)
    whole = encoder.transform(table, parsed)
    assert encoder.is_sparse == (values == 200)
    for start in (0, 61_234, 119_900):
        np.testing.assert_array_equal(
            dense(whole[start : start + 100]), dense(encoder.transform(table.slice(start, 100)))
        )


def test_a_format_1_encoder_gives_the_matrix_that_it_gave():
    number = {"name": "age", "mean": 40, "scale": 10, "has_missing": True, "whole": True, "is_date": False}
    stored = {
        "features": [number | {"spelling": None}, {"name": "job", "keys": ["", "cook"]}],
        "left_out": {},
        "is_sparse": True,
        "matrices": [{"name": "words", "scales": [2, 4]}],
    }
    rows = {"words": sparse.csr_array([[1.0, 0], [0, 4]]), "age": [50, None], "job": ["N/A", "Cook"]}
    encoder = Encoder.from_json(stored)
    assert [feature["kind"] for feature in encoder.to_json()["features"]] == ["number", "category", "sparse"]
    assert Encoder.from_json(encoder.to_json()) == encoder
    expected = [[1, 0, 1, 0, 0.5, 0, 1], [0, 1, 0, 1, 0, 1, 1]]
    assert dense(encoder.transform(read_table(rows))).tolist() == expected
    assert (
        dense(encoder.without(["job"]).transform(read_table(rows))).tolist() == np.delete(expected, [2, 3], 1).tolist()
    )
