"""Adversarial training that protects the weakest class (Wei, Wang, Guo and Wang, CVPR 2023)."""

import lazy_loader

from fairloop.learners.cfa.settings import Settings

__getattr__, _, _lazy_names = lazy_loader.attach_stub(__name__, __file__)
__all__ = ["Settings", *_lazy_names]


def __dir__() -> list[str]:
    return __all__
