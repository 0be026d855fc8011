"""What a simulation gives."""

from typing import TypedDict

from fairloop.analysis.trade_off import GapAndAccuracy


class Variant(TypedDict):
    """The settings that a simulation compares. Only Falcon has a `fairness_share`."""

    strategy: str
    budget: int
    batch_size: int
    fairness_share: float | None


class CurvePoint(GapAndAccuracy):
    spent: int


class VariantResult(Variant, GapAndAccuracy):
    """Held-out figures, as means over the seeds. `against_random` has their paired differences from random labels."""

    name: str
    against_random: GapAndAccuracy | None
    undefined_seeds: int
    curve: list[CurvePoint]


class SimulationResult(TypedDict):
    format: int
    metric: str
    max_gap: float
    seeds: int
    test_rows: int
    variants: list[VariantResult]
    notes: list[str]
