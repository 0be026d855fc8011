"""Other kinds of fairness: cold-start recommendation, robust classes and federated forgetting."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def on_use(package: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, which imports each name from its module only when it is asked for.

    So `--help` is quick, and a campaign's model predicts without PyTorch.
    """

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find
