from .recommender import Recommender as Recommender
from .settings import VARIANTS as VARIANTS
from .settings import Settings as Settings
from .study import Study as Study
from .study import train as train
