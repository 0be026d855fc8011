"""Accuracy for each class, on clean inputs and under attack."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from fairloop.arrays import Array
from fairloop.learners.cfa.attack import Loss, Threat, cross_entropy, evaluating, margin, withstands
from fairloop.pytorch import Tensor, nn, seeded, torch

ATTACK_STEPS = 20
_MIN_BATCH, _MAX_BATCH, _BATCH_VALUES = 256, 2048, 200_000


@dataclass(frozen=True)
class Examples:
    inputs: Tensor
    labels: Tensor  # class codes

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Array | Tensor) -> "Examples":
        return Examples(self.inputs[rows], self.labels[rows])


@dataclass(frozen=True)
class Scores:
    """Counts for each class. A class with no rows has no accuracy, and is left out of the mean and the worst."""

    rows: Array
    clean: Array
    robust: Array

    def accuracies(self, hits: Array) -> Array:
        return np.asarray(hits / np.where(self.rows > 0, self.rows, np.nan))

    @property
    def mean(self) -> float:
        return float(np.nanmean(self.accuracies(self.robust)))

    @property
    def worst(self) -> float:
        return float(np.nanmin(self.accuracies(self.robust)))


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def _batch_size(inputs: Tensor) -> int:
    """Small inputs go many at a time, or PyTorch's cost for each call would outweigh the arithmetic."""
    return min(_MAX_BATCH, max(_MIN_BATCH, _BATCH_VALUES // prod(inputs.shape[1:])))


def logits_of(network: nn.Module, inputs: Tensor) -> Tensor:
    device = device_of(network)
    with evaluating(network), torch.no_grad():
        return torch.cat([network(batch.to(device)).cpu() for batch in torch.split(inputs, _batch_size(inputs))])


def measure(
    network: nn.Module,
    examples: Examples,
    threat: Threat,
    *,
    steps: int = ATTACK_STEPS,
    losses: Sequence[Loss] = (cross_entropy, margin),
    seed: int = 0,
) -> Scores:
    """A row is robust if it is classified correctly as it is, and throughout one attack on each loss."""
    logits, labels, device = logits_of(network, examples.inputs), examples.labels, device_of(network)
    clean = (logits.argmax(1) == labels) & logits.isfinite().all(1)
    robust = clean.clone()
    with seeded(seed):
        for loss in losses:
            for rows in torch.split(robust.nonzero()[:, 0], _batch_size(examples.inputs)) if robust.any() else ():
                inputs, targets = examples.inputs[rows].to(device), labels[rows].to(device)
                robust[rows] = withstands(network, inputs, targets, threat, steps=steps, loss=loss).cpu()
    return Scores(
        *(part.bincount(minlength=logits.shape[1]).numpy() for part in (labels, labels[clean], labels[robust]))
    )
