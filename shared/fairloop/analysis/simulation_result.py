"""What a simulation gives."""

from typing import NotRequired, TypedDict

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
    """Held-out figures, as means over the seeds. `against_random` has their paired differences from random labels.

    `verdicts` has the share of the seeds that ended with each verdict.
    """

    name: str
    verdicts: NotRequired[dict[str, float]]  # format 1 had none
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


def verdict_chances(variants: list[VariantResult]) -> tuple[list[str], list[list[str]]]:
    """The header and the lines of a table."""
    names = list(variants[0].get("verdicts", {}))
    lines = [
        [each["name"], f"{each['curve'][-1]['spent']:,}", *(f"{each['verdicts'][name]:.0%}" for name in names)]
        for each in variants
    ]
    return ["", "labels spent", *names], lines
