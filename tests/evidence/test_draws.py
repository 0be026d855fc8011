import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairloop.evidence.draws import drawn_rows, next_wave, sample_weights


def waves_of(random, importances, size):
    waves, lottery = [], random.random(len(importances[-1]))
    for importance in importances:
        waves.append(next_wave(waves, importance, lottery[: len(importance)], size, random))
    return waves


@given(st.integers(0, 1000), st.integers(1, 30))
def test_no_row_is_drawn_twice_or_without_importance(seed, size):
    random = np.random.default_rng(seed)
    waves = waves_of(random, random.random((3, 50)) * (np.arange(50) < 40), size)
    rows = drawn_rows(waves)
    assert len(set(rows)) == len(rows) == min(3 * size, 40)
    assert rows.max() < 40
    assert all(0 < chance <= 1 for wave in waves for chance in wave.probabilities)


@pytest.mark.parametrize("back", [[6, 6, 6], [6, 6, 2], [6, 3, 4]])
@pytest.mark.parametrize("added", [0, 10])
def test_every_row_stands_for_one_on_average_however_much_of_each_wave_is_back(back, added):
    random, totals = np.random.default_rng(0), np.zeros(40)
    importances = [np.linspace(1, 5, 40 - added), np.linspace(6, 1, 40 - added), np.ones(40)]
    returned = np.concatenate([np.arange(6) < some for some in back])
    for _ in range(2000):
        waves = waves_of(random, importances, 6)
        totals[drawn_rows(waves)] += sample_weights(waves, returned) / 2000
    assert totals.reshape(4, 10).mean(axis=1) == pytest.approx(1, abs=0.035)
