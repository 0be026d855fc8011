"""Deal one labeled table out to made-up clients, let one leave, and compare the ways to repair."""

from dataclasses import asdict, dataclass, replace
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa

from fairloop.arrays import Array
from fairloop.campaign.plan import NO_LABEL
from fairloop.campaign.rows import groups_of
from fairloop.checks import fields_of, load
from fairloop.docstrings import shows_settings
from fairloop.errors import InputError
from fairloop.fairness.intervals import Estimate, mean_figure
from fairloop.methods.federated.federation import Federation
from fairloop.methods.federated.results import RepairComparison, Stage
from fairloop.methods.federated.rows import binary_plan
from fairloop.methods.federated.settings import Settings
from fairloop.progress import Progress, silent
from fairloop.tables.read import read_table

LEAVER = "leaver"
_TEST_SHARE, _VALIDATION_SHARE, _LEAVERS_SHARE, _CONCENTRATION = 0.3, 0.15, 0.7, 0.5
MAX_CLIENTS = MAX_RUNS = 1000


class _Changes(TypedDict, total=False):
    """How a way to repair differs from the user's settings."""

    local_check: bool
    selection: str
    shortlist: str
    gate: bool
    cell_weight: float
    halvings: int


REPAIRS: dict[str, _Changes] = {
    "repaired": {},
    "local check": {"local_check": True},
    "uniform choice": {"selection": "uniform"},
    "most similar client": {"selection": "most_similar"},
    "no shortlist": {"shortlist": "everyone"},
    "no gate": {"gate": False},
    "cell weight 3, no halving": {"cell_weight": 3, "halvings": 0},
    "cell reweighting by all": {"shortlist": "everyone", "selection": "average"},
    "like the leaver (approximate)": {"shortlist": "leaver"},
}


@dataclass(frozen=True)
class Deal:
    clients: dict[str, pa.Table]
    validation: pa.Table
    test: pa.Table


def deal(table: pa.Table, settings: Settings, clients: int = 10) -> Deal:
    """Hold rows out, then share each (group, label) cell by Dirichlet(0.5). The leaver gets 70% of the rarest."""
    plan, random = binary_plan(table, settings), np.random.default_rng([settings.seed, 9])
    labels = plan.labels_of(table)
    cells = groups_of(plan, table).codes * 2 + labels
    order = random.permutation(np.flatnonzero(labels != NO_LABEL))
    test, validation, rest = np.split(order, (np.cumsum([_TEST_SHARE, _VALIDATION_SHARE]) * len(order)).astype(int))
    present, sizes = np.unique(cells[rest], return_counts=True)
    owners = np.zeros(len(rest), dtype=np.int64)
    for cell, size in zip(present, sizes, strict=True):
        shares = random.dirichlet(np.full(clients, _CONCENTRATION))
        if cell == present[sizes.argmin()]:
            shares = np.append(_LEAVERS_SHARE, (1 - _LEAVERS_SHARE) * shares[1:] / shares[1:].sum())
        owners[cells[rest] == cell] = np.searchsorted(shares.cumsum()[:-1], (np.arange(size) + 0.5) / size)
    dealt = {f"client-{owner}" if owner else LEAVER: table.take(rest[owners == owner]) for owner in np.unique(owners)}
    if LEAVER not in dealt or len(dealt) < 2 or not len(validation):
        raise InputError(f"{len(order):,} labeled rows are too few to deal out to {clients} clients.")
    return Deal(dealt, table.take(validation), table.take(test))


def _one_run(table: pa.Table, settings: Settings, clients: int) -> dict[str, dict[str, float | None]]:
    dealt = deal(table, settings, clients)
    federation = Federation(dealt.clients, dealt.validation, test=dealt.test, **asdict(settings))
    staying = [name for name in federation.clients if name != LEAVER]
    before, start = federation.averaged(federation.clients, settings), federation.averaged(staying, settings)
    longer = federation.averaged(staying, replace(settings, rounds=settings.rounds + settings.repair_rounds))
    models = {
        "before": (before.weights, 0),
        "forgotten": (start.weights, 0),
        "forgotten, trained longer": (longer.weights, longer.uploaded - start.uploaded),
    }
    for name, changes in REPAIRS.items():
        repaired = federation.repaired(start, LEAVER, replace(settings, **changes))
        models[name] = repaired.weights, repaired.uploaded
    return {name: _figures(federation.measure(weights, staying, sent)) for name, (weights, sent) in models.items()}


def _figures(stage: Stage) -> dict[str, float | None]:
    test, validation = stage["test"], stage["validation"]
    assert test is not None
    return {
        "fairness": test["fairness"]["value"] if test["fairness"] else None,
        "validation_fairness": validation["fairness"]["value"] if validation["fairness"] else None,
        "accuracy": test["accuracy"]["value"],
        "worst_client_accuracy": stage["worst_client_accuracy"],
        "uploaded_bytes": stage["uploaded_bytes"],
    }


def _mean(values: Array, low: float = -1, high: float = 1) -> Estimate | None:
    """The mean over the runs with Student's interval; None if it is undefined in any."""
    return None if np.isnan(values).any() else mean_figure(values, low, high)


@shows_settings(fields_of(Settings))
def simulate(
    source: Any, *, clients: int = 10, runs: int = 10, progress: Progress = silent, **given: Any
) -> RepairComparison:
    """Deal a labeled table out to clients, let one leave, and compare the ways to repair.

    Args:
        source: A path or a table in memory.
        clients: How many to deal the rows out to.
        runs: How many deals to average over, from `seed` on.
        progress: Called with the stage, the runs done and the runs in all.
        {settings}

    Returns:
        Each way's figures on held-out rows. Its bytes are those uploaded after retraining.

    Example:
        >>> rows = [{"sex": "FM"[n % 2], "skill": n % 7, "hired": int(n % 7 > 2)} for n in range(280)]
        >>> columns = {"label": "hired", "positive": 1, "sensitive": ["sex"]}
        >>> list(simulate(rows, clients=3, runs=1, rounds=2, repair_rounds=2, **columns)["methods"])[:2]
        ['before', 'forgotten']
    """
    settings, table = load(Settings, given), read_table(source)
    if not (2 <= clients <= MAX_CLIENTS and 1 <= runs <= MAX_RUNS):
        raise InputError(f"`clients` must be from 2 to {MAX_CLIENTS:,}, and `runs` from 1 to {MAX_RUNS:,}.")
    results = []
    for run in range(runs):
        results.append(_one_run(table, replace(settings, seed=settings.seed + run), clients))
        progress("Runs", run + 1, runs)
    found = {
        name: {figure: np.array([result[name][figure] for result in results], dtype=float) for figure in figures}
        for name, figures in results[0].items()
    }
    fairness = {name: figures["fairness"] for name, figures in found.items()}
    lost, gained = (fairness[name] - fairness["forgotten"] for name in ("before", "repaired"))
    return {
        "metric": settings.metric,
        "runs": runs,
        "methods": {
            name: {
                figure: _mean(each, 0, np.inf if figure == "uploaded_bytes" else 1) for figure, each in figures.items()
            }
            for name, figures in found.items()
        },
        "lost": _mean(lost),
        "won_back": float(gained.mean() / lost.mean()) if lost.mean() > 0 and _mean(gained) else None,
        "over_uniform": _mean(fairness["repaired"] - fairness["uniform choice"]),
    }
