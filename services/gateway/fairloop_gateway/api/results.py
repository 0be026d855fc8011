from flask import Response, jsonify

from fairloop.arrays import Json
from fairloop.campaign.exports import EXPORTS, export
from fairloop.campaign.model import Model, model_of, models, position_of, refitted
from fairloop.tables.write import MEDIA_TYPES, table_bytes
from fairloop_gateway import schemas
from fairloop_gateway.context import context, current, offload
from fairloop_gateway.routing import Blueprint

routes = Blueprint("results", __name__, url_prefix="/v1/campaigns/<campaign_id>", description="Labels and models")


def current_model(campaign_id: str) -> Model:
    replica = context().replicas[campaign_id]
    return model_of(replica.plan, replica.trained(*replica.catch_up("trained")))


def download(campaign_id: str, name: str, kind: str = "csv") -> Response:
    replica = context().replicas[campaign_id]
    model = replica.trained(*replica.catch_up("trained")).latest.model if name == "weights" else None
    ledger = replica.replayed()
    table = offload(export, name, replica.rows, ledger, model)
    return Response(offload(table_bytes, table, kind), mimetype=MEDIA_TYPES[kind])


def _route_to(name: str, meaning: str) -> None:
    def view(query: Json, campaign_id: str) -> Response:
        return download(campaign_id, name, query["format"])

    view.__name__, view.__doc__ = name.replace("-", "_"), meaning
    described = routes.response(200, {"type": "string"}, content_type="text/csv")(view)
    routes.get(f"/{name}")(routes.arguments(schemas.Download, location="query")(described))


for _name, _meaning in EXPORTS.items():
    _route_to(_name, _meaning)


@routes.get("/model")
@routes.response(200)
def model(campaign_id: str) -> Response:
    """The current model, as a file that `fairloop.Model.load` opens."""
    return jsonify(offload(current_model(campaign_id).to_json))


@routes.get("/models")
@routes.response(200, schemas.Versions)
def list_models(campaign_id: str) -> Response:
    """Every model that the campaign has had, oldest first."""
    return jsonify(models=models(current(campaign_id).ledger))


@routes.get("/models/<int:version>")
@routes.response(200)
def model_version(campaign_id: str, version: int) -> Response:
    """One version, as a file that `fairloop.Model.load` opens. An earlier one is fitted again from the log."""
    replica = context().replicas[campaign_id]
    trained = replica.trained(*replica.catch_up("trained"))
    position = position_of(replica.ledger, version)
    if version == trained.latest.version:
        found = model_of(replica.plan, trained)
    else:
        ledger = replica.replayed(position)
        found = offload(refitted, replica.data_as_of(ledger), ledger)
    return jsonify(offload(found.to_json))


@routes.post("/predictions")
@routes.arguments(schemas.Rows)
@routes.response(200, schemas.Predictions)
def predict(body: Json, campaign_id: str) -> Response:
    """The current model's label for each row, and its probability of the positive class."""
    model = current_model(campaign_id)
    labels, scores = offload(model.predict_with_scores, body["rows"])
    return jsonify(labels=labels.tolist(), scores=scores.tolist(), model_version=model.version)
