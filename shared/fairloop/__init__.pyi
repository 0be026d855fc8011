from .analysis.audit import audit as audit
from .analysis.compare import compare as compare
from .analysis.estimators import Adversarial as Adversarial
from .analysis.estimators import Penalty as Penalty
from .analysis.estimators import Reductions as Reductions
from .analysis.estimators import Reweighing as Reweighing
from .analysis.estimators import Thresholds as Thresholds
from .analysis.inspect import inspect as inspect
from .api.campaign import Campaign as Campaign
from .api.client import Client as Client
from .api.monitor import Monitor as Monitor
from .api.simulate import simulate as simulate
from .campaign.model import Model as Model
from .errors import FairloopError as FairloopError
from .errors import InputError as InputError
from .fairness.decisions import gap as gap

__version__: str
