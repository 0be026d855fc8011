"""Files against pandas and scikit-learn: `python -m benchmarks.files [--scale]`. Each function returns its ratios.

"CPU" ratios count every thread's time: they give no credit for a second core, and a busy machine barely moves them.
"""

import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fairloop
from fairloop.features.encoder import fit_encoder
from fairloop.files import replacing
from fairloop.tables.read import read_table
from tests.running import serving

SETTINGS = {"label": "label", "positive": "yes", "sensitive": ["group"], "id_column": "id"}
SHAPES = {"numbers": 0, "mixed": 8}  # how many of the 20 features are categories
_SEED_ROWS = 1000


def write_table(path: Path, rows: int, categories: int) -> Path:
    """A made-up CSV file with 20 features, whose first rows have labels drawn from a model."""
    random = np.random.default_rng(0)
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    words = pa.array([f"kind {letter}" for letter in "abcdefghijkl"])
    with path.open("wb") as file:
        for start in range(0, rows, 500_000):
            ids = np.arange(start, min(rows, start + 500_000))
            group = random.integers(2, size=len(ids))
            features = {f"x{place}": random.normal(group / 4).round(4) for place in range(20 - categories)}
            chosen = features["x0"] + features["x1"] + random.logistic(size=len(ids)) > 0.5
            features |= {f"c{place}": words.take(random.integers(12, size=len(ids))) for place in range(categories)}
            labels = pa.array(np.where(chosen, "yes", "no"), mask=ids >= _SEED_ROWS)
            columns = {"id": ids, "group": pa.array(["A", "B"]).take(group), **features, "label": labels}
            options.include_header = not start
            pyarrow.csv.write_csv(pa.table(columns), file, options)
    return path


def seconds(*works: Callable[[], Any], repeats: int = 3) -> np.ndarray:
    """The best wall time and CPU time of each, taken in turns."""
    best = np.full((len(works), 2), np.inf)
    for _ in range(repeats):
        for place, work in enumerate(works):
            start = time.perf_counter(), time.process_time()
            work()
            best[place] = np.minimum(best[place], np.subtract((time.perf_counter(), time.process_time()), start))
    return best


def _pandas(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype={"label": "str"})


def first_batch(path: Path, client: fairloop.Client) -> dict[str, float]:
    """From the file to the first batch, over the time of `pandas.read_csv`. The target is at most 2."""

    def keep() -> None:
        with replacing(path.with_suffix(".kept")) as copy:
            shutil.copyfile(path, copy)

    peer, library, kept = seconds(
        lambda: _pandas(path), lambda: fairloop.Campaign(path, **SETTINGS, budget=100).ask().items, keep, repeats=5
    )
    served = float("inf")
    for _ in range(2):
        start = time.perf_counter()
        campaign = client.create(path, **SETTINGS, budget=100)
        campaign.ask()
        served = min(served, time.perf_counter() - start)
        campaign.delete()
    wall, cpu = library / peer
    return {
        "library": wall,
        "library CPU": cpu,
        "service": served / peer[0],
        "a durable copy alone": kept[0] / peer[0],
        "pandas seconds": peer[0],
    }


def prediction(path: Path) -> dict[str, float]:
    """Predicting on the file, over the time of pandas and the same model in scikit-learn. The target is at most 1."""
    known = pd.read_csv(path, nrows=2 * _SEED_ROWS)
    model, seed = fairloop.Campaign(known, **SETTINGS, budget=100, strategy="entropy").model, known[:_SEED_ROWS]
    numbers, words = ([name for name in known if name[0] == letter] for letter in "xc")
    columns = make_column_transformer((StandardScaler(), numbers), (OneHotEncoder(handle_unknown="ignore"), words))
    pipeline = make_pipeline(columns, LogisticRegression()).fit(seed, seed["label"])
    assert (pipeline.predict(known) == model.predict(known)).mean() > 0.95
    peer, ours = seconds(lambda: pipeline.predict(_pandas(path)), lambda: model.predict(path))
    wall, cpu = ours / peer
    return {"ratio": wall, "CPU": cpu, "scikit-learn seconds": peer[0]}


def label_import(path: Path, service: Any, count: int = 100_000) -> dict[str, float]:
    """Importing a filled-in batch, over the longer of one second and 10 times pandas' read. The target is at most 1."""
    filled, taken = path.with_name("filled.csv"), {}
    for route in ("client", "command"):
        campaign = service.client.create(path, **SETTINGS, budget=2 * count, strategy="random")
        service.cli("batch", "export", campaign.id, "-o", filled, "--size", count, "--force", check=True)
        sheet = pd.read_csv(filled)
        sheet.assign(label=np.where(sheet["x0"] > 0, "yes", "no")).to_csv(filled, index=False)
        start = time.perf_counter()
        if route == "client":
            campaign.import_labels(filled)
        else:
            service.cli("labels", "import", campaign.id, filled, check=True)
        taken[route] = time.perf_counter() - start
        assert campaign.status()["budget"]["spent"] == count
        campaign.delete()
    peer = seconds(lambda: pd.read_csv(filled))[0, 0]
    allowed = max(1.0, 10 * peer)
    return {route: spent / allowed for route, spent in taken.items()} | {"allowed seconds": allowed}


def _read_and_encode(path: Path) -> tuple[float, float]:
    start = time.process_time()
    table = read_table(path)
    encoder, parsed = fit_encoder(table, table.column_names[2:-1])
    encoder.transform(table, parsed)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def scaling(folder: Path, rows: int = 1_000_000) -> dict[str, float]:
    """Reading and encoding ten times the rows, each in a process of its own. The targets are 12x and 8 GB."""
    found = []
    for count in (rows, 10 * rows):
        with ProcessPoolExecutor(1, get_context("forkserver")) as process:
            found.append(process.submit(_read_and_encode, write_table(folder / "tall.csv", count, 0)).result())
    (small_time, small_memory), (large_time, large_memory) = found
    ratios = {"time": large_time / small_time, "memory": large_memory / small_memory}
    return ratios | {"CPU seconds": large_time, "peak GiB": large_memory}


def _print(title: str, ratios: dict[str, float]) -> None:
    print(f"{title:34}", "   ".join(f"{name} {value:.3g}" for name, value in ratios.items()), flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if "--scale" in sys.argv:
            _print("10,000,000 over 1,000,000 rows", scaling(folder))
            return
        with serving(folder / "data") as service:
            for shape, categories in SHAPES.items():
                large = write_table(folder / "large.csv", 1_000_000, categories)
                _print(f"first batch, {shape}", first_batch(large, service.client))
                _print(f"predict 1,000,000, {shape}", prediction(large))
                _print(f"predict 2,000, {shape}", prediction(write_table(folder / "small.csv", 2000, categories)))
            _print("import 100,000 labels", label_import(write_table(folder / "pool.csv", 250_000, 8), service))


if __name__ == "__main__":
    main()
