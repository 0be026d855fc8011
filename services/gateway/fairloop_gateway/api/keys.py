import logging

from flask import Response

from fairloop.arrays import Json
from fairloop.batch import check_labeler
from fairloop.store.keys import LabelerKey, issue_key, key_id, list_keys, revoke_key
from fairloop_gateway import schemas
from fairloop_gateway.context import current
from fairloop_gateway.routing import Blueprint

log = logging.getLogger(__name__)
routes = Blueprint("keys", __name__, url_prefix="/v1/campaigns/<campaign_id>/keys", description="Labeler keys")


@routes.post("")
@routes.arguments(schemas.NewKey)
@routes.response(201, schemas.IssuedKey)
def create(body: Json, campaign_id: str) -> Json:
    """A key for one labeler's batches and labels in this campaign. Its token is shown only here."""
    labeler = check_labeler(body["labeler"])
    token = issue_key(current(campaign_id).store, LabelerKey(campaign_id, labeler))
    log.info("Key issued", extra={"campaign": campaign_id})
    return {"token": token, "id": key_id(token), "labeler": labeler}


@routes.get("")
@routes.response(200, schemas.Keys)
def list_all(campaign_id: str) -> Json:
    """The keys that are in force."""
    return {"keys": list_keys(current(campaign_id).store, campaign_id)}


@routes.delete("/<key_id>")
@routes.response(204)
def revoke(campaign_id: str, key_id: str) -> Response:
    """Revoke a key, on every gateway at once. The labels that came with it stay."""
    revoke_key(current(campaign_id).store, campaign_id, key_id)
    log.info("Key revoked", extra={"campaign": campaign_id})
    return Response(status=204)
