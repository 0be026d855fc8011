import lightgbm
import numpy as np
import orjson
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import log_loss

from fairloop.learners import load_scorer, make_learner
from fairloop.learners.additive import Additive, Curve
from fairloop.learners.boosted import Boosted, BoostedLearner
from fairloop.learners.dense_columns import BLOCK_ROWS, DenseColumns
from fairloop.learners.trees import Trees, fit_trees


def problem(rows, seed=0):
    """A bend and an interaction, which no linear model has."""
    random = np.random.default_rng(seed)
    numbers, flags = random.normal(size=(rows, 4)), random.random((rows, 3)) < 0.3
    odds = 2 * np.abs(numbers[:, 0]) - 2 + 2 * numbers[:, 1] * np.where(flags[:, 0], -1, 1) + flags[:, 1]
    matrix = np.column_stack([numbers, flags, np.ones(rows)]).astype(np.float32)
    return matrix, (random.random(rows) < expit(odds)).astype(np.int8), odds


def fit(matrix, labels, learner=None):
    return (learner or BoostedLearner()).fit(matrix, np.arange(len(labels)), labels)


def test_it_is_linear_on_few_labels_and_grows_trees_that_beat_a_linear_model():
    (matrix, labels, _), (test, truth, _) = problem(1000), problem(3000, 1)
    assert fit(matrix[:60], labels[:60]).trees is None
    boosted, linear = fit(matrix, labels), fit(matrix, labels, make_learner("logistic"))
    assert log_loss(truth, boosted.predict_proba(test)) < log_loss(truth, linear.predict_proba(test)) - 0.12


def test_trees_score_exactly_as_lightgbm_does_even_at_their_thresholds():
    matrix, labels, _ = problem(5000)
    trees = fit(matrix, labels, BoostedLearner(cross_validates=False)).trees
    thresholds = [line[10:].split() for line in trees.text.splitlines() if line.startswith("threshold=")]
    matrix[:1000, :4] = np.random.default_rng(0).choice(np.concatenate(thresholds).astype(np.float32), (1000, 4))
    expected = lightgbm.Booster(model_str=trees.text).predict(matrix[:, trees.columns], raw_score=True, num_threads=1)
    for rows in (1, 7, 9, len(matrix)):
        assert trees.sums(DenseColumns.of(matrix[:rows], trees.columns)) == pytest.approx(expected[:rows], abs=1e-12)


@pytest.mark.parametrize(("rows", "count"), [(15, 3), (40, 1), (60, 4), (600, 7)])
def test_trees_of_any_number_and_of_mixed_sizes_score_as_lightgbm_does(rows, count):
    matrix, labels, _ = problem(rows)
    text = fit_trees(matrix[:, :4], labels, np.zeros(rows), trees=count, leaves=16, learning_rate=0.5, seed=0)
    expected = lightgbm.Booster(model_str=text).predict(matrix[:, :4], raw_score=True, num_threads=1)
    assert Trees(np.arange(4), text).sums(DenseColumns.of(matrix, np.arange(4))) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_curves_are_interpolated_as_numpy_does_across_blocks_of_rows(form):
    random = np.random.default_rng(0)
    matrix = (
        random.normal(size=(BLOCK_ROWS + 5, 4)) * random.integers(2, size=4 * (BLOCK_ROWS + 5)).reshape(-1, 4)
    ).astype(np.float32)
    knots = {0: [0.5], 2: [-1.0, 0.0, 2**-10, 2.0], 3: [-0.5, 0.25]}
    curves = [Curve(column, np.array(own), random.normal(size=len(own))) for column, own in knots.items()]
    expected = sum(np.interp(matrix[:, curve.column], curve.knots, curve.values) for curve in curves)
    scorer = Boosted(Additive(np.zeros(4, dtype=np.float32), curves))
    assert scorer.decision_function(form(matrix)) == pytest.approx(expected, abs=1e-12)
    assert scorer.decision_function(form(matrix[:0])).shape == (0,)


def test_the_stored_form_and_sparse_rows_give_the_same_scores():
    matrix, labels, _ = problem(300)
    scorer = fit(matrix, labels)
    loaded = load_scorer(orjson.loads(orjson.dumps(scorer.to_json())))
    assert np.array_equal(loaded.decision_function(matrix), scorer.decision_function(matrix))
    assert loaded.decision_function(sparse.csr_array(matrix)) == pytest.approx(
        scorer.decision_function(matrix), abs=1e-5
    )


def test_probabilities_are_better_calibrated_by_cross_validation_when_rows_were_picked_near_the_boundary():
    (matrix, labels, odds), (test, truth, _) = problem(4000), problem(5000, 1)
    picked = np.random.default_rng(2).random(len(odds)) < np.exp(-np.abs(odds) / 1.5)
    errors = []
    for cross_validates in (True, False):
        scores = fit(matrix[picked], labels[picked], BoostedLearner(0, cross_validates)).predict_proba(test)[:, 1]
        errors.append(np.mean([abs((scores - truth)[part].mean()) for part in np.array_split(scores.argsort(), 5)]))
    assert errors[0] < 0.8 * errors[1]


def test_wide_sparse_rows_such_as_words_stay_sparse_and_are_learned():
    random = np.random.default_rng(0)
    words = sparse.csr_array(
        (np.ones(30_000), random.zipf(1.2, 30_000) % 200_000, np.arange(0, 30_001, 15)), (2000, 200_000)
    )
    labels = ((odds := words @ random.normal(size=200_000)) > np.median(odds)).astype(np.int8)
    matrix = sparse.hstack([words, sparse.csr_array(np.ones((2000, 1)))], format="csr", dtype=np.float32)
    scorers = (fit(matrix[:1000], labels[:1000], learner) for learner in (None, make_learner("logistic")))
    boosted, linear = ((scorer.predict(matrix[1000:]) == labels[1000:]).mean() for scorer in scorers)
    assert boosted > max(0.7, linear - 0.02)


@pytest.mark.parametrize(("rows", "positives"), [(2, 1), (150, 1), (150, 3), (150, 75)])
@pytest.mark.parametrize("spread", [0, 1])
def test_one_positive_or_constant_columns_still_give_a_model(rows, positives, spread):
    matrix, labels = problem(rows)[0], (np.arange(rows) < positives).astype(np.int8)
    matrix[:, :-1] *= spread
    assert fit(matrix, labels).predict_proba(matrix)[:, 1].mean() == pytest.approx(positives / rows, abs=0.03)
