"""Adam, through PyTorch's function. Its class first imports PyTorch's compiler, and adds to the cost of each step."""

from collections.abc import Iterable

from fairloop.pytorch import Tensor, torch

# isort: split
from torch.optim.adam import adam


class Adam:
    def __init__(self, weights: Iterable[Tensor]) -> None:
        self.weights = list(weights)
        self._means, self._squares = ([torch.zeros_like(weight) for weight in self.weights] for _ in range(2))
        self._steps = [weight.new_zeros(()) for weight in self.weights]

    def step(self, slopes: Iterable[Tensor], rate: float) -> None:
        with torch.no_grad():
            adam(
                self.weights, [slope.contiguous() for slope in slopes], self._means, self._squares, [], self._steps,
                lr=rate, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0, amsgrad=False, maximize=False, fused=True,
            )  # fmt: skip
