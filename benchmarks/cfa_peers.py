"""The attack and the training loop beside other libraries, on one thread: CPU time, and what each attack leaves.

Needs `pip install foolbox && pip install --no-deps torchattacks`, and the data that `make benchmark-cfa` fetches.
"""

import json
import time
from collections.abc import Callable
from typing import Any

import foolbox
import numpy as np
import torch
import torchattacks
from art.attacks.evasion import AutoProjectedGradientDescent, ProjectedGradientDescent
from art.defences.trainer import AdversarialTrainerMadryPGD
from art.estimators.classification import PyTorchClassifier

from benchmarks import fashion
from benchmarks.cfa import examples
from benchmarks.fashion import EPSILON
from fairloop.cli.output import print_table
from fairloop.learners.cfa.attack import Threat, cross_entropy
from fairloop.learners.cfa.networks import mlp
from fairloop.learners.cfa.scores import measure
from fairloop.learners.cfa.settings import Settings
from fairloop.learners.cfa.training import Trainer
from fairloop.methods import cfa


def timed(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        started, result = time.process_time(), work()
        times.append(time.process_time() - started)
    return min(times), result


def in_toolbox(network: torch.nn.Module) -> PyTorchClassifier:
    optimiser = torch.optim.SGD(network.parameters(), lr=0.05, momentum=0.9, weight_decay=0.0005)
    loss = torch.nn.CrossEntropyLoss()
    return PyTorchClassifier(network, loss, (28, 28), 10, optimiser, clip_values=(0, 1), device_type="cpu")


def main() -> None:
    torch.set_num_threads(1)
    training, held = fashion.draw(0, 5_000, 2_000)
    network = cfa.train(*training, epsilon=EPSILON, epochs=8, device="cpu").network
    rows, threat, toolbox = examples(*held), Threat(EPSILON), in_toolbox(network)
    images, labels = rows.inputs.numpy(), rows.labels.numpy()
    shared = {"eps": EPSILON, "eps_step": EPSILON / 4, "batch_size": 256, "verbose": False}

    def ours(**options: Any) -> float:
        return measure(network, rows, threat, **options).robust.sum() / len(rows)

    def theirs(attack: Any) -> float:
        return np.mean(toolbox.predict(attack.generate(images, labels)).argmax(axis=1) == labels)

    def with_foolbox() -> float:
        attack, model = (
            foolbox.attacks.LinfPGD(rel_stepsize=0.25, steps=20),
            foolbox.PyTorchModel(network.eval(), (0, 1), "cpu"),
        )
        batches = zip(rows.inputs.split(256), rows.labels.split(256), strict=True)
        return 1 - torch.cat([attack(model, *batch, epsilons=EPSILON)[2] for batch in batches]).float().mean().item()

    def with_torchattacks() -> float:
        attack = torchattacks.PGD(network, eps=EPSILON, alpha=EPSILON / 4, steps=20)
        batches = zip(rows.inputs.split(256), rows.labels.split(256), strict=True)
        return np.mean(torch.cat([network(attack(*batch)).argmax(1) for batch in batches]).numpy() == labels)

    def bare_passes() -> None:
        for batch in rows.inputs.split(256):
            batch = batch.detach().requires_grad_()
            for _ in range(20):
                torch.autograd.grad(network(batch).sum(), batch)

    attacks = {
        "Fairloop PGD-20": timed(lambda: ours(losses=[cross_entropy])),
        "ART PGD-20": timed(
            lambda: theirs(ProjectedGradientDescent(toolbox, max_iter=20, num_random_init=1, **shared))
        ),
        "Foolbox PGD-20": timed(with_foolbox),
        "Torchattacks PGD-20": timed(with_torchattacks),
        "Fairloop evaluate (both losses)": timed(ours),
    }
    for loss in ("cross_entropy", "difference_logits_ratio"):
        auto = AutoProjectedGradientDescent(
            toolbox, max_iter=100, nb_random_init=1, loss_type=loss, **shared | {"eps_step": 2 * EPSILON}
        )
        attacks[f"ART Auto-PGD-100, {loss}"] = timed(lambda auto=auto: theirs(auto), repeats=1)
    print_table(
        ["attack", "seconds", "accuracy left"],
        [(name, f"{seconds:.2f}", f"{left:.4f}") for name, (seconds, left) in attacks.items()],
    )

    def our_epoch(**changes: Any) -> None:
        Trainer(mlp((28, 28), 10), rows, 10, threat, Settings(batch_size=128, **changes)).run_epoch()

    def their_epoch() -> None:
        options = {"nb_epochs": 1, "batch_size": 128, "eps": EPSILON, "eps_step": EPSILON / 4, "max_iter": 10}
        AdversarialTrainerMadryPGD(in_toolbox(mlp((28, 28), 10)), **options).fit(images, np.eye(10)[labels])

    epochs = {
        "Fairloop": timed(our_epoch)[0],
        "Fairloop, bfloat16": timed(lambda: our_epoch(bfloat16=True))[0],
        "ART": timed(their_epoch)[0],
    }
    print_table(["an epoch of training", "seconds"], [(name, f"{seconds:.2f}") for name, seconds in epochs.items()])
    ratios = {
        "attack_against_art": attacks["ART PGD-20"][0] / attacks["Fairloop PGD-20"][0],
        "attack_against_foolbox": attacks["Foolbox PGD-20"][0] / attacks["Fairloop PGD-20"][0],
        "attack_against_torchattacks": attacks["Torchattacks PGD-20"][0] / attacks["Fairloop PGD-20"][0],
        "attack_against_bare_passes": timed(bare_passes)[0] / attacks["Fairloop PGD-20"][0],
        "epoch_against_art": epochs["ART"] / epochs["Fairloop"],
        "bfloat16_epoch_against_art": epochs["ART"] / epochs["Fairloop, bfloat16"],
    }
    print(json.dumps({name: round(ratio, 2) for name, ratio in ratios.items()}))


if __name__ == "__main__":
    main()
