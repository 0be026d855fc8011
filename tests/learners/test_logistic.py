import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from fairloop.learners import load_scorer
from fairloop.learners.logistic import fit_logistic


def design(features):
    return np.column_stack([features, np.ones(len(features))]).astype(np.float32)


def problem(kind, rows=300, seed=0):
    random = np.random.default_rng(seed)
    features = random.normal(size=(rows, 6))
    labels = features @ random.normal(size=6) + (kind != "separable") * random.logistic(size=rows) > 0.3
    if kind == "collinear":
        features = np.column_stack([features, features[:, 0], 2 * features[:, 1], np.zeros(rows), np.ones(rows)])
    if kind == "outliers":
        features[:3] *= 300
    if kind == "one positive":
        labels = np.arange(rows) == 0
    if kind == "wide":
        features = np.column_stack(
            [features, np.eye(900)[random.zipf(1.1, rows) % 900], np.eye(400)[random.integers(400, size=rows)]]
        )
    return design(features), labels


def optimum(matrix, labels):
    features = matrix[:, :-1].astype(float)
    model = LogisticRegression(C=1, solver="newton-cg", tol=1e-10, max_iter=5000).fit(features, labels)
    return model.predict_proba(features)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", ["plain", "separable", "collinear", "outliers", "one positive", "wide"])
def test_a_fit_is_scikit_learns_optimum(kind, layout):
    matrix, labels = problem(kind)
    model = fit_logistic(layout(matrix), np.arange(len(labels)), labels)
    assert model.predict_proba(layout(matrix)) == pytest.approx(optimum(matrix, labels), abs=2e-3)


@given(st.sampled_from(["plain", "separable", "collinear"]), st.integers(0, 1000), st.integers(10, 290), st.booleans())
def test_a_warm_start_reaches_the_same_optimum_however_far_off(kind, seed, earlier_rows, flipped):
    matrix, labels = problem(kind, seed=seed)
    labels[:2] = True, False
    start = fit_logistic(matrix, np.arange(earlier_rows), labels[:earlier_rows] ^ flipped)
    model = fit_logistic(matrix, np.arange(300), labels, start)
    assert model.predict_proba(matrix) == pytest.approx(optimum(matrix, labels), abs=2e-3)


def test_a_stored_model_continues_bit_for_bit():
    matrix, labels = problem("wide")
    matrix = sparse.csr_array(matrix)
    kept = stored = fit_logistic(matrix, np.arange(200), labels[:200])
    for rows in range(205, 300, 5):
        kept = fit_logistic(matrix, np.arange(rows), labels[:rows], kept)
        stored = fit_logistic(
            matrix, np.arange(rows), labels[:rows], load_scorer(orjson.loads(orjson.dumps(stored.to_json())))
        )
        assert np.array_equal(kept.weights, stored.weights)
