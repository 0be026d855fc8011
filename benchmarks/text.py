"""Text: gap and accuracy on two tasks, speed against scikit-learn and sentence-transformers, and memory.

The parts `small_text` and `encoder` need: pip install small-text sentence-transformers
"""

import argparse
import resource
import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

import fairloop
from benchmarks import tasks
from fairloop.features.sentences import SentenceModel

TABLES, SEEDS = ["tweets", "sexism"], list(range(5))
TEXT_MODEL, METRIC, BATCH_SIZE = "Xenova/all-MiniLM-L6-v2", "equal_opportunity", 50


def _campaign(spec: dict[str, Any], pool: pd.DataFrame, **changes: Any) -> fairloop.Campaign:
    settings = {key: spec[key] for key in ("label", "positive", "sensitive")}
    settings |= {"classes": ["no", "yes"], "metric": METRIC, "max_gap": 0.05, "batch_size": BATCH_SIZE} | changes
    return fairloop.Campaign(pool.drop(columns=spec["label"]), **settings)


def _scored(spec: dict[str, Any], test: pd.DataFrame, decisions: Any) -> tuple[float, float]:
    truth = test[spec["label"]]
    gap = fairloop.gap(truth, decisions, groups=test[spec["sensitive"]], metric=METRIC, positive=spec["positive"])
    return gap, (decisions == truth).mean()


def run(name: str, seed: int, **changes: Any) -> tuple[float, float, float]:
    """The test gap, the test accuracy, and the CPU seconds of a round once the texts are encoded."""
    spec, table = tasks.cold_table(name)
    pool, test = tasks.cold_split(table, seed)
    campaign = _campaign(spec, pool, seed=seed, **changes)
    campaign.ask()
    started = time.process_time()
    batches = tasks.play(campaign, dict(zip(map(str, pool.index), pool[spec["label"]], strict=True)))
    seconds = (time.process_time() - started) / len(batches)
    return *_scored(spec, test, campaign.model.predict(test)), seconds


def _run_small_text(name: str, seed: int, budget: int) -> tuple[float, float, float]:
    """Its quickest uncertainty picks and a logistic model, on Fairloop's own features. It has no fairness goal."""
    import small_text as peer
    from sklearn.linear_model import LogisticRegression

    spec, table = tasks.cold_table(name)
    pool, test = tasks.cold_split(table, seed)
    encode = _campaign(spec, pool, budget=budget, text_model=TEXT_MODEL)._journal.plan.encoder.transform
    known, unseen = (sparse.csr_matrix(encode(pa.table({"text": rows["text"]}))) for rows in (pool, test))
    labels = (pool[spec["label"]] == "yes").to_numpy(int)
    factory = peer.SklearnClassifierFactory(LogisticRegression(max_iter=1000), 2)
    learner = peer.PoolBasedActiveLearner(factory, peer.LeastConfidence(), peer.SklearnDataset(known, labels))
    first, started = np.random.default_rng(seed).choice(len(pool), BATCH_SIZE, replace=False), time.process_time()
    learner.initialize_data(first, labels[first])
    for _ in range(budget // BATCH_SIZE - 1):
        learner.update(labels[learner.query(BATCH_SIZE)])
    seconds = (time.process_time() - started) * BATCH_SIZE / budget
    decisions = learner.classifier.predict(peer.SklearnDataset(unseen, np.arange(len(test)) % 2))
    return *_scored(spec, test, np.array(["no", "yes"], dtype=object)[decisions]), seconds


def _show(title: str, one_run: Any) -> None:
    means = [np.mean([one_run(name, seed) for seed in SEEDS], axis=0) for name in TABLES]
    cells = [f"{gap:.3f} / {accuracy:.4f}" for gap, accuracy, _ in (*means, np.mean(means, axis=0))]
    print(f"| {title} | {' | '.join(cells)} | {1000 * np.mean(means, axis=0)[2]:.0f} ms |", flush=True)


def ngrams() -> None:
    """Opportunity gap / accuracy with no encoder: each task, their mean, and the time of a round."""
    _show("N-grams, 1,000 labels", partial(run, budget=1000))


def embedded() -> None:
    """The same with the sentence encoder."""
    _show("With the encoder, 2,000 labels", partial(run, budget=2000, text_model=TEXT_MODEL))


def small_text() -> None:
    """The same features in small-text."""
    _show("small-text, 2,000 labels", partial(_run_small_text, budget=2000))


def _many_texts(rows: int) -> tuple[dict[str, Any], pd.DataFrame]:
    """Distinct texts, each the start of one real text and the end of another."""
    spec, table = tasks.cold_table("sexism")
    words, random = table["text"].str.split().tolist(), np.random.default_rng(0)
    starts, ends = random.integers(len(table), size=(2, rows))
    halves = zip(starts.tolist(), ends.tolist(), strict=True)
    texts = [" ".join(words[a][: len(words[a]) // 2] + words[b][len(words[b]) // 2 :]) for a, b in halves]
    return spec, table.iloc[starts].reset_index(drop=True).assign(text=texts)


def _timed(work: Any) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def first_batch() -> None:
    """100,000 texts to the first batch, against scikit-learn's vectorisers alone: seconds, and CPU seconds."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    spec, pool = _many_texts(100_000)
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", max_features=12_000, dtype=np.float32)
    runs = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), max_features=14_000, dtype=np.float32)
    ours = _timed(lambda: _campaign(spec, pool, budget=1000).ask().items)
    theirs = _timed(lambda: [each.fit_transform(pool["text"]) for each in (words, runs)])
    print("Fairloop {:.1f}, {:.1f}; scikit-learn {:.1f}, {:.1f}".format(*ours, *theirs))


def encoder() -> None:
    """Texts embedded in a CPU second on one thread, against sentence-transformers, and how alike the vectors are."""
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(1)
    pa.set_cpu_count(1)
    ours, theirs = SentenceModel.find(TEXT_MODEL), SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    for name in TABLES:
        texts, vectors, rates = tasks.cold_table(name)[1]["text"].drop_duplicates()[:1010].tolist(), [], []
        for embed in (ours.embed, theirs.encode):
            embed(texts[:10])
            started = time.process_time()
            vectors.append(embed(texts[10:]))
            rates.append(1000 / (time.process_time() - started))
        cosine = (vectors[0] * vectors[1]).sum(axis=1).mean()
        print(f"{name}: {rates[0]:.0f} against {rates[1]:.0f}, {rates[0] / rates[1]:.2f} times; cosine {cosine:.3f}")


def million() -> None:
    """A million texts and 500 labels: the peak memory of the process. Run it alone."""
    spec, pool = _many_texts(1_000_000)
    started, campaign = time.process_time(), _campaign(spec, pool, budget=500)
    campaign.ask()
    first = time.process_time() - started
    tasks.play(campaign, dict(zip(map(str, pool.index), pool[spec["label"]], strict=True)))
    campaign.status()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"First batch after {first:.0f} CPU s, finished after {time.process_time() - started:.0f}; {peak:.1f} GiB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ngrams, embedded, small_text, first_batch, encoder, million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    arguments = parser.parse_args()
    SEEDS = arguments.seeds
    for chosen in arguments.parts:
        print(f"{parts[chosen].__doc__}\n")
        parts[chosen]()
