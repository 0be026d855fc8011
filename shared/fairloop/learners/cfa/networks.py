"""The two built-in networks, and the check that any other must pass."""

from collections.abc import Callable
from copy import deepcopy
from math import prod

from fairloop.errors import InputError, unknown
from fairloop.learners.cfa.attack import evaluating
from fairloop.pytorch import Tensor, nn

Shape = tuple[int, ...]
# A built-in's name, a module, or a function that makes one from the shape of an input and the number of classes.
Network = str | nn.Module | Callable[[Shape, int], nn.Module]


def mlp(shape: Shape, classes: int) -> nn.Sequential:
    width = prod(shape)
    first, second = (256, 128) if width > 256 else (64, 32)
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(width, first),
        nn.ReLU(),
        nn.Linear(first, second),
        nn.ReLU(),
        nn.Linear(second, classes),
    )


def cnn(shape: Shape, classes: int) -> nn.Sequential:
    if len(shape) not in (2, 3) or (len(shape) == 3 and shape[0] > 4):
        raise InputError(
            f"`cnn` reads images of (height, width) or (channels, height, width), but an input is {shape}. "
            "Put the channels first, or use `mlp`."
        )
    channels, height, width = (1, *shape)[-3:]
    return nn.Sequential(
        nn.Flatten(),
        nn.Unflatten(1, (channels, height, width)),
        nn.Conv2d(channels, 16, 5, stride=2, padding=2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * ((height + 3) // 4) * ((width + 3) // 4), 128),
        nn.ReLU(),
        nn.Linear(128, classes),
    )


BUILT_IN = {"mlp": mlp, "cnn": cnn}


def build(network: Network, shape: Shape, classes: int) -> nn.Module:
    """A module of our own to train: the caller's is copied, and so left as it was."""
    if isinstance(network, str):
        if network not in BUILT_IN:
            raise InputError(unknown("network", network, BUILT_IN))
        return BUILT_IN[network](shape, classes)
    built = deepcopy(network) if isinstance(network, nn.Module) or not callable(network) else network(shape, classes)
    if not isinstance(built, nn.Module) or next(built.parameters(), None) is None:
        raise InputError(
            "`network` must be 'mlp', 'cnn', a torch.nn.Module with weights, "
            "or a function of (shape, classes) that returns one."
        )
    return built


def count_outputs(network: nn.Module, inputs: Tensor) -> int:
    """Run a few inputs through the network, to learn whether it can be attacked and trained."""
    try:
        with evaluating(network):
            logits = network(inputs.clone().requires_grad_())
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"The network cannot read float32 inputs of shape {tuple(inputs.shape)}: {error}") from error
    if not isinstance(logits, Tensor) or logits.dim() != 2 or len(logits) != len(inputs) or logits.shape[1] < 2:
        raise InputError("The network must return one tensor of logits: a row for each input, a column for each class.")
    if (logits >= 0).all() and (logits.sum(1) - 1).abs().max() < 1e-5:
        raise InputError(
            "The network returns probabilities, which hide an attack's gradients. Remove its last softmax."
        )
    if not logits.requires_grad or not any(weight.requires_grad for weight in network.parameters()):
        raise InputError("No gradient flows through the network. Unfreeze its weights, and detach nothing.")
    return logits.shape[1]
