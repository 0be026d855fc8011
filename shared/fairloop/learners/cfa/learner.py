"""CFA as a campaign's learner. PyTorch fits and attacks the network; predicting needs only NumPy."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from fairloop.arrays import Array, Json, Matrix, pack, unpack
from fairloop.features.encoder import Encoder
from fairloop.learners.base import Learner, Scorer
from fairloop.learners.cfa.settings import Settings

_ATTACK_STEPS = 3  # a campaign refits after every batch, and a table's few numbers need few steps
_EPOCHS = 20
_BATCHES_IN_EPOCH = 16
_MIN_TO_HOLD_OUT = 2000
_PIECE = 65_536


@dataclass(frozen=True)
class RobustPredictor:
    layers: list[tuple[Array, Array]]  # each one's weights, by output and input, and its biases
    movable: Array
    epsilon: float
    linear = None

    def _logits(self, matrix: Matrix) -> Array:
        first = np.column_stack(self.layers[0]).T  # the matrix's column of ones takes the biases
        pieces = []
        for start in range(0, max(1, matrix.shape[0]), _PIECE):
            values = matrix[start : start + _PIECE] @ first
            for weights, biases in self.layers[1:]:
                values = np.maximum(values, 0, out=values) @ weights.T + biases
            pieces.append(values)
        return np.concatenate(pieces, dtype=np.float64)

    def decision_function(self, matrix: Matrix) -> Array:
        logits = self._logits(matrix)
        others = np.delete(logits, 1, axis=1)
        return np.asarray(logits[:, 1] - (others[:, 0] if others.shape[1] == 1 else logsumexp(others, axis=1)))

    def predict_proba(self, matrix: Matrix) -> Array:
        return np.asarray(softmax(self._logits(matrix), axis=1))

    def predict(self, matrix: Matrix) -> Array:
        return np.asarray(self._logits(matrix).argmax(axis=1))

    def robust_hits(self, matrix: Matrix, labels: Array) -> Array:
        """How many rows of each class are classified correctly under attack."""
        from fairloop.learners.cfa import attack, inputs, networks, scores
        from fairloop.pytorch import one_torch_thread, seeded, torch

        with seeded(0), one_torch_thread():
            network = networks.mlp(self.movable.shape, len(self.layers[-1][1]))
            values = [torch.tensor(array) for layer in self.layers for array in layer]
            network.load_state_dict(dict(zip(network.state_dict(), values, strict=True)))
            examples = scores.Examples(inputs.matrix_inputs(matrix), torch.tensor(labels).long())
            threat = attack.Threat(self.epsilon, None, torch.tensor(self.movable))
            return scores.measure(network, examples, threat, steps=_ATTACK_STEPS).robust

    def to_json(self) -> Json:
        layers = [[pack(weights), pack(biases)] for weights, biases in self.layers]
        return {"kind": "cfa", "layers": layers, "movable": pack(self.movable), "epsilon": self.epsilon}

    @classmethod
    def from_json(cls, stored: Json) -> "RobustPredictor":
        layers = [(unpack(weights), unpack(biases)) for weights, biases in stored["layers"]]
        return cls(layers, unpack(stored["movable"]), stored["epsilon"])


@dataclass(frozen=True)
class CfaLearner(Learner):
    classes: int
    seed: int
    encoder: Encoder
    epsilon: float
    takes_mitigation = False

    def fit(self, matrix: Matrix, rows: Array, labels: Array, start: Scorer | None = None) -> RobustPredictor:
        """Fit on `matrix[rows]` against an attacker who moves each number by `epsilon` standard deviations."""
        from fairloop.learners.cfa import attack, inputs, networks, scores, training
        from fairloop.pytorch import one_torch_thread, seeded, torch

        movable = inputs.number_columns(self.encoder)
        # The campaign's validation sample is left alone, so that it stays a fair measure of this model.
        fitted = held = scores.Examples(inputs.matrix_inputs(matrix[rows]), torch.tensor(labels).long())
        if len(rows) >= _MIN_TO_HOLD_OUT:  # with fewer, a held-out part would cost more than it tells
            fitted, held = inputs.hold_out(fitted, Settings.validation_share, self.seed)
        batch_size = min(512, max(8, len(fitted) // _BATCHES_IN_EPOCH))
        settings = Settings(epochs=_EPOCHS, batch_size=batch_size, steps=_ATTACK_STEPS, seed=self.seed)
        with seeded(self.seed), one_torch_thread():  # on the CPU, so that every process fits the same model
            network, threat = networks.mlp(movable.shape, self.classes), attack.Threat(self.epsilon, None, movable)
            training.fit_network(network, fitted, held, self.classes, threat, settings)
        values = [weight.detach().numpy() for weight in network.parameters()]
        return RobustPredictor(list(zip(values[::2], values[1::2], strict=True)), movable.numpy(), self.epsilon)
