"""Adversarial training, with each class's radius, regulariser and weight set from its last epoch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypedDict

from fairloop.errors import InputError
from fairloop.learners.cfa.attack import Threat, cross_entropy, divergence, evaluating, pgd, random_start
from fairloop.learners.cfa.checkpoints import Checkpoint, Checkpoints
from fairloop.learners.cfa.scores import Examples, Scores, device_of, measure
from fairloop.learners.cfa.settings import Settings
from fairloop.progress import Progress, silent
from fairloop.pytorch import Tensor, nn, torch

# isort: split
from torch.optim.sgd import sgd

_MOMENTUM = 0.9
_CROP_PADDING = 4


@dataclass(frozen=True)
class Calibration:
    """A value for each class."""

    radii: Tensor
    betas: Tensor
    weights: Tensor


class EpochRecord(TypedDict):
    epoch: int
    loss: float
    mean: float  # this and `worst` are robust accuracies on the validation rows
    worst: float
    averaged: bool
    radii: list[float]  # this and the rest have a value for each class
    betas: list[float]
    weights: list[float]
    training_accuracy: list[float]


def trades_losses(clean_logits: Tensor, attacked_logits: Tensor, labels: Tensor, betas: Tensor) -> Tensor:
    """TRADES (Zhang et al., 2019) for each row, over 1 + beta so that beta does not also weigh the class."""
    clean, attacked = clean_logits.log_softmax(1), attacked_logits.log_softmax(1)
    apart = nn.functional.kl_div(attacked, clean, reduction="none", log_target=True).sum(1)
    return (nn.functional.nll_loss(clean, labels, reduction="none") + betas * apart) / (1 + betas)


def crop_and_flip(images: Tensor) -> Tensor:
    """Shift each image by up to four pixels, reflecting its edges, and mirror half of them."""
    count, height, width = len(images), *images.shape[-2:]
    padded = nn.functional.pad(images.view(count, -1, height, width), [_CROP_PADDING] * 4, mode="reflect")
    top, left = torch.randint(2 * _CROP_PADDING + 1, (2, count, 1))
    across = torch.arange(width)
    rows, columns = top + torch.arange(height), left + torch.where(torch.rand(count, 1) < 0.5, across, across.flip(0))
    crops = padded[torch.arange(count)[:, None, None], :, rows[:, :, None], columns[:, None, :]]
    return crops.permute(0, 3, 1, 2).reshape(images.shape).contiguous()


class Trainer:
    """Trains `network` in place, an epoch at a time."""

    def __init__(
        self, network: nn.Module, examples: Examples, classes: int, threat: Threat, settings: Settings
    ) -> None:
        self.network, self.examples, self.threat, self.settings = network.train(), examples, threat, settings
        self.device = device_of(network)
        self.epoch = 0
        self.sizes = examples.labels.bincount(minlength=classes).float().to(self.device)
        ones = torch.ones_like(self.sizes)
        self.calibration = Calibration(threat.epsilon * ones, settings.beta * ones, self._weights(ones))
        self.accuracy = torch.zeros_like(self.sizes)  # of each class, under the last epoch's training attack
        self._learned: list[Tensor] = [weight for weight in network.parameters() if weight.requires_grad]
        self._momenta: list[Tensor | None] = [torch.zeros_like(weight) for weight in self._learned]

    def run_epoch(self) -> float:
        """Returns the mean loss."""
        settings = self.settings
        hits, total = torch.zeros_like(self.sizes), torch.zeros((), device=self.device)
        # Even batches, because batch norm cannot train on a last batch of one row.
        batches = torch.randperm(len(self.examples)).tensor_split(settings.batches_in(len(self.examples)))
        for rows in batches:
            batch = self.examples.take(rows)
            inputs = crop_and_flip(batch.inputs) if settings.augment else batch.inputs
            labels = batch.labels.to(self.device)
            losses, logits = self._losses(inputs.to(self.device), labels)
            weights = self.calibration.weights[labels]
            loss = losses @ weights / weights.sum()
            self._descend(loss)
            hits += labels.bincount((logits.argmax(1) == labels).float(), minlength=len(hits))
            total += loss.detach()
        self.epoch += 1
        if not total.isfinite():
            raise InputError(f"The loss stopped being finite in epoch {self.epoch}. Lower `learning_rate`.")
        self.accuracy = hits / self.sizes.clamp(min=1)
        self._calibrate()
        return float(total) / len(batches)

    def _calibrate(self) -> None:
        settings, radii, betas = self.settings, self.calibration.radii, self.calibration.betas
        self.calibration = Calibration(
            (settings.margin_base + self.accuracy) * self.threat.epsilon if settings.ccm else radii,
            (settings.lambda2 + self.accuracy) * settings.beta if settings.ccr else betas,
            self._weights(self.accuracy),
        )

    def _weights(self, accuracy: Tensor) -> Tensor:
        """The weight of a row of each class; the mean over rows is 1."""
        if not self.settings.reweight:
            return torch.ones_like(accuracy)
        weights = 1 / (self.sizes.clamp(min=1) * (self.settings.lambda3 + accuracy))
        return weights * self.sizes.sum() / (weights @ self.sizes)

    def _descend(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self._learned, materialize_grads=True)
        with torch.no_grad():  # the function, since the SGD class takes seconds to import PyTorch's compiler
            sgd(
                self._learned, list(gradients), self._momenta, lr=self.settings.rate_in(self.epoch), momentum=_MOMENTUM,
                weight_decay=self.settings.weight_decay, dampening=0, nesterov=False, maximize=False, foreach=True,
            )  # fmt: skip

    def _losses(self, inputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's loss, and its logits under attack."""
        logits = self.network(self._attack(inputs, labels))
        if self.settings.method == "at":
            return nn.functional.cross_entropy(logits, labels, reduction="none"), logits
        return trades_losses(self.network(inputs), logits, labels, self.calibration.betas[labels]), logits

    def _attack(self, inputs: Tensor, labels: Tensor) -> Tensor:
        settings, radii = self.settings, self.calibration.radii[labels]
        box, steps = self.threat.box(inputs, radii), settings.steps
        step_size = self.threat.step_size(steps)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=settings.bfloat16):
            if settings.method == "at":
                start = random_start(inputs, self.threat, radii)
                return pgd(self.network, start, labels, box, steps=steps, step_size=step_size)
            with evaluating(self.network), torch.no_grad():
                clean = self.network(inputs).float().log_softmax(1)
            start = inputs + 0.001 * torch.randn_like(inputs)
            return pgd(self.network, start, clean, box, steps=steps, step_size=step_size, loss=divergence)


def validator(validation: Examples, threat: Threat, settings: Settings) -> Callable[[nn.Module], Scores]:
    """The measure of a checkpoint: the training attack, at the common epsilon and from the same starts each time."""
    return partial(
        measure, examples=validation, threat=threat, steps=settings.steps, losses=[cross_entropy], seed=settings.seed
    )


def fit_network(
    network: nn.Module,
    training: Examples,
    validation: Examples,
    classes: int,
    threat: Threat,
    settings: Settings,
    progress: Progress = silent,
) -> tuple[Checkpoint, list[EpochRecord]]:
    """Train in place, and leave the network at the chosen checkpoint. Returns that, and a record of each epoch."""
    trainer, validate = Trainer(network, training, classes, threat, settings), validator(validation, threat, settings)
    checkpoints, history = Checkpoints(settings, validate), []
    for epoch in range(1, settings.epochs + 1):
        used, loss = trainer.calibration, trainer.run_epoch()
        scores = validate(network)
        record = EpochRecord(
            epoch=epoch, loss=loss, mean=scores.mean, worst=scores.worst,
            averaged=checkpoints.observe(epoch, network, scores), radii=used.radii.tolist(), betas=used.betas.tolist(),
            weights=used.weights.tolist(), training_accuracy=trainer.accuracy.tolist(),
        )  # fmt: skip
        history.append(record)
        progress("Epochs", epoch, settings.epochs)
    network.load_state_dict(checkpoints.chosen.weights)
    network.eval()
    return checkpoints.chosen, history
