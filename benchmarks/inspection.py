"""What the inspection adds to the time from a CSV file to the first batch, at 20 and at 600 columns.

Both sides parse and encode every column. The baseline leaves out the search for names, copies and leaks.
"""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from unittest import mock

import numpy as np
import pandas as pd

import fairloop

SHAPES = ((2_000, 20), (50_000, 20), (2_000, 600), (10_000, 600))
REPEATS = 5
SEARCHES = {"campaign.inspection._copies": {}, "campaign.inspection._leaks": {}, "features.roles.names_a_person": None}


def write_table(path: Path, rows: int, columns: int) -> None:
    """Equal parts of amounts, counts, flags and words, with 500 seed labels."""
    random = np.random.default_rng(0)
    kinds = (
        lambda: random.normal(size=rows).round(3),
        lambda: random.poisson(3, rows),
        lambda: (random.random(rows) < 0.1) * 1,
        lambda: random.choice(["north", "south", "east", "west"], rows),
    )
    table = pd.DataFrame({f"x{place}": kinds[place % len(kinds)]() for place in range(columns - 2)})
    labels = np.where(table["x0"] + random.normal(size=rows) > 0, "yes", "no")
    labels[500:] = ""
    pd.concat([table, pd.DataFrame({"sex": random.choice(["f", "m"], rows), "y": labels})], axis=1).to_csv(
        path, index=False
    )


def seconds_to_first_batch(path: Path, *, inspected: bool) -> float:
    with ExitStack() as patches:
        for name, nothing in () if inspected else SEARCHES.items():
            patches.enter_context(mock.patch(f"fairloop.{name}", lambda *_, nothing=nothing, **__: nothing))
        started = time.process_time()
        fairloop.Campaign(path, label="y", positive="yes", sensitive="sex", budget=200).ask()
        return time.process_time() - started


def main() -> None:
    print("| Rows | Columns | Without, CPU s | With | Added |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for rows, columns in SHAPES:
            write_table(path := Path(folder) / "table.csv", rows, columns)
            runs = [[seconds_to_first_batch(path, inspected=on) for on in (False, True)] for _ in range(1 + REPEATS)]
            without, inspected = map(median, zip(*runs[1:], strict=True))
            print(
                f"| {rows:,} | {columns} | {without:.3f} | {inspected:.3f} | {inspected / without - 1:.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
