"""Calls that start a simulation, and that sum up its runs."""

from collections.abc import Mapping
from typing import Literal, TypedDict

from fairloop.analysis.simulation_result import SimulationResult
from fairloop.errors import NotFoundError
from fairloop.simulation.comparison import Comparison, staged
from fairloop.store.calls import call
from fairloop.store.campaigns import Store
from fairloop.store.jobs import Jobs, SimulationJob, simulation_key
from fairloop.store.runner import Context
from fairloop.tasks.bodies import Body, json_body
from fairloop.tasks.tables import named_table


class Simulation(TypedDict):
    id: str
    state: Literal["running", "finished", "failed"]
    reason: str | None
    runs: int
    done: int
    result: SimulationResult | None


def progress(store: Store, simulation_id: str) -> tuple[Simulation, Comparison]:
    """A simulation's state, without its result, and what it compares."""
    found = Jobs(store).progress(simulation_key(simulation_id))
    if found is None or not isinstance(found.job, SimulationJob):
        raise NotFoundError(f"No simulation has the id {simulation_id[:64]!r}. One is kept for a week.")
    comparison, done, error = found.job.comparison, found.done, found.error
    return {
        "id": simulation_id,
        "state": "finished" if done == comparison.runs else "failed" if error else "running",
        "reason": error,
        "runs": comparison.runs,
        "done": done,
        "result": None,
    }, comparison


@call
def start_simulation(context: Context, table_id: str, simulation_id: str, settings: Mapping[str, object]) -> None:
    comparison = Comparison.of(dict(settings))
    staged(named_table(context, table_id, "table"), comparison.settings_of(0))
    job = SimulationJob(table_id, comparison)
    Jobs(context.store).submit(simulation_key(simulation_id), job, {run: run for run in range(comparison.runs)})


@call
def finished_simulation(context: Context, simulation_id: str) -> Body:
    simulation, comparison = progress(context.store, simulation_id)
    results = Jobs(context.store).replays(simulation_key(simulation_id), range(comparison.runs))
    simulation["result"] = comparison.summary(results)
    return json_body(context, simulation)
