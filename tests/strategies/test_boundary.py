"""The band changes how much is scanned, and never what is picked."""

import numpy as np
import pandas as pd
import pytest

import fairloop
from fairloop.strategies import boundary, uncertainty
from fairloop.strategies.picking import best_rows
from tests.people import SETTINGS, hide, people, play
from tests.strategies.rounds import round_of


def with_copies(table):
    return pd.concat([table[:300]] * 20, ignore_index=True).assign(id=table["id"])


def with_an_outlier(table):
    return table.assign(skill=table["skill"].where(table.index != 5000, 1e4))


def rounds_with_a_band(table, turn):
    """Checks each round's picks against scoring every row, while the boundary turns at random."""
    context, random = round_of(table), np.random.default_rng(0)
    data, free, weights = context.data, context.free.copy(), context.model.linear.weights.copy()
    cache, banded = boundary.Boundary(data.features), 0
    for size in [1, 10, 10, 10, 3, 100] * 5 + [2500, 2000]:
        weights += turn * random.normal(size=len(weights))
        scores = -np.abs((np.ascontiguousarray(data.matrix) * (weights / np.linalg.norm(weights))).sum(axis=1))
        picks = cache.nearest(weights, free, size)
        assert picks.tolist() == best_rows(data, scores, free, size).tolist()
        free[picks] = False
        banded += cache.nbytes > 0
    return banded


every_table = pytest.mark.parametrize("change", [lambda table: table, with_copies, with_an_outlier])


@every_table
@pytest.mark.parametrize("turn", [0.0002, 0.002, 0.02])
def test_a_slowly_turning_boundary_gets_a_band_and_the_same_picks(change, turn):
    assert rounds_with_a_band(change(people(6000)), turn) == 31  # all but the first, which shows no turn yet


@every_table
def test_a_boundary_that_swings_gets_no_band(change):
    assert rounds_with_a_band(change(people(6000)), 0.5) == 0


def test_a_campaign_picks_alike_when_it_loses_its_band(monkeypatch):
    monkeypatch.setattr(uncertainty, "MIN_CELLS", 0)
    table, answers = hide(people(8000), 1000)
    kept, forgetful = (
        fairloop.Campaign(table, **SETTINGS, strategy="entropy", budget=300, validation_share=0) for _ in range(2)
    )
    for batch in play(kept, answers):
        vars(forgetful._journal.data.view).pop("boundary", None)
        assert play(forgetful, answers, 1) == [batch]
    assert kept._journal.data.view.boundary.nbytes
