"""Adversarial debiasing (Zhang, Lemoine and Mitchell, AIES 2018), through Fairlearn and PyTorch."""

from importlib import import_module
from typing import Any

import numpy as np
from fairlearn.adversarial import AdversarialFairnessClassifier

from fairloop.arrays import dense
from fairloop.evidence.samples import Sample
from fairloop.learners.combined import Network
from fairloop.rules.problem import Problem
from fairloop.rules.rules import Refitted

_MAX_CELLS, _MAX_ROWS = 20_000_000, 20_000
_BATCH_ROWS, _STEPS, _STEPS_PER_LOOK = 256, 500, 5
_ADVERSARY_WEIGHTS = (1.0, 4.0)


def fit(problem: Problem) -> Refitted:
    """The game need not settle, so the predictor is judged on the population as it goes, and its best state kept."""
    sample = problem.pseudo_labeled_sample(min(_MAX_ROWS, _MAX_CELLS // problem.measured.matrix.shape[1]))
    best = problem.scorer
    if not problem.needs_work(sample):
        return Refitted(best)
    pytorch = import_module("fairloop.pytorch")
    with pytorch.seeded(problem.seed), pytorch.one_torch_thread():
        for weight in _ADVERSARY_WEIGHTS:
            best = problem.best([best, *_play(problem, sample, weight)])
            if not problem.assess(best.decision_function(problem.measured.matrix)).excess_gap:
                break
    return Refitted(best)


def _play(problem: Problem, sample: Sample, adversary_weight: float) -> list[Network]:
    states = []

    def look(game: Any, *, step: int, **_: Any) -> None:
        if step % _STEPS_PER_LOOK == 0:
            values = [tensor.detach().numpy() for tensor in game.backendEngine_.predictor_model.parameters()]
            states.append(
                Network([np.vstack([weights.T, bias]) for weights, bias in zip(values[::2], values[1::2], strict=True)])
            )

    AdversarialFairnessClassifier(
        backend="torch",
        predictor_model=[part for width in problem.learner.hidden_layers or () for part in (width, "relu")],
        adversary_model=[8, "leaky_relu"],
        constraints="equalized_odds" if problem.goal.needs_labels else "demographic_parity",
        learning_rate=0.02,
        alpha=adversary_weight,
        epochs=-(-_STEPS // -(-len(sample.labels) // _BATCH_ROWS)),
        batch_size=_BATCH_ROWS,
        callbacks=look,
        random_state=problem.seed,
    ).fit(dense(sample.matrix)[:, :-1], sample.labels, sensitive_features=sample.groups)
    return [state for state in states if all(np.isfinite(layer).all() for layer in state.layers)]
