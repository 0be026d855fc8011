import base64

import numpy as np
import pytest
import skops.io
from sklearn.base import BaseEstimator
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import fairloop
from fairloop.learners.storing import dump_estimator, load_estimator
from tests.people import SETTINGS, hide, people, play

OWN = [GaussianNB(), RidgeClassifier(), make_pipeline(StandardScaler(), DecisionTreeClassifier(max_depth=4))]


@pytest.mark.parametrize(
    "learner", ["mlp", "random_forest", "gradient_boosting", *OWN], ids=lambda learner: str(learner)[:17]
)
def test_a_learner_learns_and_its_saved_model_predicts_alike(learner, tmp_path):
    table, answers = hide(people(), seed_rows=150)
    campaign = fairloop.Campaign(
        table, **SETTINGS, budget=20, strategy="falcon", learner=learner, validation=people(150, seed=1)
    )
    play(campaign, answers)
    new = people(400, seed=2)
    labels, scores = campaign.model.predict_with_scores(new)
    assert (labels == new["hired"]).mean() > 0.65
    assert scores[labels == "yes"].min() >= 0.5 >= scores[labels == "no"].max()
    campaign.model.save(tmp_path / "model")
    assert np.array_equal(fairloop.Model.load(tmp_path / "model").predict_with_scores(new)[1], scores)


def test_an_unseeded_classifier_gives_the_same_batches_twice():
    table, answers = hide(people())
    settings = SETTINGS | {
        "budget": 40,
        "strategy": "entropy",
        "learner": DecisionTreeClassifier(splitter="random", max_depth=3),
    }
    assert play(fairloop.Campaign(table, **settings), answers) == play(fairloop.Campaign(table, **settings), answers)


@pytest.mark.parametrize("learner", [LinearRegression(), GaussianNB])
def test_only_a_classifier_is_a_learner(learner):
    with pytest.raises(fairloop.InputError, match="scikit-learn classifier"):
        fairloop.Campaign(hide(people())[0], **SETTINGS, budget=10, learner=learner)


class Stranger(BaseEstimator):
    pass


def test_a_stored_model_may_name_only_scikit_learns_classes():
    with pytest.raises(fairloop.InputError, match="Stranger"):
        load_estimator(base64.b64encode(skops.io.dumps(Stranger())).decode())
    with pytest.raises(fairloop.InputError, match=r"cannot be saved.*Stranger"):
        dump_estimator(Stranger())


@pytest.mark.parametrize("learner", [KNeighborsClassifier(), SVC()])
def test_a_learner_that_keeps_sparse_rows_is_loaded_again(learner, tmp_path):
    table = hide(people())[0].assign(town=[f"town {row % 40}" for row in range(600)])
    campaign = fairloop.Campaign(table, **SETTINGS, budget=20, strategy="entropy", learner=learner)
    assert campaign.model.encoder.is_sparse
    campaign.save(tmp_path / "saved.zip")
    loaded = fairloop.Campaign.load(tmp_path / "saved.zip")
    assert (loaded.model.predict(table) == campaign.model.predict(table)).all()
