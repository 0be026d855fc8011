"""Adversarial training that protects the weakest class (Wei, Wang, Guo and Wang, CVPR 2023)."""

from typing import TYPE_CHECKING

from fairloop.lazy import on_use

if TYPE_CHECKING:
    from fairloop.methods.cfa.fitting import train as train
    from fairloop.methods.cfa.fitting import train_table as train_table
    from fairloop.methods.cfa.images import read_images as read_images
    from fairloop.methods.cfa.model import RobustModel as RobustModel
    from fairloop.methods.cfa.settings import Settings as Settings

_HOMES = {
    "RobustModel": "model",
    "Settings": "settings",
    "read_images": "images",
    "train": "fitting",
    "train_table": "fitting",
}
__all__ = list(_HOMES)
__getattr__ = on_use(__name__, _HOMES)
