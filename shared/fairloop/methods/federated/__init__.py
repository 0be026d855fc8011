"""Federated forgetting: a client leaves, its influence is removed, and the fairness lost with it is repaired."""

from typing import TYPE_CHECKING

from fairloop.lazy import on_use

if TYPE_CHECKING:
    from fairloop.methods.federated.federation import Federation as Federation
    from fairloop.methods.federated.report import forgetting_report as forgetting_report
    from fairloop.methods.federated.settings import Settings as Settings
    from fairloop.methods.federated.simulation import simulate as simulate

_HOMES = {"Federation": "federation", "Settings": "settings", "forgetting_report": "report", "simulate": "simulation"}
__all__ = list(_HOMES)
__getattr__ = on_use(__name__, _HOMES)
