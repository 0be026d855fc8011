"""Scores against modAL's and scikit-activeml's, and against retraining and the formulas written out."""

import modAL.density
import modAL.uncertainty
import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import entropy
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import Badge, CoreSet, MonteCarloEER
from skactiveml.pool import vote_entropy as their_vote_entropy
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import fairloop
from fairloop.arrays import dense
from fairloop.evidence.uses import TRAINING
from fairloop.strategies import disagreement, geometry, look_ahead, picker_named, uncertainty
from fairloop.strategies.surrogate import surrogates
from tests.people import SETTINGS, hide, people, play
from tests.strategies.rounds import campaign_of, round_of, three_classes, with_towns

EXACT = LogisticRegression(solver="newton-cholesky", tol=1e-12)
tables = pytest.mark.parametrize(
    "table", [people(400), with_towns(people(400)), three_classes(400)], ids=["dense", "sparse", "three classes"]
)


def arrays(context):
    """The features, the labels with NaN where there is none, and the free rows."""
    labels = np.where(context.use == TRAINING, context.labels, np.nan)
    return dense(context.data.matrix)[:, :-1].astype(float), labels, np.flatnonzero(context.free)


def retrained(context, row=None, label=None, learner=EXACT):
    features, rows = arrays(context)[0], context.rows_in(TRAINING)
    if row is None:
        return clone(learner).fit(features[rows], context.labels[rows])
    return clone(learner).fit(features[[*rows, row]], [*context.labels[rows], label])


def peer_model(context):
    return retrained(context) if context.data.n_classes == 2 else context.model.scorer.estimator


@tables
@pytest.mark.parametrize(
    ("name", "their_scores", "their_picks"),
    [
        ("entropy", modAL.uncertainty.classifier_entropy, modAL.uncertainty.entropy_sampling),
        ("margin", lambda *given: 1 - modAL.uncertainty.classifier_margin(*given), modAL.uncertainty.margin_sampling),
        ("least_confidence", modAL.uncertainty.classifier_uncertainty, modAL.uncertainty.uncertainty_sampling),
    ],
    ids=["entropy", "margin", "least_confidence"],
)
def test_uncertainty_agrees_with_modal(table, name, their_scores, their_picks):
    context = round_of(table)
    (features, _, free), model = arrays(context), peer_model(context)
    scores = getattr(uncertainty, f"{name}_scores")(context.model.predict_proba(context.data.matrix))
    assert scores == pytest.approx(their_scores(model, features), abs=2e-3)
    assert set(picker_named(name)(context, 10)) == set(free[their_picks(model, features[free], 10)[0]])


@given(st.integers(2, 5), st.integers(1, 9), st.integers(0, 99))
def test_vote_entropy_agrees_with_scikit_activeml(classes, members, seed):
    votes = np.random.default_rng(seed).integers(classes, size=(members, 30))
    assert disagreement.vote_entropy(votes) == pytest.approx(their_vote_entropy(votes.T, np.arange(classes)))


def test_a_committee_picks_rows_near_the_boundary():
    context = round_of(people(1000))
    distances = np.abs(context.margins())
    assert distances[disagreement.committee(context, 20)].mean() < distances.mean() / 3


@tables
def test_expected_gradient_is_the_mean_length_of_the_gradients(table):
    context = round_of(table)
    chances, matrix = context.model.predict_proba(context.data.matrix), dense(context.data.matrix)
    expected = [
        sum(chance * np.linalg.norm(np.outer(row - np.eye(len(row))[label], point)) for label, chance in enumerate(row))
        for row, point in zip(chances, matrix, strict=True)
    ]
    assert uncertainty.expected_gradient_scores(chances, context.data.matrix) == pytest.approx(expected, rel=1e-4)


@tables
def test_density_agrees_with_modal(table):
    context = round_of(table)
    ours = geometry.information_density(context.data.matrix, context.data.matrix)
    assert ours == pytest.approx(modAL.density.information_density(arrays(context)[0]), rel=1e-3)


def test_an_uncertain_outlier_loses_by_density():
    table = people(400)
    context = round_of(table)
    features = {feature.name: feature for feature in campaign_of(table)._journal.data.plan.encoder.features}
    slope = -(context.model.linear.weights[0] / features["skill"].scale) / (
        context.model.linear.weights[1] / features["network"].scale
    )
    nearest = uncertainty.entropy(context, 1)[0]
    table.loc[nearest, ["skill", "network"]] += [6, 6 * slope]  # far out, along the boundary
    context = round_of(table)
    assert nearest in uncertainty.entropy(context, 30)
    assert nearest not in geometry.density(context, 30)


@tables
def test_badge_has_the_chances_of_scikit_activeml(table):
    context = round_of(table)
    _, labels, free = arrays(context)

    class SameModel(SklearnClassifier):
        def predict_proba(self, points):
            return context.model.predict_proba(points)

    matrix = dense(context.data.matrix).astype(float)
    picks, chances = Badge(random_state=0).query(
        matrix, labels, SameModel(EXACT), fit_clf=False, batch_size=4, return_utilities=True
    )
    gradients = geometry.GradientDistances(context.data.matrix, context.model.predict_proba(context.data.matrix))
    assert geometry.badge(context, 4)[0] == picks[0]
    for taken in range(1, 4):
        rest = np.setdiff1d(free, picks[:taken])
        weights = np.min([gradients.lengths, *map(gradients.to, picks[:taken])], axis=0)[rest]
        assert weights / weights.sum() == pytest.approx(chances[taken, rest], abs=1e-6)


@given(st.integers(0, 999), st.floats(0, 1, exclude_max=True))
def test_a_draw_inverts_the_running_sum(seed, uniform):
    random = np.random.default_rng(seed)
    weights = (random.integers(9, size=900) * (random.random(900) < 0.2)).astype(np.float32)
    assert geometry._draw(weights, uniform) == np.searchsorted(
        weights.cumsum(), uniform * float(weights.sum()), "right"
    )


@pytest.mark.parametrize("table", [people(3000), with_towns(people(3000))], ids=["dense", "sparse"])
@pytest.mark.parametrize("size", [5, 100])
def test_coreset_picks_the_rows_of_scikit_activeml(table, size):
    context = round_of(table, 200)
    features, labels, _ = arrays(context)
    assert geometry.coreset(context, size).tolist() == CoreSet().query(features, labels, batch_size=size).tolist()


@pytest.mark.parametrize("table", [people(150), with_towns(people(150))], ids=["dense", "sparse"])
def test_expected_error_agrees_with_retraining(table):
    context = round_of(table)
    features, _, free = arrays(context)
    rows, chances = free[:25], context.model.predict_proba(context.data.matrix)
    expected = [
        sum(
            chances[row, label] * entropy(retrained(context, row, label).predict_proba(features[free]), axis=1).mean()
            for label in (0, 1)
        )
        for row in rows
    ]
    ours = look_ahead.expected_error_scores(
        surrogates(context, context.data.matrix)[0], context.data.matrix[rows], context.data.matrix[free]
    )
    assert ours == pytest.approx(expected, abs=np.std(expected) / 100)


def test_expected_error_ranks_as_scikit_activeml_does():
    context = round_of(people(150))
    features, labels, free = arrays(context)
    _, utilities = MonteCarloEER(method="log_loss").query(
        features, labels, SklearnClassifier(EXACT, classes=[0, 1]), candidates=free[:25], X_eval=features[free],
        return_utilities=True,
    )  # fmt: skip
    ours = look_ahead.expected_error_scores(
        surrogates(context, context.data.matrix)[0], context.data.matrix[free[:25]], context.data.matrix[free]
    )
    assert np.corrcoef(-ours, utilities[0, free[:25]])[0, 1] > 0.999


@pytest.mark.parametrize("table", [people(150), with_towns(people(150))], ids=["dense", "sparse"])
def test_variance_reduction_agrees_with_inverting_the_fisher_information_anew(table):
    context = round_of(table)
    matrix, free = dense(context.data.matrix).astype(float), np.flatnonzero(context.free)
    chances = expit(matrix @ context.model.linear.weights)
    curvature = chances * (1 - chances)

    def variance(rows):
        fisher = (matrix[rows].T * curvature[rows]) @ matrix[rows] + np.diag([1.0] * (matrix.shape[1] - 1) + [0])
        slopes = matrix[free] * curvature[free, None]
        return ((slopes @ np.linalg.inv(fisher)) * slopes).sum(axis=1).mean()

    taken = list(context.rows_in(TRAINING))
    falls = look_ahead.Variances(
        surrogates(context, context.data.matrix)[0], context.data.matrix[free], context.data.matrix[free]
    ).falls()
    assert falls == pytest.approx([variance(taken) - variance([*taken, row]) for row in free], rel=1e-3)
    for pick in look_ahead.variance_reduction(context, 5):
        assert pick == min(set(free) - set(taken), key=lambda row: variance([*taken, row]))
        taken.append(pick)


@pytest.mark.parametrize(
    ("learner", "metric", "their_gap", "seed_rows", "slack"),
    [
        ("logistic", "demographic_parity", demographic_parity_difference, 60, 1e-6),
        ("logistic", "demographic_parity", demographic_parity_difference, 600, 0.004),  # the closed form alone
        (GaussianNB(), "equalized_odds", equalized_odds_difference, 60, 1e-6),
    ],
    ids=["logistic", "closed form", "any learner"],
)
def test_fal_agrees_with_retraining(learner, metric, their_gap, seed_rows, slack):
    context = round_of(people(700), seed_rows, learner=learner, metric=metric, validation=people(300, seed=1))
    rows, sample = uncertainty.entropy(context, 6), context.validation
    chances, own = context.model.predict_proba(context.data.matrix), EXACT if learner == "logistic" else learner

    def gap(row, label):
        decisions = retrained(context, row, label, own).predict(sample.matrix[:, :-1])
        return their_gap(sample.labels, decisions, sensitive_features=sample.groups)

    expected = [sum(chances[row, label] * gap(row, label) for label in (0, 1)) for row in rows]
    assert np.ptp(expected) > 0
    assert look_ahead.expected_gaps(context, rows) == pytest.approx(expected, abs=slack)


@pytest.mark.parametrize("strategy", ["decoupled", "entropy"], ids=["kept models", "fresh models"])
def test_decoupled_picks_rows_on_which_the_groups_models_differ(strategy):
    context = round_of(people(600), 100, strategy=strategy, disagreement=0.15)
    features, _, free = arrays(context)
    training = context.rows_in(TRAINING)
    first, second = (
        clone(EXACT).fit(features[rows], context.labels[rows]).predict_proba(features)[:, 1]
        for rows in (training[context.data.groups[training] == group] for group in (0, 1))
    )
    differences = np.abs(first - second)
    disputed = int((differences[free] > 0.151).sum())
    assert 10 < disputed < 300
    assert differences[disagreement.decoupled(context, 10)].min() > 0.149
    assert (differences[disagreement.decoupled(context, disputed + 50)] > 0.151).sum() == disputed


@pytest.mark.parametrize("strategy", ["fal", "decoupled"])
def test_the_baselines_postpone_only_when_asked(strategy):
    table, answers = hide(people())
    for postponing in (False, True):
        campaign = fairloop.Campaign(
            table, **SETTINGS, strategy=strategy, postponing=postponing, budget=30, metric="equal_opportunity",
            validation=people(300, seed=1),
        )  # fmt: skip
        play(campaign, answers)
        labels = campaign.labels()
        trained_on = labels[labels["batch"].notna() & (labels["use"] == "training")]
        assert set(trained_on["label"]) == ({"yes"} if postponing else {"yes", "no"})
