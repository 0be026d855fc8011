"""What every strategy must do."""

import gc
import tracemalloc
from functools import cache
from types import FunctionType, ModuleType

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import fairloop
from fairloop.learners import MATRIX_LEARNERS
from fairloop.learners.estimators import named_estimator
from fairloop.strategies import PICKERS, STRATEGIES, picker_named
from fairloop.tables.columns import SPARSE_ROW
from tests.people import SETTINGS, hide, people, play
from tests.strategies.rounds import campaign_of, round_in, round_of, three_classes, with_towns

every_strategy = pytest.mark.parametrize("strategy", STRATEGIES)
every_picker = pytest.mark.parametrize("name", PICKERS)


def batches_of(table, seed_rows=60, **settings):
    hidden, answers = hide(table, seed_rows)
    campaign = fairloop.Campaign(hidden, **SETTINGS | settings)
    batches = play(campaign, answers)
    bought = [row_id for batch in batches for row_id in batch]
    assert len(set(bought)) == len(bought)
    assert set(bought) <= set(table["id"][seed_rows:])
    return batches


@every_strategy
@pytest.mark.parametrize("shape", ["dense", "sparse", "three classes"])
def test_it_spends_the_budget_on_distinct_rows_and_repeats_itself(strategy, shape):
    table = {"dense": people(), "sparse": with_towns(people()), "three classes": three_classes()}[shape]
    settings = {"strategy": strategy, "budget": 25, "shortlist": 20}
    batches = batches_of(table, **settings)
    assert [len(batch) for batch in batches] == [10, 10, 5]
    assert batches_of(table, **settings) == batches


@every_strategy
def test_it_takes_the_last_rows_of_a_pool(strategy):
    batches = batches_of(people(73), strategy=strategy, budget=50, validation=people(80, seed=1))
    assert [len(batch) for batch in batches] == [10, 3]


@every_strategy
def test_it_starts_with_no_labels(strategy):
    batches = batches_of(people(200), 0, strategy=strategy, budget=30, classes=["no", "yes"])
    assert sum(map(len, batches)) == 30


@pytest.mark.parametrize("learner", [*MATRIX_LEARNERS, GaussianNB()], ids=str)
def test_every_picker_gives_the_learner_distinct_free_rows_and_repeats_itself(learner, monkeypatch):
    def with_few_trees(name, *rest):
        fewer = {"random_forest": {"n_estimators": 10}, "gradient_boosting": {"max_iter": 10}}
        return named_estimator(name, *rest).set_params(**fewer.get(name, {}))

    monkeypatch.setattr("fairloop.learners.estimators.named_estimator", with_few_trees)
    campaign = campaign_of(people(120), 40, learner=learner, shortlist=2, validation=people(50, seed=1))
    in_flight = np.arange(40, 120, 2)
    for name in PICKERS:
        if learner in ("mlp", "random_forest", "gradient_boosting") and name in ("committee", "fal"):
            sizes = [2]  # each asks for several slow fits
        else:
            sizes = [4, 4]
        picks = [picker_named(name)(round_in(campaign).excluding(in_flight), size).tolist() for size in sizes]
        assert len(set(picks[0])) == len(picks[0]) == sizes[0], name
        assert set(picks[0]) <= set(range(41, 120, 2)), name
        assert picks[0] == picks[-1], name


@pytest.mark.parametrize("learner", ["gradient_boosting", GaussianNB()], ids=str)
def test_uncertainty_follows_the_learners_own_probabilities(learner):
    context = round_of(people(300), 100, learner=learner)
    doubt = -np.abs(context.model.predict_proba(context.data.matrix)[:, 1] - 0.5)
    for name in ("entropy", "margin", "least_confidence"):
        assert doubt[picker_named(name)(context, 5)] == pytest.approx(np.sort(doubt[100:])[::-1][:5]), name


def test_a_strategy_can_neither_change_the_ledger_nor_reach_the_test_table():
    campaign = campaign_of(people(200), test=people(50, seed=1))
    context, test = round_in(campaign), campaign._journal.data.test
    for array in (context.labels, context.use, context.free):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    reached, waiting = set(), [context]
    while waiting:
        if id(part := waiting.pop()) not in reached and not isinstance(part, type | ModuleType):
            reached.add(id(part))
            waiting += (
                [cell.cell_contents for cell in part.__closure__ or ()]
                if isinstance(part, FunctionType)
                else gc.get_referents(part)
            )
    assert id(context.data.matrix) in reached
    assert not reached & {id(test), id(test.labels), id(campaign._journal.data.held_out_tables["test"])}


@every_picker
@pytest.mark.parametrize("strategy", ["falcon", "auto"])
def test_it_can_be_the_accuracy_side(strategy, name):
    table, answers = hide(people(300))
    goal = {"fairness_share": 0} if strategy == "falcon" else {"max_gap": 1, "fairness_share": float(name != "entropy")}
    settings = SETTINGS | {"budget": 20, "validation": people(100, seed=1)}
    campaign = fairloop.Campaign(table, strategy=strategy, accuracy_strategy=name, **goal, **settings)
    play(campaign, answers)
    assert f"accuracy: {name}" in set(campaign.labels()["picked_for"])


@every_picker
def test_no_batch_is_filled_with_copies(name):
    table = people(72)
    table = pd.concat([table, *[table[70:]] * 49], ignore_index=True).assign(id=lambda rows: rows.index.astype(str))
    context = round_of(table)
    rows = picker_named(name)(context, 10)
    assert len(table.iloc[rows].drop(columns="id").drop_duplicates()) == 10
    assert len(set(picker_named(name)(context, 50).tolist())) == 50


@every_picker
def test_it_leaves_the_round_as_it_was_and_skips_rows_in_flight(name):
    context = round_of(people(200), validation=people(50, seed=1))
    first = picker_named(name)(context, 10)
    later = context.excluding(first)
    free, use = later.free.copy(), later.use.copy()
    assert not set(first) & set(picker_named(name)(later, 10))
    assert np.array_equal(later.free, free)
    assert np.array_equal(later.use, use)


@pytest.mark.parametrize("name", ["expected_error", "variance_reduction", "fal", "density", "badge", "coreset"])
def test_a_very_wide_table_is_never_made_dense(name):
    context = wide_round()
    tracemalloc.start()
    picker_named(name)(context, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64 * context.data.matrix.shape[1] * 4  # less than the shortest shortlist


@cache
def wide_round():
    random = np.random.default_rng(0)
    words = [
        [{"index": int(word), "value": 1.0} for word in row] for row in np.sort(random.integers(200_000, size=(400, 3)))
    ]
    words = pd.array(words, pd.ArrowDtype(SPARSE_ROW))
    validation = people(50, seed=1).assign(words=words[:50])
    return round_of(people(400).assign(words=words), validation=validation)


def test_memory_grows_no_faster_than_the_pool():
    peaks = {}
    for rows in (5_000, 20_000):
        context = round_of(people(rows), 200, validation=people(50, seed=1))
        for name in PICKERS:
            picker = picker_named(name)
            tracemalloc.start()
            picker(context, 10)
            peaks[name, rows] = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
    assert [name for name in PICKERS if peaks[name, 20_000] > 5 * peaks[name, 5_000] + 500_000] == []
