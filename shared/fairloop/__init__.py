"""Fair active learning: choose the rows to label so that a model becomes fair and stays accurate."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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

# Imported on use, so that `import fairloop` and `fairloop --help` stay quick.
_HOMES = {
    "Campaign": "fairloop.campaign.local",
    "Client": "fairloop.client",
    "FairloopError": "fairloop.errors",
    "InputError": "fairloop.errors",
    "Model": "fairloop.campaign.model",
    "audit": "fairloop.fairness.audit",
    "compare": "fairloop.fairness.compare",
    "Monitor": "fairloop.fairness.monitor",
    "Reweighing": "fairloop.fairness.estimators",
    "Penalty": "fairloop.fairness.estimators",
    "Reductions": "fairloop.fairness.estimators",
    "Adversarial": "fairloop.fairness.estimators",
    "Thresholds": "fairloop.fairness.estimators",
    "simulate": "fairloop.simulation",
    "gap": "fairloop.fairness.decisions",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fairloop' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
