import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from fairloop.evidence.ranking import UNRANKED, ranking


@given(st.lists(st.tuples(st.sampled_from([0.0, 0.2, 0.25, 0.9, 1.0]), st.booleans(), st.floats(0.1, 10)), min_size=1))
def test_weighted_and_tied_scores_agree_with_scikit_learn(rows):
    scores, positive, weights = map(np.array, zip(*rows, strict=True))
    found = ranking(scores, positive, weights)
    if positive.all() or not positive.any():
        assert found == UNRANKED
        return
    assert found["auc"] == pytest.approx(roc_auc_score(positive, scores, sample_weight=weights))
    assert found["average_precision"] == pytest.approx(average_precision_score(positive, scores, sample_weight=weights))


@pytest.mark.parametrize("error", [0, 0.1])
def test_the_calibration_error_is_how_far_scores_are_from_probabilities(error):
    random = np.random.default_rng(0)
    truth = random.uniform(0.2, 0.8, 50_000)
    scores = truth + error * np.sign(truth - 0.5)  # too sure on both sides, so right on average
    found = ranking(scores, random.random(len(truth)) < truth, np.ones(len(truth)))
    assert found["calibration_error"] == pytest.approx(error, abs=0.008)
