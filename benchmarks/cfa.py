"""Worst-class robust accuracy on Fashion-MNIST: CFA against plain adversarial training and weight averaging.

Every method has the same network, data, schedule and attack, and chooses its checkpoint on the same validation
images. The test images are used once, on that checkpoint.
"""

import argparse
import json
import os
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
from scipy import stats

from benchmarks import fashion
from fairloop.cli.output import print_table, progress
from fairloop.learners.cfa.attack import Threat
from fairloop.learners.cfa.checkpoints import Checkpoints
from fairloop.learners.cfa.inputs import array_inputs
from fairloop.learners.cfa.networks import mlp
from fairloop.learners.cfa.scores import ATTACK_STEPS, Examples, measure
from fairloop.learners.cfa.settings import Settings
from fairloop.learners.cfa.training import Trainer, validator
from fairloop.methods.cfa.results import evaluation
from fairloop.pytorch import choose_device, seeded, torch

PLAIN = {"ccm": False, "ccr": False, "reweight": False}
ALONE, EMA, LAST = {"averaging": "none"}, {"averaging": "ema"}, {"keep": "last"}
PAPER = {"gate": 0.2, "average_from": 0.25, "keep": "best_average"}
BASELINE, AVERAGED, PUBLISHED, DEFAULT = "AT", "AT + EMA", "AT + CFA, as published", "AT + CFA + reweight (default)"

# A training run's settings, and the ways to keep its weights. Averaging never changes a run, so they share it.
RUNS = [
    (PLAIN, {BASELINE: ALONE, "AT, last epoch": ALONE | LAST, AVERAGED: EMA | {"keep": "best_average"}}),
    ({"reweight": False}, {PUBLISHED: PAPER, "AT + CFA, our gate and choice": {}}),
    ({}, {DEFAULT: {}, "the same, last average": LAST}),
]
ABLATIONS = [
    (PLAIN | {"reweight": True}, {"AT + reweight": ALONE}),
    (PLAIN | {"method": "trades"}, {"TRADES": ALONE}),
    ({"method": "trades"}, {"TRADES + CFA + reweight": {}}),
]


def examples(images: np.ndarray, labels: np.ndarray) -> Examples:
    return Examples(array_inputs(images, (0, 1)), torch.tensor(labels).long())


def run(seed: int, changes: dict, keepers: dict[str, dict]) -> dict[str, dict]:
    torch.set_num_threads(1)
    settings, threat = Settings(seed=seed, **changes), Threat(fashion.EPSILON)
    training, validation = (examples(*part) for part in fashion.draw(seed, 10_000, 2_000))
    validate = validator(validation, threat, settings)
    watchers = {name: Checkpoints(replace(settings, **keeping), validate) for name, keeping in keepers.items()}
    with seeded(seed):
        network = mlp((28, 28), 10).to(choose_device())
        trainer = Trainer(network, training, 10, threat, settings)
        for epoch in range(1, settings.epochs + 1):
            trainer.run_epoch()
            scores = validate(network)
            for watcher in watchers.values():
                watcher.observe(epoch, network, scores)
    results, test = {}, examples(*fashion.read("t10k"))
    for name, watcher in watchers.items():
        network.load_state_dict(watcher.chosen.weights)
        found = evaluation(measure(network, test, threat, seed=seed), fashion.CLASSES, threat.epsilon, ATTACK_STEPS)
        results[name] = found["robust"] | {"clean": found["clean"]["mean"], "is_average": watcher.chosen.averaged > 0}
    return results


def spread(values: np.ndarray, sign: str = "") -> str:
    """The mean in points, with half of a 95% interval over seeds."""
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{100 * values.mean():{sign}.1f} ± {100 * half:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, choices=range(2, 101), metavar="N")
    parser.add_argument("--workers", type=int, default=min(5, os.cpu_count() or 1))
    parser.add_argument("--ablations", action="store_true", help="also TRADES, and reweighting alone")
    options, started = parser.parse_args(), time.monotonic()
    jobs = [(seed, *each) for each in RUNS + ABLATIONS * options.ablations for seed in range(options.seeds)]
    results: dict[str, list[dict]] = {}
    with ProcessPoolExecutor(options.workers, get_context("spawn")) as pool, progress("Runs", len(jobs)) as advance:
        for finished in pool.map(run, *zip(*jobs, strict=True)):
            advance(1)
            for name, scores in finished.items():
                results.setdefault(name, []).append(scores)

    def column(name: str, key: str) -> np.ndarray:
        return np.array([scores[key] for scores in results[name]])

    print(f"Fashion-MNIST test images, epsilon {fashion.EPSILON}; % with 95% intervals over {options.seeds} seeds.")
    print_table(
        ["method", "clean", "robust mean", "robust worst", "mean - AT's", "worst - AT's", "seeds that kept an average"],
        [
            (
                name,
                *(spread(column(name, key)) for key in ("clean", "mean", "worst")),
                *(spread(column(name, key) - column(BASELINE, key), "+") for key in ("mean", "worst")),
                column(name, "is_average").sum(),
            )
            for name in results
        ],
    )
    prefixes = {"": DEFAULT, "at_": BASELINE, "ema_": AVERAGED, "published_": PUBLISHED}
    summary = {
        prefix + key: round(float(column(name, key).mean()), 4)
        for prefix, name in prefixes.items()
        for key in ("mean", "worst")
    }
    print(json.dumps(summary | {"seeds": options.seeds, "seconds": round(time.monotonic() - started)}))


if __name__ == "__main__":
    main()
