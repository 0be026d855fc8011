"""Calls that draw: a campaign's report, and the parts of the dashboard's pages that hold charts."""

import time
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from fairloop.campaign.agreement import Agreement
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.operations import Operations
from fairloop.report.blocks import Section
from fairloop.report.campaign import campaign_sections
from fairloop.report.campaign_file import campaign_report
from fairloop.report.facts import campaign_facts
from fairloop.report.page import TEMPLATES
from fairloop.store.calls import call
from fairloop.store.runner import Context
from fairloop.tasks.bodies import Body, body_of

_REUSE = 20  # a live page reuses a labelers' report for so many times as long as it took to make

# For each ledger in memory: the position that its report is of, when pages stop reusing it, and the report.
_labeler_reports: WeakKeyDictionary[Ledger, tuple[int, float, Agreement]] = WeakKeyDictionary()


def sections_html(sections: Sequence[Section]) -> str:
    """HTML in which every text is escaped, so a template may show it as it is."""
    return str(vars(TEMPLATES.get_template("blocks.html").module)["show_sections"](sections))


def _recent_labelers(campaign: Operations) -> Agreement:
    ledger, started = campaign.journal.ledger, time.monotonic()
    known = _labeler_reports.get(ledger)
    if known is None or (known[0] != ledger.position and started >= known[1]):
        report = campaign.labelers()
        known = _labeler_reports[ledger] = ledger.position, started + _REUSE * (time.monotonic() - started), report
    return known[2]


@call
def report(context: Context, campaign_id: str) -> Body:
    page = campaign_report(context.campaign(campaign_id))
    return body_of(context, page.encode(errors="replace"), "text/html")


@call
def campaign_html(context: Context, campaign_id: str) -> str:
    campaign = context.campaign(campaign_id)
    history, labelers = campaign.history(), _recent_labelers(campaign)
    status, journal = campaign.status(), campaign.journal
    return sections_html(campaign_sections(campaign_facts(status, history, journal.rows, journal.ledger, labelers)))
