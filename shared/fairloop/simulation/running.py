"""Replay a simulation's campaigns in this process, or in one for each core."""

from collections.abc import Callable

import pyarrow as pa

from fairloop.analysis.simulation_result import SimulationResult
from fairloop.arrays import one_thread
from fairloop.campaign.measuring import on_test
from fairloop.campaign.operations import Operations
from fairloop.errors import NotReadyError
from fairloop.simulation.comparison import Comparison, Replay, campaign_settings, staged
from fairloop.simulation.scenario import play

_CURVE_STEPS = 10
_MAX_EMPTY_BATCHES = 1000


def run_locally(
    comparison: Comparison, table: pa.Table, processes: int | None, on_runs: Callable[[int], None]
) -> SimulationResult:
    from joblib import Parallel, cpu_count, delayed

    staged(table, comparison.settings_of(0))  # so that bad input is refused before any process starts
    results = []
    runs = (delayed(replay_alone)(table, comparison.settings_of(run)) for run in range(comparison.runs))
    for result in Parallel(min(processes or cpu_count(), comparison.runs), return_as="generator")(runs):
        results.append(result)
        on_runs(1)
    return comparison.summary(results)


def _gap_and_accuracy(campaign: Operations) -> tuple[float | None, float | None]:
    """Of the model on the test table, or of verified decisions. A whole status would take longer than the rounds."""
    journal = campaign.journal
    if journal.plan.settings.prediction:
        status = campaign.status()
        return status["fairness"]["gap"], status["accuracy"]
    journal.run_steps(journal.clock())
    with one_thread():
        test = on_test(journal.data, journal.ledger.settings.goal, journal.trained().latest.model)
    return (test["fairness"]["gap"], test["accuracy"]) if test else (None, None)


def replay_alone(table: pa.Table, settings: dict[str, object]) -> Replay:
    """A replay that keeps to one core, since the other runs have the rest."""
    (campaign, scenario), checked = staged(table, settings), campaign_settings(settings)
    curve: list[list[float | None]] = []
    spent = empty = 0

    def measure(until: int) -> None:
        if len(curve) <= until:
            point = [campaign.journal.ledger.spent, *_gap_and_accuracy(campaign)]
            curve.extend([point] * (until + 1 - len(curve)))

    def advance(labels: int) -> None:
        nonlocal spent, empty
        spent, empty = spent + labels, 0 if labels else empty + 1
        if empty > _MAX_EMPTY_BATCHES:
            raise NotReadyError(f"The replay has no rows to label. {campaign.status()['reason']}")
        measure(min(_CURVE_STEPS - 1, _CURVE_STEPS * spent // checked.budget))

    measure(0)
    play(campaign, scenario.answers, advance, checked.votes)
    measure(_CURVE_STEPS)
    return {"curve": curve, "test_rows": scenario.test.num_rows, "verdict": campaign.status()["verdict"]}
