"""`fairloop.gap` against Fairlearn on 200,000 rows with text groups: the same figures, at least 30 times as fast."""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from fairlearn import metrics
from sklearn.metrics import precision_score

import fairloop

ROWS, MIN_RATIO = 200_000, 30


def _predictive_parity(labels: Any, decisions: Any, *, sensitive_features: Any) -> float:
    """Fairlearn has no name for it. The false omission rate is 1 less the precision of the negative class."""
    rates = {str(side): partial(precision_score, pos_label=side) for side in (0, 1)}
    frame = metrics.MetricFrame(metrics=rates, y_true=labels, y_pred=decisions, sensitive_features=sensitive_features)
    return float(frame.difference().max())


FAIRLEARN = {
    "demographic_parity": metrics.demographic_parity_difference,
    "equal_opportunity": metrics.equal_opportunity_difference,
    "false_positive_rate": metrics.false_positive_rate_difference,
    "equalized_odds": metrics.equalized_odds_difference,
    "predictive_parity": _predictive_parity,
    "error_rate": metrics.accuracy_score_difference,
}


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """The result, and the least processor time of three runs."""
    times = []
    for _ in range(3):
        started = time.process_time()
        result = work()
        times.append(time.process_time() - started)
    return result, min(times)


def main() -> int:
    random = np.random.default_rng(0)
    codes = random.choice(5, ROWS, p=[0.6, 0.2, 0.1, 0.07, 0.03])
    labels = (random.random(ROWS) < 0.3 + 0.04 * codes).astype(int)
    decisions = (random.random(ROWS) < 0.2 + 0.5 * labels + 0.02 * codes).astype(int)
    names = np.array(["north", "south", "east", "west", "overseas"])[codes]
    cases = [(metric, "Series", pd.Series(names)) for metric in FAIRLEARN]
    cases += [("demographic_parity", "array", names), ("demographic_parity", "list", names.tolist())]
    missed = 0
    print("| Metric | Groups as | Equal | Fairloop, ms | Fairlearn, ms | Ratio |\n|---|---|---|---|---|---|")
    for metric, form, groups in cases:
        ours, own_time = _timed(partial(fairloop.gap, labels, decisions, groups=groups, metric=metric))
        theirs, their_time = _timed(partial(FAIRLEARN[metric], labels, decisions, sensitive_features=groups))
        is_equal, ratio = abs(ours - theirs) < 1e-12, their_time / own_time
        missed += not is_equal or ratio < MIN_RATIO
        times = f"{1000 * own_time:.1f} | {1000 * their_time:.0f}"
        print(f"| {metric} | {form} | {'yes' if is_equal else 'NO'} | {times} | {ratio:.0f} |", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main())
