"""Run a simulation on this machine's cores, or on a service's trainers."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from fairloop.analysis.simulation_result import SimulationResult
from fairloop.api.client import Client
from fairloop.campaign.settings import SETTING_FIELDS
from fairloop.docstrings import shows_settings
from fairloop.errors import FairloopError, InputError
from fairloop.simulation.comparison import SIMULATION_FIELDS, Comparison
from fairloop.simulation.running import run_locally
from fairloop.tables.read import read_table

_POLL_SECONDS = 0.25
_SHOWN = {name: field for name, field in (SETTING_FIELDS | SIMULATION_FIELDS).items() if name != "stream_rate"}


@shows_settings(_SHOWN)
def simulate(
    table: Any,
    *,
    client: Client | None = None,
    processes: int | None = None,
    on_runs: Callable[[int], None] = lambda _: None,
    **settings: Any,
) -> SimulationResult:
    """Hide a table's labels, replay campaigns on it, and compare them with labeling at random.

    `strategy`, `budget`, `batch_size` and `fairness_share` may be lists; every combination is a variant.

    Args:
        table: A path, a DataFrame or records, with labels.
        client: Run on this service's trainers. The result is the same.
        processes: How many local processes to run on; else one for each core.
        on_runs: Called with the number of runs that have finished since its last call.
        {settings}

    Returns:
        In `variants`, each one's held-out gap and accuracy, its difference from random labels, its learning curve,
        and in `verdicts` the chance of each verdict. Figures are means over the seeds, with 95% intervals.

    Example:
        >>> from fairloop.tables.read import ADULT
        >>> result = fairloop.simulate(
        ...     ADULT, label="income", positive=">50K", sensitive="sex",
        ...     strategy="entropy", budget=10, seeds=1, processes=1,
        ... )
        >>> [(variant["name"], variant["curve"][-1]["spent"]) for variant in result["variants"]]
        [('entropy', 10), ('random', 10)]
    """
    comparison = Comparison.of(settings)
    if client:
        return _on_service(client, table, settings, on_runs)
    if processes is not None and processes < 1:
        raise InputError("`processes` must be at least 1.")
    return run_locally(comparison, read_table(table), processes, on_runs)


def _on_service(
    client: Client, table: Any, settings: dict[str, object], on_runs: Callable[[int], None]
) -> SimulationResult:
    if not isinstance(settings.get("learner", ""), str):
        raise InputError("A service takes a `learner` by name only. Run your own classifier without `client`.")
    table_id = client.upload(table)
    paths, done = [f"/v1/tables/{table_id}"], 0
    try:
        state = client.call("POST", "/v1/simulations", json=settings | {"table": table_id}, repeatable=False)
        paths.insert(0, f"/v1/simulations/{state['id']}")
        while state["state"] == "running":
            time.sleep(_POLL_SECONDS)
            state = client.call("GET", paths[0])
            on_runs(state["done"] - done)
            done = state["done"]
    finally:
        for path in paths:
            with suppress(FairloopError):
                client.call("DELETE", path)
    if state["state"] == "failed":
        raise FairloopError(state["reason"])
    result: SimulationResult = state["result"]
    return result
