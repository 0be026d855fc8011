import uuid
from collections.abc import Iterator
from dataclasses import asdict

from flask import Response, jsonify
from marshmallow import Schema, fields
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from fairloop.arrays import Json
from fairloop.errors import NotFoundError
from fairloop.simulation.comparison import Comparison, staged
from fairloop.store.jobs import DONE, Jobs, simulation_key
from fairloop.store.leases import JOBS
from fairloop_gateway import schemas
from fairloop_gateway.adding import named_table
from fairloop_gateway.context import context, offload
from fairloop_gateway.routing import Blueprint, answer

routes = Blueprint("simulations", __name__, url_prefix="/v1/simulations", description="Simulations on the trainers")


class NewSimulation(schemas.AnyObject):
    """A campaign's settings, in which strategy, budget, batch_size and fairness_share may be lists."""

    table = fields.String(required=True, metadata={"description": "Id of a labeled table."})
    seeds = fields.Raw(metadata={"description": "How many random splits each variant is replayed on."})


class Simulation(Schema):
    id = fields.String()
    state = fields.String(metadata={"description": "running, finished or failed"})
    reason = fields.String(allow_none=True)
    runs = fields.Integer()
    done = fields.Integer()
    result = fields.Dict(allow_none=True)


def _jobs() -> Jobs:
    return Jobs(context().store)


def _progress(simulation_id: str) -> tuple[Comparison, int, str | None]:
    found = _jobs().progress(simulation_key(simulation_id))
    if found is None:
        raise NotFoundError(f"No simulation has the id {simulation_id[:64]!r}. One is kept for a week.")
    job, done, error = found
    return Comparison(**job["comparison"]), done, error


def _state(simulation_id: str) -> Json:
    comparison, done, error = _progress(simulation_id)
    finished = done == comparison.runs
    results = _jobs().results(simulation_key(simulation_id), range(done)) if finished else None
    return {
        "id": simulation_id,
        "state": "finished" if finished else "failed" if error else "running",
        "reason": error,
        "runs": comparison.runs,
        "done": done,
        "result": results and offload(comparison.summary, results),
    }


@routes.post("")
@routes.arguments(NewSimulation)
@routes.response(202, Simulation)
def create(body: Json) -> Response:
    """Start a simulation on an uploaded, labeled table."""
    table_id, simulation_id = body.pop("table"), uuid.uuid4().hex
    comparison = Comparison.of(body)
    offload(staged, named_table(table_id, "table"), comparison.settings_of(0))
    job = {"kind": "simulation", "table": table_id, "comparison": asdict(comparison)}
    _jobs().submit(simulation_key(simulation_id), job, {run: run for run in range(comparison.runs)})
    return answer(_state(simulation_id), 202, f"/v1/simulations/{simulation_id}")


@routes.get("/<simulation_id>")
@routes.response(200, Simulation)
def show(simulation_id: str) -> Response:
    """Its progress and, once it is finished, its result."""
    return jsonify(_state(simulation_id))


@routes.delete("/<simulation_id>")
@routes.response(204)
def delete(simulation_id: str) -> Response:
    """Stop a simulation and forget it."""
    _jobs().delete(simulation_key(simulation_id), range(_progress(simulation_id)[0].runs))
    return Response(status=204)


def metrics() -> Iterator[Metric]:
    redis = context().store.redis
    done = CounterMetricFamily("fairloop_job_parts", "Replays and refits that trainers have done.", labels=["kind"])
    for kind, parts in redis.hgetall(DONE).items():
        done.add_metric([kind.decode()], int(parts))
    yield done
    yield GaugeMetricFamily(
        "fairloop_open_job_parts", "Replays and refits that are not done.", len(JOBS.backlog(redis))
    )
