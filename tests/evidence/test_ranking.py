import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import norm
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


@pytest.mark.parametrize(("rows", "share", "skew"), [(10, 0.5, 0), (100, 0.25, 0), (100, 0.25, 1), (400, 0.1, 1)])
def test_the_aucs_interval_holds_the_true_one(rows, share, skew):
    random, truth, held, widths = np.random.default_rng(0), norm.cdf(1.8 / 2**0.5), [], []
    positive = random.random(50_000) < share
    scores = expit(random.normal(1.8 * positive - 1))
    chances = (0.1 + scores * (1 - scores) * 4) ** skew  # as evidence is drawn: most where the label is in doubt
    for drawn in random.choice(len(scores), (300, rows), p=chances / chances.sum()):
        if interval := ranking(scores[drawn], positive[drawn], 1 / chances[drawn])["auc_interval"]:
            held.append(interval[0] <= truth <= interval[1])
            widths.append(interval[1] - interval[0])
    assert np.mean(held) > 0.93
    assert np.mean(widths) < 2.5 / rows**0.5
