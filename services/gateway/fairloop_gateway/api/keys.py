import logging
from typing import TypedDict

from flask import Response

from fairloop.batch import check_labeler
from fairloop.store.keys import KeyInfo, LabelerKey, issue_key, key_id, list_keys, revoke_key
from fairloop_gateway import schemas
from fairloop_gateway.context import campaign, current
from fairloop_gateway.routing import Blueprint

log = logging.getLogger(__name__)
routes = Blueprint("keys", __name__, url_prefix="/v1/campaigns/<campaign_id>/keys", description="Labeler keys")


class IssuedKey(TypedDict):
    id: str
    labeler: str
    token: str


class KeyList(TypedDict):
    keys: list[KeyInfo]


@routes.post("")
@routes.arguments(schemas.NewKey, as_kwargs=True)
@routes.returns(201, IssuedKey)
def create(campaign_id: str, labeler: str) -> IssuedKey:
    """A key for one labeler's batches and labels in this campaign. A name has one key, shown only here."""
    labeler = check_labeler(labeler)
    token = issue_key(current(campaign_id).store, LabelerKey(campaign_id, labeler))
    log.info("Key issued", extra={"campaign": campaign_id})
    return {"token": token, "id": key_id(token), "labeler": labeler}


@routes.get("")
@routes.returns(200, KeyList)
def list_all(campaign_id: str) -> KeyList:
    """The keys that are in force."""
    return {"keys": list_keys(current(campaign_id).store, campaign_id)}


@routes.delete("/<key_id>")
@routes.response(204)
def revoke(campaign_id: str, key_id: str) -> Response:
    """Revoke a key, on every gateway at once. Its open rows return, and the labels that came with it stay."""
    revoke_key(current(campaign_id).store, campaign(campaign_id), key_id)
    log.info("Key revoked", extra={"campaign": campaign_id})
    return Response(status=204)
