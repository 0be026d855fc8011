import numpy as np
import pytest
from scipy.special import expit

from fairloop.evidence.cross_fitting import CrossFittedModel, margins_from
from fairloop.evidence.draws import next_wave
from fairloop.evidence.estimates import AssistedEstimate, LabeledDraws
from fairloop.evidence.looks import any_look, planned_look
from fairloop.evidence.unseen import held_out_margins
from fairloop.fairness.counts import RATES, count
from fairloop.fairness.intervals import Z
from fairloop.learners import make_learner
from fairloop.learners.logistic import fit_logistic

RECALL = RATES["true_positive_rate"]


def people(random, rows):
    odds = 2 * random.normal(size=rows) - 1
    return odds, (random.random(rows) < expit(odds)).astype(int), (odds > 0).astype(int)


@pytest.mark.parametrize("guess", ["good", "inverted", "too sure"])
def test_the_estimate_is_unbiased_and_its_interval_holds_whatever_the_label_model(guess):
    random, groups, found = np.random.default_rng(0), np.zeros(3000, dtype=int), []
    truth = RECALL.values(count(np.zeros(10**6, dtype=int), *people(random, 10**6)[1:], 1))[0]
    for _ in range(300):
        odds, labels, decisions = people(random, 3000)
        chances = expit({"good": odds, "inverted": -odds, "too sure": 4 * odds}[guess])
        wave = next_wave([], np.sqrt(chances * (1 - chances)) + 0.05, random.random(3000), 300, random)
        draws = LabeledDraws(np.array(wave.rows), labels[wave.rows], 1 / np.array(wave.probabilities))
        found.append(np.ravel(AssistedEstimate(groups, 1, decisions, chances, draws).table().bounds(RECALL, Z)[:3]))
    values, low, high = np.transpose(found)
    assert values.mean() == pytest.approx(truth, abs=3 * values.std() / 300**0.5)
    assert ((low <= truth) & (truth <= high)).mean() >= 0.93
    assert (high - low).mean() < 5.5 * values.std()


def test_with_every_label_the_estimate_is_the_plain_count():
    _, labels, decisions = people(np.random.default_rng(0), 200)
    groups, draws = np.arange(200) % 2, LabeledDraws(np.arange(200), labels, np.ones(200))
    table = AssistedEstimate(groups, 2, decisions, np.full(200, 0.9), draws).table()
    assert table.counts == pytest.approx(count(groups, labels, decisions, 2))
    assert not table.variance.any()


def test_the_interval_spans_every_way_in_which_unanswered_rows_could_fall():
    random, groups = np.random.default_rng(0), np.zeros(400, dtype=int)
    odds, labels, decisions = people(random, 400)

    def bounds(answers):
        draws = LabeledDraws(np.arange(400), answers, np.ones(400))
        return AssistedEstimate(groups, 1, decisions, expit(odds), draws).table().bounds(RECALL, Z)

    skipped = np.abs(odds) < 0.4
    found = bounds(np.where(skipped, -1, labels))
    worst, best = (bounds(np.where(skipped, guess, labels)) for guess in (1 - decisions, decisions))
    assert found.low[0] < worst.values[0] - 0.04
    assert found.high[0] > best.values[0] + 0.04


def test_no_rows_probability_depends_on_its_own_label():
    random = np.random.default_rng(0)
    odds, labels, decisions = people(random, 300)
    model, rows = CrossFittedModel(-odds, decisions, np.arange(300) % 2), np.arange(200)
    before = model.probabilities(rows, labels[:200].astype(float))
    after = model.probabilities(rows, np.where(rows == 7, 1 - labels[:200], labels[:200]).astype(float))
    assert after[7] == pytest.approx(before[7], abs=1e-3)
    assert np.abs(after - before).max() > 5e-3
    assert np.corrcoef(before[200:], expit(odds[200:]))[0, 1] > 0.9  # it has learned that the guess is inverted


def test_the_label_model_learns_from_the_features_what_the_score_lacks():
    random = np.random.default_rng(0)
    odds, labels, _ = people(random, 1000)
    features = np.column_stack([odds / 2, random.normal(size=(1000, 5))])
    model = CrossFittedModel(np.zeros(1000), np.zeros(1000), np.zeros(1000, dtype=int), features)
    assert np.corrcoef(model.probabilities(np.arange(400), labels[:400].astype(float)), expit(odds))[0, 1] > 0.9


@pytest.mark.parametrize("scale", [lambda odds: 600 + 50 * odds, lambda odds: expit(-odds), expit])
def test_a_score_may_have_any_scale_or_direction(scale):
    odds, _, decisions = people(np.random.default_rng(0), 2000)
    scores = np.where(np.arange(2000) < 5, np.nan, scale(odds))
    assert np.abs(margins_from(scores, decisions) - odds).mean() < 0.15


def test_looking_after_every_batch_and_raising_the_budget_errs_at_most_one_time_in_twenty():
    sizes = np.arange(1, 401) * 10
    errors = np.random.default_rng(0).normal(size=(4000, 400)).cumsum(axis=1) / np.sqrt(sizes / 10)
    limits = np.array([any_look(size) for size in sizes])
    limits[[99, 199, 399]] = [planned_look(number) for number in (1, 2, 3)]
    assert (errors > limits).any(axis=1).mean() <= 0.05 < (errors > Z).any(axis=1).mean()


def test_a_linear_models_held_out_margins_are_those_of_refitting_without_each_row():
    random = np.random.default_rng(0)
    matrix = np.column_stack([random.normal(size=(60, 20)), np.ones(60)])
    rows, labels = np.arange(60), (matrix[:, 0] + random.normal(size=60) > 0).astype(np.int8)
    scorer = fit_logistic(matrix, rows, labels)
    refitted = [
        fit_logistic(matrix, rows[rows != row], labels[rows != row]).decision_function(matrix)[row] for row in rows
    ]
    found = held_out_margins(make_learner("logistic"), scorer, matrix, rows, labels)
    assert np.abs(found - refitted).mean() < 0.1 * np.abs(scorer.decision_function(matrix) - refitted).mean()
