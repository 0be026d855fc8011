"""The strategies by name. Each is imported on first use."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairloop.strategies.base import Picker, Strategy

# Pickers choose rows for accuracy alone. Each is a strategy, and can be the accuracy side of another.
PICKERS = {
    "entropy": "uncertainty:entropy",
    "margin": "uncertainty:margin",
    "least_confidence": "uncertainty:least_confidence",
    "committee": "disagreement:committee",
    "expected_gradient": "uncertainty:expected_gradient",
    "expected_error": "look_ahead:expected_error",
    "variance_reduction": "look_ahead:variance_reduction",
    "density": "geometry:density",
    "badge": "geometry:badge",
    "coreset": "geometry:coreset",
    "fal": "look_ahead:fal",
    "decoupled": "disagreement:decoupled",
    "weakest_class": "weakest_class:weakest_class",
    "random": "uncertainty:at_random",
}
# Strategies that also postpone and recall labels.
_STEERING = {
    "auto": "auto:Auto",
    "falcon": "falcon:Falcon",
    "fal": "baselines:Fal",
    "decoupled": "baselines:Decoupled",
}
STRATEGIES = list(_STEERING | PICKERS)


def _load(address: str) -> Any:
    module, name = address.split(":")
    return getattr(import_module(f".{module}", __name__), name)


@cache
def picker_named(name: str) -> "Picker":
    picker: Picker = _load(PICKERS[name])
    return picker


@cache
def strategy_named(name: str) -> "Strategy":
    strategy: Strategy = _load(_STEERING[name])() if name in _STEERING else _load("base:Strategy")(name)
    return strategy
