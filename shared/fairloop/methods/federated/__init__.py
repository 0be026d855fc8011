"""Federated forgetting: a client leaves, its influence is removed, and the fairness lost with it is repaired."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
