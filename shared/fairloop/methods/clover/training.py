"""The outer loop, and the choice of a checkpoint on the validation users."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairloop.errors import InputError
from fairloop.methods.clover.adam import Adam
from fairloop.methods.clover.adversaries import Adversaries, outer_losses
from fairloop.methods.clover.network import WIDTH, Network, for_each, rating_loss
from fairloop.methods.clover.tasks import Problem, Tasks
from fairloop.progress import Progress, silent
from fairloop.pytorch import Tensor, seeded, torch

_MAX_GRADIENT = 10.0
Losses = Callable[[Network, Adversaries, Tasks], tuple[Tensor, Tensor | None]]


@dataclass(frozen=True)
class Fitted:
    network: Network
    epoch: int
    history: list[dict[str, float]]  # each `epoch`, with its `loss`, `suspicion` and `mae` on the validation users


def _gradients(loss: Tensor, of: Adam) -> list[Tensor]:
    return [
        each.clamp(-_MAX_GRADIENT, _MAX_GRADIENT) for each in torch.autograd.grad(loss, of.weights, retain_graph=True)
    ]


class Trainer:
    def __init__(self, problem: Problem, losses: Losses = outer_losses) -> None:
        self.problem, self.settings, self._losses = problem, problem.settings, losses
        ratings, settings = problem.ratings, problem.settings
        sizes = np.bincount(ratings.groups.codes[problem.split.training], minlength=len(ratings.groups.names))
        shares, levels = torch.tensor(sizes / sizes.sum(), dtype=torch.float32), len(ratings.scale)
        with seeded(settings.seed):
            tokens = torch.as_tensor(problem.item_tokens)
            self.network = Network(problem.user_fields, problem.item_fields, tokens, levels, settings)
            self.adversaries = Adversaries(shares, levels, settings)
        self._adam = Adam(self.network.to(problem.device).parameters())
        self._adversary_adam = Adam(self.adversaries.to(problem.device).parameters())
        self._random = np.random.default_rng([settings.seed, 1])

    def run_epoch(self, done: int) -> None:
        settings = self.settings
        cooling = (1 + math.cos(math.pi * done / settings.epochs)) / 2 if settings.annealing else 1
        rate = settings.learning_rate * cooling
        for tasks in self.problem.epoch(self._random):
            own, rival = self._losses(self.network, self.adversaries, tasks)
            gradients = _gradients(own, self._adam)  # both are taken before either side moves
            if rival is not None:
                self._adversary_adam.step(_gradients(rival, self._adversary_adam), rate * settings.adversary_speed)
            self._adam.step(gradients, rate)
            self._prune(rate)

    @torch.no_grad()
    def _prune(self, rate: float) -> None:
        """A group-lasso step. Adam moves a row by rate * sqrt(WIDTH) under a steady gradient, and far less under noise.

        So a profile value that says nothing about ratings ends at exactly zero, where it cannot give a group away.
        """
        table = self.network.user_table
        pull = self.settings.pruning * rate * math.sqrt(WIDTH)
        table.mul_((1 - pull / table.norm(dim=1, keepdim=True).clamp(min=1e-12)).clamp(min=0))

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        network, adversaries, problem = self.network, self.adversaries, self.problem
        scale = torch.tensor(problem.ratings.scale, dtype=torch.float32, device=problem.device)
        totals = {"loss": 0.0, "suspicion": 0.0, "mae": 0.0}
        for tasks in problem.batches(problem.split.validation):
            output = network.predict(network.adapt(tasks.profiles, tasks.support), tasks.profiles, tasks.query)
            errors = scale[network.decide(output.logits)] - scale[tasks.query.levels]
            totals["loss"] += float(rating_loss(output, tasks.query).sum())
            totals["mae"] += float(errors.abs().mean(1).sum())
            if self.settings.adversarial:
                guesses = adversaries.guesses(for_each(adversaries.layers, len(tasks.users)), output, tasks.query)
                totals["suspicion"] += float(adversaries.suspicion(guesses).sum())
        return {name: total / len(problem.split.validation) for name, total in totals.items()}


def fit(problem: Problem, progress: Progress = silent, stage: str = "Epochs") -> Fitted:
    """Keep the epoch whose rating loss and suspicion, on the validation users, have the least sum."""
    trainer = Trainer(problem)
    history: list[dict[str, float]] = []
    lowest, chosen, best = math.inf, 0, {}
    for done in range(problem.settings.epochs):
        trainer.run_epoch(done)
        record = {"epoch": done + 1} | trainer.validate()
        history.append(record)
        if (score := record["loss"] + record["suspicion"]) < lowest:
            lowest, chosen = score, done + 1
            best = {name: tensor.clone() for name, tensor in trainer.network.state_dict().items()}
        progress(stage, done + 1, problem.settings.epochs)
    if not best:
        raise InputError("Training diverged: no epoch had a finite loss. Lower `inner_rate` or `learning_rate`.")
    trainer.network.load_state_dict(best)
    return Fitted(trainer.network, chosen, history)
