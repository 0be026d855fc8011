import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairloop.arrays import take_rows
from fairloop.features.encoder import fit_encoder
from fairloop.learners.factored import Factored, factored
from fairloop.tables.read import read_table


@settings(max_examples=15)
@given(st.integers(0, 99), st.lists(st.sampled_from([1, 2, 5, 40, 1500]), max_size=6))
def test_the_quick_forms_of_a_matrix_give_its_products(seed, sizes):
    random = np.random.default_rng(seed)
    columns = {f"c{place}": random.integers(size, size=6000) for place, size in enumerate([60, *sizes])}
    table = read_table(
        pd.DataFrame(columns).assign(x=np.where(random.random(6000) < 0.1, np.nan, random.normal(size=6000)))
    )
    matrix = fit_encoder(table, table.column_names, columns)[0].transform(table)
    weights, rows = random.normal(size=matrix.shape[1]).astype(np.float32), random.integers(6000, size=50)
    quick = factored(matrix)
    assert isinstance(quick, Factored)
    assert quick @ weights == pytest.approx(matrix @ weights, abs=1e-4)
    assert quick[rows] @ weights == pytest.approx(matrix[rows] @ weights, abs=1e-4)
    assert np.array_equal(take_rows(matrix, rows).toarray(), matrix[rows].toarray())
