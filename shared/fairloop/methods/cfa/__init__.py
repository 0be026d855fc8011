"""Adversarial training that protects the weakest class (Wei, Wang, Guo and Wang, CVPR 2023)."""

from typing import TYPE_CHECKING

from fairloop.lazy import on_use
from fairloop.learners.cfa.settings import Settings

if TYPE_CHECKING:
    from fairloop.methods.cfa.fitting import train as train
    from fairloop.methods.cfa.fitting import train_table as train_table
    from fairloop.methods.cfa.images import read_images as read_images
    from fairloop.methods.cfa.model import RobustModel as RobustModel

_HOMES = {"RobustModel": "model", "read_images": "images", "train": "fitting", "train_table": "fitting"}
__all__ = ["RobustModel", "Settings", "read_images", "train", "train_table"]
__getattr__ = on_use(__name__, _HOMES)
