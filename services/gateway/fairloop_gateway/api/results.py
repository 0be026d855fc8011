from typing import TypedDict

from flask import Response

from fairloop.campaign.agreement import Agreement
from fairloop.campaign.exports import EXPORTS
from fairloop.campaign.model import ModelEntry
from fairloop.campaign.pack import Pack
from fairloop.tables import arrow_stream
from fairloop.tables.write import MEDIA_TYPES
from fairloop.tasks import campaigns as tasks
from fairloop_gateway import schemas
from fairloop_gateway.campaigns import report_of
from fairloop_gateway.context import campaign, run
from fairloop_gateway.routing import BINARY, FILE_CONTENT, Blueprint
from fairloop_gateway.transfers import receive_json, respond

routes = Blueprint(
    "results", __name__, url_prefix="/v1/campaigns/<campaign_id>", description="Labels, models and reports"
)


class ModelList(TypedDict):
    models: list[ModelEntry]


_TABLE_FILES = dict.fromkeys([*MEDIA_TYPES.values(), arrow_stream.MEDIA_TYPE], BINARY) | {
    "text/csv": {"schema": {"type": "string"}}
}


def _route_to(name: str, meaning: str) -> None:
    def view(campaign_id: str, format: str) -> Response:
        return respond(run(tasks.export, campaign_id, name, format))

    view.__name__, view.__doc__ = name.replace("-", "_"), meaning
    described = routes.doc(responses={200: {"description": "OK", "content": _TABLE_FILES}})(view)
    routes.get(f"/{name}")(routes.arguments(schemas.Download, location="query", as_kwargs=True)(described))


for _name, _meaning in EXPORTS.items():
    _route_to(_name, _meaning)


_MODEL_FILES = {"application/json": {"schema": {"type": "object"}}, **FILE_CONTENT}


@routes.get("/model")
@routes.arguments(schemas.ModelDownload, location="query", as_kwargs=True)
@routes.doc(responses={200: {"description": "OK", "content": _MODEL_FILES}})
def model(campaign_id: str, format: str) -> Response:
    """The current model, as a file that `fairloop.Model.load` opens or, with `format=onnx`, that ONNX Runtime does."""
    return respond(run(tasks.model_file, campaign_id, None, format))


@routes.get("/models")
@routes.returns(200, ModelList)
def list_models(campaign_id: str) -> ModelList:
    """Every model that the campaign has had, oldest first."""
    return {"models": campaign(campaign_id).models()}


@routes.get("/models/<int(max=1000000000):version>")
@routes.arguments(schemas.ModelDownload, location="query", as_kwargs=True)
@routes.doc(responses={200: {"description": "OK", "content": _MODEL_FILES}})
def model_version(campaign_id: str, version: int, format: str) -> Response:
    """One version, in the same formats. One that was never served is fitted again."""
    return respond(run(tasks.model_file, campaign_id, version, format))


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


@routes.get("/pack")
@routes.returns(200, Pack)
def show_pack(campaign_id: str) -> Response:
    """The report's facts, with the digests of the model, the tables and the labels that they rest on."""
    return respond(run(tasks.pack, campaign_id))


@routes.get("/report")
@routes.response(200, {"type": "string"}, content_type="text/html")
def report(campaign_id: str) -> Response:
    """The results, how they were measured and their limits, as one HTML file."""
    return report_of(campaign_id)
