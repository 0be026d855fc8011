"""Names that are imported on use, so that `import fairloop` and `--help` stay quick and PyTorch stays an extra."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def on_use(package: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, which imports each name from its module only when it is asked for."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find
