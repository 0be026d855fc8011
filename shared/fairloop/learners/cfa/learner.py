"""CFA as a campaign's learner. PyTorch fits and attacks the network; predicting needs only NumPy."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from fairloop.arrays import Array, Json, Matrix, pack, unpack
from fairloop.features.encoder import Encoder
from fairloop.learners.base import Learner, Scorer
from fairloop.learners.cfa.settings import TABLE_EPSILON, Settings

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
        from fairloop.learners.cfa.attack import Threat
        from fairloop.learners.cfa.inputs import matrix_inputs
        from fairloop.learners.cfa.networks import mlp
        from fairloop.learners.cfa.scores import Examples, measure
        from fairloop.pytorch import one_torch_thread, seeded, torch

        with seeded(0), one_torch_thread():
            network = mlp(self.movable.shape, len(self.layers[-1][1]))
            values = [torch.tensor(array) for layer in self.layers for array in layer]
            network.load_state_dict(dict(zip(network.state_dict(), values, strict=True)))
            examples = Examples(matrix_inputs(matrix), torch.tensor(labels).long())
            threat = Threat(self.epsilon, None, torch.tensor(self.movable))
            return measure(network, examples, threat, steps=_ATTACK_STEPS).robust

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
        return fit(
            matrix, rows, labels, classes=self.classes, seed=self.seed, encoder=self.encoder, epsilon=self.epsilon
        )


def fit(
    matrix: Matrix,
    rows: Array,
    labels: Array,
    *,
    classes: int,
    seed: int,
    encoder: Encoder,
    epsilon: float = TABLE_EPSILON,
) -> RobustPredictor:
    """Fit on `matrix[rows]` against an attacker who moves each number by `epsilon` standard deviations."""
    from fairloop.learners.cfa.attack import Threat
    from fairloop.learners.cfa.inputs import hold_out, matrix_inputs, number_columns
    from fairloop.learners.cfa.networks import mlp
    from fairloop.learners.cfa.scores import Examples
    from fairloop.learners.cfa.training import fit_network
    from fairloop.pytorch import one_torch_thread, seeded, torch

    movable = number_columns(encoder)
    # The campaign's validation sample is left alone, so that it stays a fair measure of this model.
    training = held = Examples(matrix_inputs(matrix[rows]), torch.tensor(labels).long())
    if len(rows) >= _MIN_TO_HOLD_OUT:  # with fewer, a held-out part would cost more than it tells
        training, held = hold_out(training, Settings.validation_share, seed)
    settings = Settings(
        epochs=_EPOCHS,
        batch_size=min(512, max(8, len(training) // _BATCHES_IN_EPOCH)),
        steps=_ATTACK_STEPS,
        seed=seed,
    )
    with seeded(seed), one_torch_thread():  # on the CPU, so that every replica fits the same model
        network = mlp(tuple(movable.shape), classes)
        fit_network(network, training, held, classes, Threat(epsilon, None, movable), settings)
    values = [weight.detach().numpy() for weight in network.parameters()]
    return RobustPredictor(list(zip(values[::2], values[1::2], strict=True)), movable.numpy(), epsilon)
