import uuid
from collections.abc import Iterator

from flask import Response, jsonify
from marshmallow import fields
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from fairloop.store.jobs import DONE, Jobs, simulation_key
from fairloop.store.leases import JOBS
from fairloop.tasks.simulations import Simulation, finished_simulation, progress, start_simulation
from fairloop_gateway import schemas
from fairloop_gateway.context import context, run
from fairloop_gateway.routing import Blueprint, answer
from fairloop_gateway.transfers import respond

routes = Blueprint("simulations", __name__, url_prefix="/v1/simulations", description="Simulations on the trainers")


class NewSimulation(schemas.AnyObject):
    """A campaign's settings, in which strategy, budget, batch_size and fairness_share may be lists."""

    table = fields.String(required=True, metadata={"description": "Id of a labeled table."})
    seeds = fields.Raw(metadata={"description": "How many random splits each variant is replayed on."})


@routes.post("")
@routes.arguments(NewSimulation)
@routes.returns(202, Simulation)
def create(body: dict[str, object]) -> Response:
    """Start a simulation on an uploaded, labeled table."""
    run(start_simulation, str(body.pop("table")), simulation_id := uuid.uuid4().hex, body)
    return answer(progress(context().store, simulation_id)[0], 202, f"/v1/simulations/{simulation_id}")


@routes.get("/<simulation_id>")
@routes.returns(200, Simulation)
def show(simulation_id: str) -> Response:
    """Its progress and, once it is finished, its result."""
    simulation, _ = progress(context().store, simulation_id)
    return (
        respond(run(finished_simulation, simulation_id)) if simulation["state"] == "finished" else jsonify(simulation)
    )


@routes.delete("/<simulation_id>")
@routes.response(204)
def delete(simulation_id: str) -> Response:
    """Stop a simulation and forget it."""
    simulation, _ = progress(context().store, simulation_id)
    Jobs(context().store).delete(simulation_key(simulation_id), range(simulation["runs"]))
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
