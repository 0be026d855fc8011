"""Where a simulation's replays run: on this machine's cores, or on a service's trainers."""

import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from fairloop.arrays import Json
from fairloop.errors import FairloopError, InputError
from fairloop.simulation.comparison import Comparison, replay, staged
from fairloop.strategies.refits import in_turn, spreader
from fairloop.tables.read import read_table

if TYPE_CHECKING:
    from fairloop.api.client import Client

_POLL_SECONDS = 0.25


def simulate(
    table: Any,
    *,
    client: "Client | None" = None,
    processes: int | None = None,
    on_runs: Callable[[int], None] = lambda _: None,
    **settings: Any,
) -> Json:
    """Compare campaigns on a labeled table, and random labels, over `seeds` random splits.

    `strategy`, `budget`, `batch_size` and `fairness_share` may be lists. The runs go to `client`'s trainers, or to
    so many local `processes` (one a core unless given), with the same result. `on_runs` hears how many more are done.
    """
    comparison = Comparison.of(settings)
    if client:
        return _on_service(client, table, settings, on_runs)
    from joblib import Parallel, cpu_count, delayed

    if processes is not None and processes < 1:
        raise InputError("`processes` must be at least 1.")
    table = read_table(table)
    staged(table, comparison.settings_of(0))  # so that bad input is refused before any process starts
    results = []
    runs = (delayed(replay_alone)(table, comparison.settings_of(run)) for run in range(comparison.runs))
    for result in Parallel(min(processes or cpu_count(), comparison.runs), return_as="generator")(runs):
        results.append(result)
        on_runs(1)
    return comparison.summary(results)


def replay_alone(table: Any, settings: Json) -> Json:
    """A replay that keeps to one core, since the other runs have the rest."""
    context = copy_context()
    context.run(spreader.set, in_turn)
    return context.run(replay, table, settings)


def _on_service(client: "Client", table: Any, settings: Json, on_runs: Callable[[int], None]) -> Json:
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
    result: Json = state["result"]
    return result
