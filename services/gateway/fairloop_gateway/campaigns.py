"""What both the API and the dashboard do with a campaign."""

import logging
import uuid
from collections.abc import Mapping
from typing import Literal, TypedDict, final

from flask import Response

from fairloop.campaign.status import Status, status
from fairloop.errors import DamagedError, NotFoundError
from fairloop.phrases import timestamp
from fairloop.report.page import POLICY
from fairloop.store import deleting
from fairloop.store.journal import naming_damage, remains
from fairloop.tasks import campaigns as tasks
from fairloop.tasks import pages
from fairloop_gateway.context import campaign, context, run
from fairloop_gateway.transfers import respond

log = logging.getLogger(__name__)

_ROLES = ("table", "validation", "test")


@final
class ListedStatus(Status):
    created_at: str


@final
class UnreadableCampaign(TypedDict):
    id: str
    state: Literal["failed"]
    reason: str


def start_campaign(body: Mapping[str, object], campaign_id: str | None = None, file_id: str | None = None) -> str:
    """Check the tables and settings in `body`, and store the campaign. `file_id` is an upload of its main table."""
    settings = {name: value for name, value in body.items() if name not in _ROLES}
    table_ids = {role: str(body[role]) for role in _ROLES if body.get(role) is not None}
    run(tasks.create_campaign, campaign_id := campaign_id or uuid.uuid4().hex, settings, table_ids, file_id)
    _log_change(campaign_id, "started")
    return campaign_id


def status_of(campaign_id: str) -> Status:
    """A damaged campaign is `failed`, with the counts that its log still gives."""
    try:
        return _status(campaign_id)
    except DamagedError as error:
        left = remains(context().store, campaign_id)
        found = status(campaign_id, left.plan, left.ledger, None, str(error))
        found["verdict_reason"] = str(error)
        return found


def _status(campaign_id: str) -> Status:
    with naming_damage("state"):
        return campaign(campaign_id).status()


def all_statuses() -> list[ListedStatus | UnreadableCampaign]:
    """Newest first."""
    found: list[ListedStatus | UnreadableCampaign] = []
    for campaign_id in context().store.campaign_ids():
        try:
            created_at = timestamp(context().journals[campaign_id].definition.created_at)
            found.append(ListedStatus(**_status(campaign_id), created_at=created_at))
        except DamagedError as error:
            found.append({"id": campaign_id, "state": "failed", "reason": str(error)})
        except NotFoundError:  # deleted meanwhile
            continue
    return found


def report_of(campaign_id: str) -> Response:
    response = respond(run(pages.report, campaign_id))
    response.headers["Content-Security-Policy"] = f"{POLICY}; frame-ancestors 'none'"
    return response


def change_settings(campaign_id: str, changes: Mapping[str, object]) -> None:
    campaign(campaign_id).update(changes)
    _log_change(campaign_id, ", ".join(changes))


def set_paused(campaign_id: str, paused: bool) -> None:
    campaign(campaign_id).set_paused(paused)
    _log_change(campaign_id, "paused" if paused else "resumed")


def add_table(campaign_id: str, table_id: str) -> None:
    run(tasks.add_rows, campaign_id, table_id)
    _log_change(campaign_id, "rows added")


def delete_campaign(campaign_id: str) -> None:
    deleting.begin_deleting(context().store, campaign_id)
    context().journals.forget(campaign_id)
    run(tasks.finish_deleting)
    _log_change(campaign_id, "deleted")


def _log_change(campaign_id: str, change: str) -> None:
    log.info("Campaign changed", extra={"campaign": campaign_id, "change": change})
