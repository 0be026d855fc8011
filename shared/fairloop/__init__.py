"""Fair active learning: choose the rows to label so that a model becomes fair and stays accurate."""

import lazy_loader

__version__ = "0.2.0"

# The names in __init__.pyi are imported on first use, so that `import fairloop` and `--help` stay quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
