"""The dashboard. Each of these modules adds its pages to the one blueprint."""

from fairloop_gateway.web import audits, campaigns, login, monitors, starting
from fairloop_gateway.web.pages import pages as BLUEPRINT

__all__ = ["BLUEPRINT", "audits", "campaigns", "login", "monitors", "starting"]
