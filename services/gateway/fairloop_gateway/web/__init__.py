"""The dashboard. Each of these modules adds its pages to the one blueprint."""

from fairloop_gateway.web import audits, campaigns, labelers, labels, login, monitors, settings, starting, vendors
from fairloop_gateway.web.pages import pages as BLUEPRINT

__all__ = [
    "BLUEPRINT",
    "audits",
    "campaigns",
    "labelers",
    "labels",
    "login",
    "monitors",
    "settings",
    "starting",
    "vendors",
]
