from typing import TypedDict

from flask import Response

from fairloop.campaign.agreement import Agreement
from fairloop.campaign.exports import EXPORTS
from fairloop.campaign.model import ModelEntry
from fairloop.tasks import campaigns as tasks
from fairloop_gateway import schemas
from fairloop_gateway.campaigns import report_of
from fairloop_gateway.context import campaign, run
from fairloop_gateway.routing import Blueprint
from fairloop_gateway.transfers import receive_json, respond

routes = Blueprint(
    "results", __name__, url_prefix="/v1/campaigns/<campaign_id>", description="Labels, models and reports"
)


class ModelList(TypedDict):
    models: list[ModelEntry]


def _route_to(name: str, meaning: str) -> None:
    def view(campaign_id: str, format: str) -> Response:
        return respond(run(tasks.export, campaign_id, name, format))

    view.__name__, view.__doc__ = name.replace("-", "_"), meaning
    described = routes.response(200, {"type": "string"}, content_type="text/csv")(view)
    routes.get(f"/{name}")(routes.arguments(schemas.Download, location="query", as_kwargs=True)(described))


for _name, _meaning in EXPORTS.items():
    _route_to(_name, _meaning)


@routes.get("/model")
@routes.response(200, {"type": "object"})
def model(campaign_id: str) -> Response:
    """The current model, as a file that `fairloop.Model.load` opens."""
    return respond(run(tasks.model_file, campaign_id))


@routes.get("/models")
@routes.returns(200, ModelList)
def list_models(campaign_id: str) -> ModelList:
    """Every model that the campaign has had, oldest first."""
    return {"models": campaign(campaign_id).models()}


@routes.get("/models/<int(max=1000000000):version>")
@routes.response(200, {"type": "object"})
def model_version(campaign_id: str, version: int) -> Response:
    """One version, as a file that `fairloop.Model.load` opens. One that was never served is fitted again."""
    return respond(run(tasks.model_file, campaign_id, version))


@routes.post("/predictions")
@routes.arguments(schemas.Rows)
@routes.returns(200, tasks.Predictions)
def predict(_: object, campaign_id: str) -> Response:
    """The current model's label for each row, and its probability of the positive class."""
    return respond(run(tasks.predict, campaign_id, receive_json()))


@routes.get("/labelers")
@routes.returns(200, Agreement)
def show_labelers(campaign_id: str) -> Response:
    """Each labeler's progress and agreement, and disagreement by group."""
    return respond(run(tasks.labelers, campaign_id))


@routes.get("/report")
@routes.response(200, {"type": "string"}, content_type="text/html")
def report(campaign_id: str) -> Response:
    """The results, how they were measured and their limits, as one HTML file."""
    return report_of(campaign_id)
