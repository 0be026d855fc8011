"""CLOVER (Wei and He, KDD 2022): a meta-learned recommender for new users, trained against two adversaries."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
