"""Each strategy's pick against modAL's and scikit-activeml's, and an `entropy` round on a million rows.

Both sides get the same made-up rows, a fitted logistic model and one thread, and keep nothing between picks.
A committee's fits are timed on both sides. Times are the process's own CPU time, the least of several tries.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from modAL import density, disagreement, uncertainty
from modAL.models import ActiveLearner, Committee
from skactiveml import pool, stream
from skactiveml.classifier import SklearnClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import fairloop
from fairloop.strategies import PICKERS, picker_named
from fairloop.strategies.disagreement import MEMBERS

COLUMNS, SEED_ROWS = 20, 500
_ALL_PAIRS_ROWS = 10_000  # past this, modAL's table of all distances does not fit in memory
Query = Callable[[int], Any]


def made_up(rows: int, seed_rows: int = SEED_ROWS, **settings: Any) -> tuple[fairloop.Campaign, np.ndarray, np.ndarray]:
    """A campaign, its features, and all labels, which are drawn from a logistic model."""
    random = np.random.default_rng(0)
    features = random.normal(size=(rows + 500, COLUMNS))
    labels = (random.logistic(size=len(features)) < features @ random.normal(scale=0.5, size=COLUMNS)).astype(int)
    whole = pd.DataFrame(features).add_prefix("x").assign(group=features[:, 0] > 0, label=labels)
    table = whole[:rows].assign(label=whole["label"][:seed_rows])
    campaign = fairloop.Campaign(
        table, validation=whole[rows:], label="label", positive=1, sensitive="group", strategy="entropy", **settings
    )
    return campaign, features[:rows], labels[:rows]


def seconds(work: Callable[[], Any], patience: float = 0.3) -> float:
    taken: list[float] = []
    while sum(taken) < patience and len(taken) < 50:
        start = time.process_time()
        work()
        taken.append(time.process_time() - start)
    return min(taken)


def peers(features: np.ndarray, labels: np.ndarray) -> dict[str, dict[str, Query]]:
    """Where a peer's own way is quadratic, it gets the shortlist and the sample that Fairloop uses."""
    known = np.where(np.arange(len(labels)) < SEED_ROWS, labels, np.nan)
    seeds, unlabeled = (features[:SEED_ROWS], labels[:SEED_ROWS]), features[SEED_ROWS:]
    model = LogisticRegression().fit(*seeds)
    wrapped = SklearnClassifier(LogisticRegression(), classes=[0, 1]).fit(features, known)

    def uncertain(method: str) -> Query:
        strategy = pool.UncertaintySampling(method=method)
        return lambda size: strategy.query(features, known, wrapped, fit_clf=False, batch_size=size)

    def modal_committee(size: int) -> Any:
        members = [ActiveLearner(LogisticRegression(), X_training=seeds[0], y_training=seeds[1], bootstrap_init=True)
                   for _ in range(MEMBERS)]  # fmt: skip
        return disagreement.vote_entropy_sampling(Committee(members), unlabeled, size)

    def their_committee(size: int) -> Any:
        draws = np.random.default_rng(0).integers(SEED_ROWS, size=(MEMBERS, SEED_ROWS))
        members = [SklearnClassifier(LogisticRegression()).fit(features[rows], labels[rows]) for rows in draws]
        strategy = pool.QueryByCommittee(method="vote_entropy")
        return strategy.query(features, known, members, fit_ensemble=False, batch_size=size)

    def modal_density(size: int) -> Any:
        if len(features) <= _ALL_PAIRS_ROWS:
            scores = uncertainty.classifier_entropy(model, unlabeled) * density.information_density(unlabeled)
        else:
            rows, scores = uncertainty.entropy_sampling(model, unlabeled, 1024)
            scores *= (1 / (1 + pairwise_distances(unlabeled[rows], unlabeled[:256]))).mean(axis=1)
        return np.argpartition(-scores, size)[:size]

    def their_expected_error(size: int) -> Any:
        rows = uncertainty.entropy_sampling(model, unlabeled, max(128, 2 * size))[0]
        few, labeled = np.vstack([seeds[0], unlabeled[rows]]), known[: SEED_ROWS + len(rows)]
        return pool.MonteCarloEER(method="log_loss").query(
            few, labeled, wrapped, X_eval=unlabeled[:1000], batch_size=size
        )

    def both(sampling: Callable[..., Any], method: str) -> dict[str, Query]:
        return {"modAL": lambda size: sampling(model, unlabeled, size), "scikit-activeml": uncertain(method)}

    return {
        "entropy": both(uncertainty.entropy_sampling, "entropy"),
        "margin": both(uncertainty.margin_sampling, "margin_sampling"),
        "least_confidence": both(uncertainty.uncertainty_sampling, "least_confident"),
        "committee": {"modAL": modal_committee, "scikit-activeml": their_committee},
        "expected_error": {"scikit-activeml": their_expected_error},  # modAL's does not import on NumPy 2
        "density": {"modAL": modal_density},
        "badge": {"scikit-activeml": lambda size: pool.Badge().query(features, known, wrapped, False, batch_size=size)},
        "coreset": {"scikit-activeml": lambda size: pool.CoreSet().query(features, known, batch_size=size)},
        "random": {"scikit-activeml": lambda size: pool.RandomSampling().query(features, known, batch_size=size)},
    }


def pick_seconds(campaign: fairloop.Campaign, name: str, size: int) -> float:
    def pick() -> None:
        now = campaign._journal.trained().latest.round(campaign._journal.data, campaign._journal.ledger)
        now.cache.clear()
        picker_named(name)(now, size)

    assert campaign.model
    return seconds(pick)


def pick_ratios(names: list[str]) -> list[float]:
    """Prints the table, and returns each lead over the faster peer."""
    cells: dict[str, list[str]] = {name: [] for name in names}
    ratios, faster = [], {name: set() for name in names}
    cases = [(rows, size) for rows in (2_000, 100_000) for size in (10, 100)]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for rows, size in cases:
            campaign, features, labels = made_up(rows, budget=1000)
            queries = peers(features, labels)
            for name in names:
                ours = pick_seconds(campaign, name, size)
                theirs = {peer: seconds(lambda q=query, n=size: q(n)) for peer, query in queries.get(name, {}).items()}
                cells[name].append(f"{ours * 1e3:.2g} ms" if ours < 0.1 else f"{ours * 1e3:.0f} ms")
                if theirs:
                    faster[name].add(min(theirs, key=theirs.__getitem__))
                    ratios.append(min(theirs.values()) / ours)
                    cells[name][-1] += f", {ratios[-1]:.1f}x"
    titles = [f"{rows:,} rows, batch {size}" for rows, size in cases]
    print(f"| Strategy | Faster peer | {' | '.join(titles)} |\n|---|---|---|---|---|---|")
    for name in names:
        print(f"| `{name}` | {', '.join(sorted(faster[name])) or 'neither has it'} | {' | '.join(cells[name])} |")
    return ratios


def entropy_round_ratio(rows: int = 1_000_000, rounds: int = 200) -> float:
    """How many times as fast a whole round is (labels in, refit, next batch) as modAL's pick plus a scikit-learn fit.

    Means over a campaign's rounds, with the making of every cache. The peer plays each tenth round, on as many
    labels, and is not charged for taking the labeled rows out of its pool.
    """
    campaign, features, labels = made_up(rows, 1000, budget=10 * rounds)
    ours, theirs = 0.0, []
    with threadpool_limits(1):
        batch, labeled = campaign.ask(), list(range(1000))
        for number in range(rounds):
            if number % 10 == 0:
                start = time.process_time()
                uncertainty.entropy_sampling(LogisticRegression().fit(features[labeled], labels[labeled]), features, 10)
                theirs.append(time.process_time() - start)
            labeled += map(int, batch.ids)
            start = time.process_time()
            campaign.tell({row_id: int(labels[int(row_id)]) for row_id in batch.ids})
            batch = campaign.ask()
            ours += time.process_time() - start
    return float(np.mean(theirs) / (ours / rounds))


def stream_seconds(at_a_time: int, rows: int) -> tuple[float, float]:
    """A row's cost to `offer`, and to scikit-activeml's VariableUncertainty behind a scaler, from the same records."""
    campaign, features, labels = made_up(2_000, budget=10 * rows, stream_rate=0.1)
    arriving = pd.DataFrame(np.random.default_rng(1).normal(size=(rows, COLUMNS))).add_prefix("x")
    parts = [arriving[start : start + at_a_time] for start in range(0, rows, at_a_time)]
    own_parts = [part.assign(group=part["x0"] > 0) for part in parts]
    scaler = StandardScaler().fit(pd.DataFrame(features).add_prefix("x"))
    model = SklearnClassifier(LogisticRegression(), classes=[0, 1]).fit(features[:SEED_ROWS], labels[:SEED_ROWS])
    strategy = stream.VariableUncertainty(budget=0.1)

    def theirs() -> None:
        for part in parts:
            scaled = scaler.transform(part)
            strategy.update(scaled, strategy.query(scaled, model))

    assert campaign.model
    with threadpool_limits(1):
        return seconds(lambda: list(map(campaign.offer, own_parts)), 0.1) / rows, seconds(theirs, 0.1) / rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("strategies", nargs="*", default=list(PICKERS))
    parser.add_argument("--million", action="store_true", help="time only the round on a million rows")
    parser.add_argument("--stream", action="store_true", help="time only a stream's decisions")
    arguments = parser.parse_args()
    if arguments.stream:
        for at_a_time, rows in ((1, 200), (20_000, 20_000)):
            ours, theirs = stream_seconds(at_a_time, rows)
            print(
                f"{at_a_time:,} at a time: {ours * 1e6:.2f} µs a row against {theirs * 1e6:.2f}, {theirs / ours:.1f}x"
            )
    elif arguments.million:
        print(f"An entropy round on 1,000,000 x {COLUMNS}: {entropy_round_ratio():.1f}x")
    else:
        print(f"\nThe least lead is {min(pick_ratios(arguments.strategies), default=float('nan')):.1f}x.")
