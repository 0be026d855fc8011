"""Fair active learning: choose the rows to label so that a model becomes fair and stays accurate."""

from typing import TYPE_CHECKING

from fairloop.lazy import on_use

if TYPE_CHECKING:
    from fairloop.campaign.local import Campaign as Campaign
    from fairloop.campaign.model import Model as Model
    from fairloop.client import Client as Client
    from fairloop.errors import FairloopError as FairloopError
    from fairloop.errors import InputError as InputError
    from fairloop.fairness.audit import audit as audit
    from fairloop.fairness.compare import compare as compare
    from fairloop.fairness.decisions import gap as gap
    from fairloop.fairness.estimators import Adversarial as Adversarial
    from fairloop.fairness.estimators import Penalty as Penalty
    from fairloop.fairness.estimators import Reductions as Reductions
    from fairloop.fairness.estimators import Reweighing as Reweighing
    from fairloop.fairness.estimators import Thresholds as Thresholds
    from fairloop.fairness.monitor import Monitor as Monitor
    from fairloop.simulation import simulate as simulate

__version__ = "0.1.0"

_HOMES = {
    "Campaign": "campaign.local",
    "Client": "client",
    "FairloopError": "errors",
    "InputError": "errors",
    "Model": "campaign.model",
    "audit": "fairness.audit",
    "compare": "fairness.compare",
    "Monitor": "fairness.monitor",
    "Reweighing": "fairness.estimators",
    "Penalty": "fairness.estimators",
    "Reductions": "fairness.estimators",
    "Adversarial": "fairness.estimators",
    "Thresholds": "fairness.estimators",
    "simulate": "simulation",
    "gap": "fairness.decisions",
}
__all__ = list(_HOMES)


__getattr__ = on_use(__name__, _HOMES)
