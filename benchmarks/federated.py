"""Federated forgetting on Adult, where the leaver holds 70% of the women who earn over 50K.

python -m benchmarks.federated [--seeds 10]
"""

import argparse

import numpy as np
import pyarrow as pa

from fairloop.checks import load
from fairloop.cli.federated import print_comparison
from fairloop.methods.federated import Federation, Settings, simulate
from fairloop.methods.federated.simulation import LEAVER, deal
from fairloop.simulation import ADULT_SETTINGS
from fairloop.tables.read import ADULT, read_table


def leaver_is_unused(table: pa.Table, settings: dict) -> bool:
    """Whether noise in place of the leaver's rows changes the first model, and no bit of the last."""
    dealt, random = deal(table, load(Settings, settings)), np.random.default_rng(0)
    noise = pa.table({name: table[name].take(random.integers(len(table), size=3000)) for name in table.column_names})
    first, last = set(), set()
    for rows in (dealt.clients[LEAVER], noise):
        federation = Federation(dealt.clients | {LEAVER: rows}, dealt.validation, **settings)
        federation.train()
        first.add(federation.weights.tobytes())
        federation.forget(LEAVER)
        last.add(federation.weights.tobytes())
    return len(first) == 2 and len(last) == 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds, table = parser.parse_args().seeds, read_table(ADULT)
    print_comparison(simulate(table, runs=seeds, metric="demographic_parity", **ADULT_SETTINGS))
    settings = ADULT_SETTINGS | {"metric": "equal_opportunity"}
    print_comparison(simulate(table, runs=seeds, **settings))
    unused = all(leaver_is_unused(table, settings | {"seed": seed}) for seed in range(seeds))
    print(f"Noise in place of the leaver's rows leaves the final weights as they are: {'yes' if unused else 'NO'}.")


if __name__ == "__main__":
    main()
