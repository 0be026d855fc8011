"""The two figures that models are compared by, and the best trade-offs between them."""

from collections.abc import Sequence

from fairloop.fairness.figures import AccuracyFigures


class GapAndAccuracy(AccuracyFigures):
    gap: float | None
    interval: list[float] | None


def pareto_front(points: Sequence[tuple[float | None, float | None]]) -> list[bool]:
    """For each pair of a gap and an accuracy: whether both are defined, and no other pair beats it on both counts."""
    known = {(gap, accuracy) for gap, accuracy in points if gap is not None and accuracy is not None}
    front = {own for own in known if not any(gap <= own[0] and accuracy >= own[1] for gap, accuracy in known - {own})}
    return [point in front for point in points]
