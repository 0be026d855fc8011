"""How often an ONNX file gives its model's decision, on the five cold-start tables, in a venv without Fairloop.

python -m benchmarks.onnx_agreement
"""

import json
import runpy
import subprocess
import tempfile
import venv
from pathlib import Path

import numpy as np
import pandas as pd

import fairloop
from benchmarks.tasks import FOLDER, play
from fairloop.tables.read import read_table

TABLES, LEARNERS = ("adult", "bank", "credit", "dutch", "income"), ("auto", "logistic", "lightgbm")
BUDGET, BATCH_SIZE, SPOILED_SHARE, REQUIRED = 1000, 250, 0.03, 0.9995
RUNNER = """
import importlib.util, sys, numpy, onnxruntime
assert importlib.util.find_spec("fairloop") is None
rows, session = numpy.load("rows.npz"), onnxruntime.InferenceSession("model.onnx")
inputs = {name: cells.astype(object) if cells.dtype.kind == "U" else cells for name, cells in rows.items()}
labels, probabilities = session.run(["label", "probability"], inputs)
numpy.savez("results.npz", labels=labels.astype(str), probabilities=probabilities)
"""


def bare_python(folder: Path) -> Path:
    venv.create(folder, with_pip=True)
    constraints = Path(__file__).parents[1] / "constraints.txt"
    subprocess.run([folder / "bin/pip", "install", "-q", "--no-compile", "-c", constraints, "onnxruntime"], check=True)
    return folder / "bin/python"


def spoiled(table: pd.DataFrame, model: fairloop.Model) -> pd.DataFrame:
    """The model's columns, with some cells of each emptied, and some categories replaced by one never seen."""
    random, columns = np.random.default_rng(0), {}
    for name in model.feature_names_in_:
        draws, cells = random.random(len(table)), table[name]
        if name not in model.encoder.numbers:
            cells = cells.astype("string").mask(draws > 1 - SPOILED_SHARE, "never seen")
        columns[name] = cells.mask(draws < SPOILED_SHARE)
    return pd.DataFrame(columns)


def compared(model: fairloop.Model, rows: pd.DataFrame, python: Path, folder: Path) -> tuple[int, float, float]:
    """How many decisions differ, the widest margin among those, and the largest difference in probability."""
    model.to_onnx(folder / "model.onnx")
    inputs = {
        name: cells.to_numpy(float) if name in model.encoder.numbers else np.array(cells.fillna("").tolist())
        for name, cells in rows.items()
    }
    np.savez(folder / "rows.npz", **{name: cells[:, None] for name, cells in inputs.items()})
    subprocess.run([python, "-I", "-c", RUNNER], cwd=folder, check=True)
    results, (labels, scores) = np.load(folder / "results.npz"), model.predict_with_scores(rows)
    differs, predictor = results["labels"] != labels.astype(str), model.predictor
    margins = predictor.rule.margins(predictor.scorer, model.encoder.transform(read_table(rows)))
    return differs.sum(), np.abs(margins[differs]).max(initial=0), np.abs(results["probabilities"] - scores).max()


def main() -> None:
    tasks, splitter = json.loads((FOLDER / "cold.json").read_text()), runpy.run_path(str(FOLDER / "split.py"))
    print("| Table | Learner | Rows | Differ | Widest margin among them | Largest difference in probability |")
    print("|---|---|---|---|---|---|")
    lowest = 1.0
    with tempfile.TemporaryDirectory() as folder:
        python = bare_python(Path(folder) / "venv")
        for name in TABLES:
            task, whole = tasks[name], splitter["read_cold"](tasks[name])
            pool, label = splitter["cold_split"](whole, 0)[0], task["label"]
            settings = {each: task[each] for each in ("label", "positive", "sensitive", "categorical")}
            settings |= {"classes": sorted(set(pool[label])), "budget": BUDGET, "batch_size": BATCH_SIZE}
            for learner in LEARNERS:
                campaign = fairloop.Campaign(pool.drop(columns=label), **settings, learner=learner, max_gap=0.05)
                play(campaign, {str(row): value for row, value in pool[label].items()})
                model = campaign.model
                assert model.digest == campaign.pack()["model"]["digest"]
                differing, margin, error = compared(model, spoiled(whole, model), python, Path(folder))
                lowest = min(lowest, 1 - differing / len(whole))
                widest = f"{margin:.0e}" if differing else ""
                print(f"| {name} | `{learner}` | {len(whole):,} | {differing} | {widest} | {error:.0e} |", flush=True)
    print(f"The lowest agreement is {lowest:.4%}.")
    raise SystemExit(int(lowest < REQUIRED))


if __name__ == "__main__":
    main()
