"""A fresh classifier that tries to read a user's group from the adapted user embedding."""

import math

import numpy as np

from fairloop.arrays import Array
from fairloop.methods.clover.adam import Adam
from fairloop.methods.clover.network import WIDTH
from fairloop.methods.clover.scores import mean_auc
from fairloop.pytorch import Tensor, nn, seeded, torch

_EPOCHS, _BATCH, _RATE = 100, 128, 0.001
_MIN_STEPS = 400  # with few users, 100 epochs would leave it too weak to find what is there
_MAX_USERS = 5000


class Attacker:
    """It tries the embeddings as they are and standardised, since shrinking them hides nothing.

    The scaling and the epoch are those of the highest AUC on the validation users.
    """

    def __init__(self, training: tuple[Tensor, Array], validation: tuple[Tensor, Array], groups: int, seed: int):
        with seeded(seed):
            some = torch.randperm(len(training[0]))[:_MAX_USERS]
            seen, truth = training[0][some], torch.as_tensor(training[1], dtype=torch.long)[some]
            best = -np.inf
            for scaling in ((torch.zeros(WIDTH), torch.ones(WIDTH)), (seen.mean(0), seen.std(0) + 1e-6)):
                inputs, held_out = ((part - scaling[0]) / scaling[1] for part in (seen, validation[0]))
                self._layers = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, groups))
                adam = Adam(self._layers.parameters())
                for _ in range(max(_EPOCHS, _MIN_STEPS // math.ceil(len(inputs) / _BATCH))):
                    for batch in torch.split(torch.randperm(len(inputs)), _BATCH):
                        loss = nn.functional.cross_entropy(self._layers(inputs[batch]), truth[batch])
                        adam.step(torch.autograd.grad(loss, adam.weights), _RATE)
                    area = mean_auc(self._probabilities(held_out), validation[1], np.ones((1, len(held_out))))[0]
                    if not area < best:  # with one group among the validation users, the last epoch stands
                        best, self._scaling = area, scaling
                        kept = {name: tensor.clone() for name, tensor in self._layers.state_dict().items()}
        self._layers.load_state_dict(kept)

    @torch.no_grad()
    def _probabilities(self, scaled: Tensor) -> Array:
        return np.asarray(self._layers(scaled).double().softmax(-1))

    def guess(self, embeddings: Tensor) -> Array:
        return self._probabilities((embeddings - self._scaling[0]) / self._scaling[1])
