"""Projected gradient descent (Madry et al., 2018) inside a box around each input."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil

from fairloop.learners.cfa.kernels import quick_products
from fairloop.pytorch import Tensor, nn, torch

Loss = Callable[[Tensor, Tensor], Tensor]  # of logits and targets, summed over the batch
_ROW_BLOCK = 16  # oneDNN compiles a product for each number of rows, so few numbers should occur


@dataclass(frozen=True)
class Threat:
    """What an attacker may do: move each value that `movable` marks by up to `epsilon`, within `bounds`."""

    epsilon: float
    bounds: tuple[float, float] | None = (0.0, 1.0)
    movable: Tensor | None = None  # true or false for each value of one input; None is all

    def reach(self, inputs: Tensor, radii: Tensor | None = None) -> Tensor | float:
        """`radii` gives each input its own epsilon."""
        return self.epsilon if radii is None else radii.view(-1, *[1] * (inputs.dim() - 1))

    def box(self, inputs: Tensor, radii: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The lowest and highest allowed inputs."""
        reach = self.reach(inputs, radii)
        if self.movable is not None:
            reach = reach * self.movable.to(inputs)
        low, high = inputs - reach, inputs + reach
        return (low.clamp_(*self.bounds), high.clamp_(*self.bounds)) if self.bounds else (low, high)

    def step_size(self, steps: int) -> float:
        """A quarter of epsilon, or more when so few steps would not cross the box."""
        return self.epsilon * max(0.25, 2.5 / steps)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits, labels, reduction="sum")


def margin(logits: Tensor, labels: Tensor) -> Tensor:
    """The best wrong logit's lead (Carlini and Wagner, 2017). Its gradient survives a saturated softmax."""
    true = labels[:, None]
    return logits.scatter(1, true, -torch.inf).amax(1).sum() - logits.gather(1, true).sum()


def divergence(logits: Tensor, clean_log_probabilities: Tensor) -> Tensor:
    return nn.functional.kl_div(logits.log_softmax(1), clean_log_probabilities, reduction="sum", log_target=True)


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """No dropout, and no change to batch-norm statistics. Each layer gets its own mode back."""
    training = [layer for layer in network.modules() if layer.training]
    for layer in training:
        layer.training = False
    try:
        yield
    finally:
        for layer in training:
            layer.training = True


def random_start(inputs: Tensor, threat: Threat, radii: Tensor | None = None) -> Tensor:
    return torch.empty_like(inputs).uniform_(-1, 1).mul_(threat.reach(inputs, radii)).add_(inputs)


def _gradient(network: nn.Module, points: Tensor, targets: Tensor, loss: Loss) -> tuple[Tensor, Tensor]:
    with torch.enable_grad():
        points = points.detach().requires_grad_()
        logits = network(points).float()
        return torch.autograd.grad(loss(logits, targets), points)[0], logits.detach()


def pgd(
    network: nn.Module,
    start: Tensor,
    targets: Tensor,
    box: tuple[Tensor, Tensor],
    *,
    steps: int,
    step_size: float,
    loss: Loss = cross_entropy,
) -> Tensor:
    """The inputs after so many signed gradient steps up the loss."""
    points = start.clamp(*box)
    with evaluating(network):
        for _ in range(steps):
            points.add_(_gradient(network, points, targets, loss)[0].sign(), alpha=step_size).clamp_(*box)
    return points


def withstands(
    network: nn.Module, inputs: Tensor, labels: Tensor, threat: Threat, *, steps: int, loss: Loss = cross_entropy
) -> Tensor:
    """Whether each input is classified correctly at every step of an attack from a random start.

    An input leaves the attack when it falls, or when it is back where it was two steps ago and can only repeat itself.
    """
    low, high = threat.box(inputs)
    points = earlier = random_start(inputs, threat).clamp_(low, high)
    places = torch.arange(len(inputs), device=inputs.device)
    standing = torch.ones_like(labels, dtype=torch.bool)
    step_size = threat.step_size(steps)
    with evaluating(network), quick_products(network):
        for step in range(steps):
            gradient, logits = _gradient(network, points, labels, loss)
            standing[places] = going = standing[places] & (logits.argmax(1) == labels)
            moved = torch.add(points, gradient.sign(), alpha=step_size).clamp_(low, high)
            if step * step_size >= 2 * threat.epsilon:  # few repeat before they can have crossed the box
                going &= (moved - earlier).abs_().flatten(1).amax(1) != 0
            points, earlier = moved, points
            left = _ROW_BLOCK * ceil(int(going.sum()) / _ROW_BLOCK)
            if not left:
                return standing
            if left < 0.95 * len(places):  # enough have left to be worth a copy
                kept = going.argsort(descending=True, stable=True)[:left]
                points, earlier, low, high, labels, places = (
                    part.index_select(0, kept) for part in (points, earlier, low, high, labels, places)
                )
        with torch.no_grad():
            standing[places] &= network(points).argmax(1) == labels
    return standing
