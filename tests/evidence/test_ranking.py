import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score

from fairloop.evidence.draws import next_wave
from fairloop.evidence.ranking import MIN_LABELS, UNRANKED, ranking


@given(st.lists(st.tuples(st.sampled_from([0.0, 0.2, 0.25, 0.9, 1.0]), st.booleans(), st.floats(0.1, 10)), min_size=1))
def test_weighted_and_tied_scores_agree_with_scikit_learn(rows):
    scores, positive, weights = map(np.array, zip(*rows * MIN_LABELS, strict=True))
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


def test_too_few_labels_of_one_kind_give_no_figure():
    scores = np.linspace(0, 1, 500)
    assert ranking(scores, np.arange(500) >= 491, np.ones(500)) == UNRANKED
    assert ranking(scores, np.arange(500) >= 490, np.ones(500))["auc_interval"][0] < 0.9


@pytest.mark.parametrize(
    ("rows", "centre", "focus", "power"),
    [(40, 0, 0, 1), (100, -2, 0, 2), (100, -2, 1, 1), (100, -2, 1, 2), (500, -4, 1, 1)],
)
def test_each_interval_holds_the_true_figure(rows, centre, focus, power):
    random = np.random.default_rng(0)
    chances = expit(random.normal(centre, 2.5, 20_000))
    positive, scores = random.random(len(chances)) < chances, chances**power
    truth = {
        "auc": roc_auc_score(positive, scores),
        "average_precision": average_precision_score(positive, scores),
        "calibration_error": np.mean(chances - scores),
    }
    doubt = (0.02 + np.sqrt(scores * (1 - scores))) ** focus  # evidence is drawn most where the label is in doubt
    waves = (next_wave([], doubt, random.random(len(doubt)), rows, random) for _ in range(400))
    found = [ranking(scores[wave.rows], positive[wave.rows], 1 / np.array(wave.probabilities)) for wave in waves]
    for name, value in truth.items():
        low, high = np.array([each[f"{name}_interval"] for each in found if each != UNRANKED]).T
        assert len(low) > 350
        assert np.mean((low <= value) & (value <= high)) > 0.93
        assert np.mean(high - low) < 6 / rows**0.5
