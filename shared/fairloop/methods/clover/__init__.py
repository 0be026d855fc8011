"""CLOVER (Wei and He, KDD 2022): a meta-learned recommender for new users, trained against two adversaries."""

from typing import TYPE_CHECKING

from fairloop.lazy import on_use

if TYPE_CHECKING:
    from fairloop.methods.clover.recommender import Recommender as Recommender
    from fairloop.methods.clover.settings import VARIANTS as VARIANTS
    from fairloop.methods.clover.settings import Settings as Settings
    from fairloop.methods.clover.study import Study as Study
    from fairloop.methods.clover.study import train as train

_HOMES = {
    "Recommender": "recommender",
    "Settings": "settings",
    "Study": "study",
    "VARIANTS": "settings",
    "train": "study",
}
__all__ = list(_HOMES)
__getattr__ = on_use(__name__, _HOMES)
