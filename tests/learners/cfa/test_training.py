"""Each component against its formula, and the whole against plain training."""

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from scipy.special import log_softmax, rel_entr, softmax
from torch import nn

from fairloop.errors import InputError
from fairloop.learners.cfa import training
from fairloop.learners.cfa.attack import Threat
from fairloop.learners.cfa.checkpoints import Checkpoints
from fairloop.learners.cfa.scores import Examples, Scores
from fairloop.learners.cfa.settings import Settings
from fairloop.methods import cfa

PLAIN = {"ccm": False, "ccr": False, "reweight": False, "averaging": "none"}
QUICK = {"epsilon": 0.3, "bounds": None, "epochs": 6, "steps": 3, "batch_size": 64, "device": "cpu"}


def squeezed(rows=1500, seed=0):
    """Three classes in a line: the middle one is attacked from both sides."""
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=rows)
    return random.normal(scale=0.6, size=(rows, 2)) + np.outer(labels - 1, [1.2, 0]), labels


@pytest.mark.parametrize("method", ["at", "trades"])
def test_the_defaults_lift_the_weakest_class(method):
    def mean_and_worst(seed, changes):
        model = cfa.train(*squeezed(2000, seed + 10), method=method, **QUICK | {"epochs": 12, "steps": 1} | changes)
        scores = model.evaluate(*squeezed(3000, 1), steps=5)["robust"]
        return scores["mean"], scores["worst"]

    plain, fair = (np.mean([mean_and_worst(seed, changes) for seed in range(3)], axis=0) for changes in (PLAIN, {}))
    assert fair[0] > plain[0] - 0.02
    assert fair[1] > plain[1] + 0.05


@pytest.mark.parametrize("changes", [{}, {"method": "trades"}, {"bfloat16": True}])
def test_training_gives_up_a_feature_that_an_attacker_can_flip(changes):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=900)
    inputs = (2 * labels[:, None] - 1) * np.array([1] + [0.25] * 30) + random.normal(size=(900, 31)) * [
        0.6,
        *[0.1] * 30,
    ]
    exposed, defended = (
        cfa.train(
            inputs[:600], labels[:600], **QUICK | changes | {"epsilon": epsilon, "epochs": 12, "batch_size": 24}
        ).evaluate(inputs[600:], labels[600:], epsilon=0.5)["robust"]["mean"]
        for epsilon in (1e-6, 0.5)
    )
    assert exposed < 0.2 < 0.6 < defended


@pytest.mark.parametrize("on", [None, "ccm", "ccr", "reweight"])
def test_each_switch_sets_its_own_values_from_the_last_epoch(on):
    inputs, labels = squeezed(300)
    settings = QUICK | PLAIN | {"method": "trades", "epochs": 2} | ({on: True} if on else {})
    first, second = cfa.train(inputs, labels, validation=squeezed(50, 1), **settings).training["history"]
    accuracy, sizes = np.array(first["training_accuracy"]), np.bincount(labels)
    weights = 1 / (sizes * (0.5 + accuracy)) if on == "reweight" else np.ones(3)
    assert (first["radii"], first["betas"]) == (pytest.approx([0.3] * 3), [6] * 3)
    assert second["radii"] == pytest.approx(0.3 * (0.3 + accuracy) if on == "ccm" else [0.3] * 3)
    assert second["betas"] == pytest.approx(6 * (0.5 + accuracy) if on == "ccr" else [6] * 3)
    assert second["weights"] == pytest.approx(weights / weights[labels].mean())


def test_an_epoch_is_sgd_on_the_worst_case_at_each_class_radius():
    inputs, labels = torch.randn(40, 5, generator=torch.Generator().manual_seed(0)), torch.arange(40) % 2
    torch.manual_seed(0)
    ours, theirs = nn.Linear(5, 2), nn.Linear(5, 2)
    theirs.load_state_dict(ours.state_dict())
    trainer = training.Trainer(ours, Examples(inputs, labels), 2, Threat(0.2, None), Settings(epochs=4, batch_size=40))
    velocities = [torch.zeros_like(weight) for weight in theirs.parameters()]
    radii, weights = torch.full([2], 0.2), torch.ones(2)
    for rate in (0.05, 0.05, 0.005, 0.0005):
        trainer.run_epoch()
        logits = theirs(inputs + radii[labels, None] * (theirs.weight[1 - labels] - theirs.weight[labels]).sign())
        theirs.zero_grad()
        nn.functional.cross_entropy(logits, labels, weight=weights).backward()
        for weight, velocity in zip(theirs.parameters(), velocities, strict=True):
            weight.data -= rate * velocity.mul_(0.9).add_(weight.grad + 0.0005 * weight.data)
        accuracy = (logits.argmax(1) == labels).view(20, 2).float().mean(0)
        radii, weights = 0.2 * (0.5 + accuracy), 1 / (0.5 + accuracy)
        torch.testing.assert_close(ours.weight, theirs.weight)


def test_the_trades_loss_follows_its_formula_with_gradients_through_both_sides():
    random = np.random.default_rng(0)
    clean, attacked, labels, betas = *random.normal(size=(2, 5, 3)), random.integers(3, size=5), 6 * random.random(5)
    apart = rel_entr(softmax(clean, axis=1), softmax(attacked, axis=1)).sum(axis=1)
    expected = (betas * apart - log_softmax(clean, axis=1)[range(5), labels]) / (1 + betas)
    logits = [torch.tensor(values, requires_grad=True) for values in (clean, attacked)]
    arguments = (*logits, torch.tensor(labels), torch.tensor(betas))
    assert training.trades_losses(*arguments).tolist() == pytest.approx(expected)
    assert torch.autograd.gradcheck(training.trades_losses, arguments)


def scores_of(worst):
    return Scores(np.array([100, 100]), np.array([100, 100]), np.array([100, worst]))


def watched(worsts, average_worst=lambda _: 50, **settings):
    """The checkpoint chosen from a run in which every weight and statistic equals the epoch's number."""
    layer = nn.BatchNorm1d(1)
    network = nn.Sequential(layer, layer)  # tied weights must be averaged once
    checkpoints = Checkpoints(
        Settings(**{"epochs": len(worsts), "average_from": 0, "decay": 0.75} | settings),
        lambda average: scores_of(average_worst(average[0].weight.item())),
    )
    for epoch, worst in enumerate(worsts, 1):
        for value in network.state_dict().values():
            value.fill_(epoch)
        checkpoints.observe(epoch, network, scores_of(worst))
    chosen = checkpoints.chosen
    assert chosen.weights["0.weight"] == chosen.weights["1.running_mean"]
    return chosen.weights["0.weight"].item(), chosen.averaged


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"gate": 0.2}, (0.75 * 2 + 0.25 * 4, 2)),
        ({"gate": None}, (0.75 * (0.75 * 1 + 0.25 * 2) + 0.25 * 4, 3)),
        ({"gate": 0.9}, (2, 0)),
        ({"averaging": "ema", "gate": 0.9, "average_from": 0.5}, (0.75 * 3 + 0.25 * 4, 2)),
        ({"averaging": "none"}, (2, 0)),
        ({"averaging": "none", "keep": "last"}, (4, 0)),
    ],
)
def test_averaging_and_its_gate(settings, expected):
    assert watched([10, 30, 5, 20], **settings) == expected


def test_an_average_is_judged_by_its_own_validation_score():
    assert watched([30, 30, 30], lambda weight: 60 if weight == 1.25 else 10) == (1.25, 2)
    assert watched([30, 70, 30], averaging="ema") == (2, 0)
    assert watched([30, 70, 30], averaging="ema", keep="best_average")[1] == 3


def test_a_gate_that_never_passes_gives_the_best_epoch_and_says_so():
    model, plain = (cfa.train(*squeezed(400), **QUICK, **keeping) for keeping in ({"gate": 1}, {"averaging": "none"}))
    best = max(reversed(model.training["history"]), key=lambda epoch: epoch["mean"] + epoch["worst"])
    assert model.training["kept"] == {"epoch": best["epoch"], "averaged": 0}
    assert "gate never passed" in model.training["notes"][0]
    assert (model.probabilities(squeezed()[0]) == plain.probabilities(squeezed()[0])).all()


def test_a_seed_repeats_a_run_and_the_callers_generator_is_untouched():
    inputs, labels = squeezed(200)
    state = torch.get_rng_state()
    first, again, other = (cfa.train(inputs, labels, seed=seed, **QUICK).probabilities(inputs) for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()
    assert torch.get_rng_state().equal(state)


def test_a_run_that_diverges_says_what_to_change():
    with pytest.raises(InputError, match="Lower `learning_rate`"):
        cfa.train(*squeezed(400), learning_rate=1e6, **QUICK)


def test_augmenting_only_shifts_and_mirrors():
    torch.manual_seed(0)
    images = torch.rand(30, 3, 6, 7)
    padded = np.pad(images.numpy(), [(0, 0), (0, 0), (4, 4), (4, 4)], mode="reflect")
    moves = [(top, left, way) for top in range(9) for left in range(9) for way in (1, -1)]
    found = [
        next(((t, s, way) for t, s, way in moves if (source[:, t : t + 6, s : s + 7][..., ::way] == crop).all()), None)
        for source, crop in zip(padded, training.crop_and_flip(images).numpy(), strict=True)
    ]
    assert None not in found
    assert len(set(found)) > 20
