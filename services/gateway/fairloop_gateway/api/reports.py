from flask import Response

from fairloop.arrays import Json
from fairloop.report.campaign import campaign_report
from fairloop.report.facts import campaign_facts
from fairloop.report.page import POLICY
from fairloop_gateway.api.labelers import agreement_of
from fairloop_gateway.campaigns import history_of, status_of
from fairloop_gateway.context import current
from fairloop_gateway.routing import Blueprint
from fairloop_gateway.web.drawing import drawn

routes = Blueprint("reports", __name__, url_prefix="/v1/campaigns/<campaign_id>", description="The report")


def facts_of(campaign_id: str, *, may_lag: bool = False) -> Json:
    labelers, history = agreement_of(campaign_id, may_lag=may_lag), history_of(campaign_id)
    replica = current(campaign_id)
    rows = replica.rows
    # Nothing waits between the status and the ledger's counts, so they are of one moment.
    return campaign_facts(status_of(campaign_id), history, rows, replica.ledger, labelers)


@routes.get("/report")
@routes.response(200, {"type": "string"}, content_type="text/html")
def report(campaign_id: str) -> Response:
    """The results, how they were measured and their limits, as one HTML file."""
    page = drawn(campaign_report, facts_of(campaign_id))
    return Response(
        page, mimetype="text/html", headers={"Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'"}
    )
