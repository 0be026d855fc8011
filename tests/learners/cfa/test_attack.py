"""The attack, against the Adversarial Robustness Toolbox and against the exact answer for linear models."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("torch")

import torch
from sklearn.datasets import load_digits
from sklearn.metrics import recall_score
from torch import nn

from fairloop.learners.cfa.attack import Threat, divergence, pgd, random_start, withstands
from fairloop.learners.cfa.kernels import quick_products
from fairloop.learners.cfa.scores import Examples, Scores, measure
from fairloop.methods import cfa
from fairloop.methods.cfa.results import evaluation

EPSILON = 0.1


@pytest.fixture(scope="module")
def digits():
    images, labels = load_digits(return_X_y=True)
    images = (images / 16).astype(np.float32)
    model = cfa.train(images[:1000], labels[:1000], epsilon=EPSILON, epochs=6, steps=3, device="cpu")
    return model, images[1000:1400], labels[1000:1400]


@pytest.fixture(scope="module")
def toolbox(digits):
    from art.attacks.evasion import ProjectedGradientDescent
    from art.estimators.classification import PyTorchClassifier

    loss = nn.CrossEntropyLoss(reduction="sum")
    classifier = PyTorchClassifier(digits[0].network, loss, (64,), 10, clip_values=(0, 1), device_type="cpu")
    return lambda **options: ProjectedGradientDescent(
        classifier, eps=EPSILON, eps_step=EPSILON / 4, batch_size=400, verbose=False, **options
    )


@pytest.mark.parametrize("masked", [False, True])
def test_pgd_reaches_the_same_points_as_the_toolbox(digits, toolbox, masked):
    model, images, labels = digits
    mask = np.arange(64) % 3 > 0 if masked else np.ones(64, dtype=bool)
    theirs = toolbox(max_iter=10).generate(images, labels, mask=mask.astype(np.float32))
    inputs = torch.tensor(images)
    box = Threat(EPSILON, movable=torch.tensor(mask)).box(inputs)
    ours = pgd(model.network, inputs, torch.tensor(labels), box, steps=10, step_size=EPSILON / 4).numpy()
    assert np.abs(ours - images).max() == pytest.approx(EPSILON, abs=1e-6)
    # Rounding can flip the sign of a gradient near zero, which sends that row another way.
    assert (np.abs(ours - theirs).max(axis=1) < 1e-5).mean() > 0.98


def test_evaluation_is_at_least_as_strict_as_the_toolbox(digits, toolbox):
    model, images, labels = digits
    theirs = recall_score(labels, model.predict(toolbox(max_iter=20).generate(images, labels)), average="macro")
    scores = model.evaluate(images, labels)
    assert theirs - 0.08 < scores["robust"]["mean"] <= theirs < scores["clean"]["mean"] - 0.1
    clean = recall_score(labels, model.predict(images), average=None)
    assert [each["clean"] for each in scores["classes"]] == pytest.approx(clean)
    assert scores["clean"]["worst_class"] == clean.argmin()


@given(seed=st.integers(0, 1000), epsilon=st.floats(0.01, 0.3), scale=st.sampled_from([1, 1e4]), bounded=st.booleans())
def test_a_linear_model_gets_its_exact_robust_accuracy(seed, epsilon, scale, bounded):
    """At the larger scale the softmax saturates, and cross-entropy alone would find nothing."""
    torch.manual_seed(seed)
    inputs, movable, network = torch.rand(300, 6), torch.rand(6) < 0.7, nn.Linear(6, 2).requires_grad_(False)
    network.weight *= scale
    network.bias.copy_(-network.weight.sum(1) / 2)
    labels = network(inputs + 0.1 * torch.randn(300, 6)).argmax(1)
    towards_the_other = (network.weight[1 - labels] - network.weight[labels]).sign()
    worst = inputs + epsilon * movable * towards_the_other
    holds = network(worst.clamp(0, 1) if bounded else worst).argmax(1) == labels
    scores = measure(network, Examples(inputs, labels), Threat(epsilon, (0, 1) if bounded else None, movable))
    assert scores.robust.tolist() == labels[holds].bincount(minlength=2).tolist()


@given(seed=st.integers(0, 1000))
def test_an_attack_keeps_to_each_rows_radius_and_leaves_the_network_alone(seed):
    torch.manual_seed(seed)
    network = nn.Sequential(nn.Flatten(), nn.Linear(12, 8), nn.BatchNorm1d(8), nn.Dropout().eval(), nn.Linear(8, 3))
    before = {name: value.clone() for name, value in network.state_dict().items()}
    inputs, radii, threat = torch.rand(9, 3, 4), torch.rand(9) / 4, Threat(0.1, movable=torch.rand(3, 4) < 0.5)
    start, clean = random_start(inputs, threat, radii), torch.randn(9, 3).log_softmax(1)
    points = pgd(network, start, clean, threat.box(inputs, radii), steps=3, step_size=0.2, loss=divergence)
    assert ((points - inputs).abs() <= radii.view(9, 1, 1) * threat.movable + 1e-6).all()
    assert 0 <= points.min() <= points.max() <= 1
    assert all(value.equal(before[name]) for name, value in network.state_dict().items())
    assert all(weight.grad is None for weight in network.parameters())
    assert (network[2].training, network[3].training) == (True, False)


@pytest.mark.parametrize("steps", [3, 40])
def test_leaving_the_attack_early_changes_no_verdict(digits, steps):
    model, images, labels = digits
    inputs, labels, threat = torch.tensor(images), torch.tensor(labels), Threat(EPSILON)
    torch.manual_seed(0)
    points = random_start(inputs, threat).clamp(*threat.box(inputs))
    expected = model.network(points).argmax(1) == labels
    for _ in range(steps):
        points = pgd(model.network, points, labels, threat.box(inputs), steps=1, step_size=threat.step_size(steps))
        expected &= model.network(points).argmax(1) == labels
    torch.manual_seed(0)
    assert withstands(model.network, inputs, labels, threat, steps=steps).equal(expected)
    assert 0.2 < expected.float().mean() < 0.9


@pytest.mark.parametrize("shape", [(33, 256), (3, 11, 256)])
def test_wide_layers_give_the_same_logits_and_input_gradients(shape):
    torch.manual_seed(0)
    layers = nn.Linear(256, 256), nn.ReLU(), nn.utils.parametrizations.weight_norm(nn.Linear(256, 256))
    network, inputs = nn.Sequential(*layers, nn.Linear(256, 128, bias=False)), torch.rand(shape, requires_grad=True)
    with quick_products(network):
        quick = network(inputs)
    found = [(logits, torch.autograd.grad(logits.square().sum(), inputs)) for logits in (quick, network(inputs))]
    torch.testing.assert_close(*found)


def test_classes_count_by_their_own_size_and_an_absent_one_is_undefined():
    scores = evaluation(Scores(np.array([90, 0, 10]), np.array([90, 0, 5]), np.array([81, 0, 1])), "abc", 0.1, 20)
    assert (scores["robust"]["mean"], scores["robust"]["worst"], scores["robust"]["worst_class"]) == (0.5, 0.1, "c")
    assert scores["classes"][1]["robust"] is None


def test_the_interval_for_the_worst_class_covers_it_when_classes_tie():
    random, rows = np.random.default_rng(0), np.full(10, 100)
    draws = random.binomial(100, 0.5, (300, 10))
    intervals = [evaluation(Scores(rows, hits, hits), range(10), 0.1, 20)["robust"]["worst_interval"] for hits in draws]
    assert np.mean([low <= 0.5 <= high for low, high in intervals]) >= 0.95
