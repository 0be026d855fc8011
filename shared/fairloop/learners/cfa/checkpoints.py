"""Which weights to keep: averaging across epochs, its fairness gate, and the choice on validation data."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from statistics import median

from fairloop.learners.cfa.scores import Scores
from fairloop.learners.cfa.settings import Settings
from fairloop.pytorch import Weights, nn


@dataclass(frozen=True)
class Checkpoint:
    epoch: int
    averaged: int  # the epochs in the average; 0 for one epoch's own weights
    weights: Weights
    validation: Scores

    @property
    def merit(self) -> float:
        return self.validation.mean + self.validation.worst


class Checkpoints:
    """Watches a training run and never changes it, so several can watch one."""

    def __init__(self, settings: Settings, validate: Callable[[nn.Module], Scores]) -> None:
        self._settings, self._validate = settings, validate
        self._worsts: list[float] = []
        self._average: nn.Module | None = None
        self._averaged = 0
        self._kept: dict[bool, Checkpoint] = {}  # by whether it is an average

    @property
    def chosen(self) -> Checkpoint:
        """With no average, the weights of one epoch."""
        alone, average = self._kept[False], self._kept.get(True)
        return alone if average is None or (self._settings.keep == "best" and alone.merit > average.merit) else average

    def observe(self, epoch: int, network: nn.Module, validation: Scores) -> bool:
        """Take the network as it is after `epoch`. Returns whether it went into the average."""
        self._offer(epoch, 0, network, validation)
        if not self._admits(epoch, validation.worst):
            return False
        if self._average is None:
            self._average = deepcopy(network)
        else:
            self._blend(self._average.state_dict(), network.state_dict())
            validation = self._validate(self._average)  # good checkpoints do not make sure of a good average
        self._averaged += 1
        self._offer(epoch, self._averaged, self._average, validation)
        return True

    def _admits(self, epoch: int, worst: float) -> bool:
        settings = self._settings
        self._worsts.append(worst)
        if settings.averaging == "none" or epoch <= settings.average_from * settings.epochs:
            return False
        gate = median(self._worsts) if settings.gate is None else settings.gate
        return settings.averaging == "ema" or worst >= gate

    def _blend(self, average: Weights, latest: Weights) -> None:
        once_each = {tensor.data_ptr(): name for name, tensor in average.items()}  # tied weights have several names
        for name in once_each.values():
            if average[name].is_floating_point():
                average[name].lerp_(latest[name], 1 - self._settings.decay)
            else:
                average[name].copy_(latest[name])

    def _offer(self, epoch: int, averaged: int, network: nn.Module, validation: Scores) -> None:
        new, kept = (
            Checkpoint(epoch, averaged, deepcopy(network.state_dict()), validation),
            self._kept.get(averaged > 0),
        )
        if kept is None or self._settings.keep == "last" or new.merit >= kept.merit:
            self._kept[averaged > 0] = new
