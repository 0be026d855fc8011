import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

import fairloop
from fairloop.strategies.picking import best_rows, shortlist


@given(
    st.integers(0, 99),
    st.sampled_from([5, 300, 20_000]),
    st.integers(1, 60),
    st.sampled_from([3, 10**6]),
    st.floats(0, 1),
)
def test_a_shortlist_is_the_top_of_a_full_sort_with_its_ties(seed, rows, size, levels, share):
    random = np.random.default_rng(seed)
    scores, eligible = random.integers(levels, size=rows).astype(float), random.random(rows) < share
    ranked = np.sort(scores[eligible])[::-1][:size]
    expected = np.flatnonzero(eligible & (scores >= ranked.min(initial=np.inf)))
    assert sorted(shortlist(scores, eligible, size)) == expected.tolist()


@given(st.integers(0, 99), st.integers(1, 40), st.integers(2, 30))
def test_a_copy_is_taken_only_when_distinct_rows_have_run_out(seed, size, distinct):
    random = np.random.default_rng(seed)
    values = random.integers(distinct, size=200)
    table = pd.DataFrame({"x": values, "g": ["a", "b"] * 100})
    data = fairloop.Campaign(table, label="y", classes=[0, 1], positive=1, sensitive="g", budget=9)._journal.data.view
    rows = best_rows(data, values.astype(float), np.ones(200, dtype=bool), size)
    assert len(set(rows)) == size
    best = sorted(set(values), reverse=True)[:size]
    assert values[rows[: len(best)]].tolist() == best
