"""Fair active learning: choose the rows to label so that a model becomes fair and stays accurate."""

from typing import TYPE_CHECKING

from fairloop.lazy import on_use

if TYPE_CHECKING:
    from fairloop.analysis.audit import audit as audit
    from fairloop.analysis.compare import compare as compare
    from fairloop.analysis.estimators import Adversarial as Adversarial
    from fairloop.analysis.estimators import Penalty as Penalty
    from fairloop.analysis.estimators import Reductions as Reductions
    from fairloop.analysis.estimators import Reweighing as Reweighing
    from fairloop.analysis.estimators import Thresholds as Thresholds
    from fairloop.api.campaign import Campaign as Campaign
    from fairloop.api.client import Client as Client
    from fairloop.api.monitor import Monitor as Monitor
    from fairloop.campaign.model import Model as Model
    from fairloop.errors import FairloopError as FairloopError
    from fairloop.errors import InputError as InputError
    from fairloop.fairness.decisions import gap as gap
    from fairloop.simulation import simulate as simulate

__version__ = "0.1.0"

_HOMES = {
    "Campaign": "api.campaign",
    "Client": "api.client",
    "FairloopError": "errors",
    "InputError": "errors",
    "Model": "campaign.model",
    "audit": "analysis.audit",
    "compare": "analysis.compare",
    "Monitor": "api.monitor",
    "Reweighing": "analysis.estimators",
    "Penalty": "analysis.estimators",
    "Reductions": "analysis.estimators",
    "Adversarial": "analysis.estimators",
    "Thresholds": "analysis.estimators",
    "simulate": "simulation",
    "gap": "fairness.decisions",
}
__all__ = list(_HOMES)


__getattr__ = on_use(__name__, _HOMES)
