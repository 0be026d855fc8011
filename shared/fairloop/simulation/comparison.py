"""A simulation: the campaigns that it compares, and the summary of their replays."""

import math
from dataclasses import dataclass
from itertools import product
from operator import itemgetter
from typing import Any, NotRequired, TypedDict

import numpy as np
from marshmallow import fields

from fairloop.analysis.simulation_result import SimulationResult, Variant, VariantResult
from fairloop.analysis.trade_off import GapAndAccuracy
from fairloop.arrays import Array
from fairloop.campaign.memory import MemoryJournal
from fairloop.campaign.operations import Operations
from fairloop.campaign.settings import Settings, as_in_campaigns, load_settings
from fairloop.checks import Whole, checked, described
from fairloop.errors import InputError
from fairloop.evidence.verdict import MET, NOT_MET, UNSURE
from fairloop.fairness.intervals import mean_figure
from fairloop.formats import FORMAT
from fairloop.simulation.scenario import Scenario, hide_labels
from fairloop.strategies.refits import in_turn

COMPARED = ("strategy", "budget", "batch_size", "fairness_share")
DEFAULT_BUDGET, DEFAULT_SEEDS = 1000, 5
MAX_VARIANTS, MAX_SEEDS = 100, 100
SIMULATION_FIELDS = {
    "budget": described(*as_in_campaigns("budget")[:2], DEFAULT_BUDGET),
    "seeds": described(Whole(1, MAX_SEEDS), "Random splits to compare over.", DEFAULT_SEEDS),
    "free_labels": described(
        fields.Boolean(), "Start with some seed labels and a validation table, at no cost.", False
    ),
}
_TITLES = {"budget": "budget", "batch_size": "batch", "fairness_share": "λ"}


class Replay(TypedDict):
    curve: list[list[float | None]]  # labels spent, and the held-out gap and accuracy, at each tenth of the budget
    test_rows: int
    verdict: NotRequired[str]  # format 1 had none


@dataclass(frozen=True)
class Comparison:
    settings: dict[str, object]  # those that all variants share
    variants: list[Variant]
    seeds: int
    free_labels: bool = True  # as in format 1

    @classmethod
    def of(cls, given: dict[str, object]) -> "Comparison":
        """From a campaign's settings, in which those in COMPARED may be lists, with `seeds` and `free_labels`."""
        given = {"budget": DEFAULT_BUDGET, **given}
        own = {"seeds": given.pop("seeds", DEFAULT_SEEDS), "free_labels": given.pop("free_labels", False)}
        seeds, free_labels = itemgetter(*own)(checked(own, {name: SIMULATION_FIELDS[name] for name in own}))
        lists = {name: _listed(name, given.pop(name)) for name in COMPARED if name in given}
        if (count := math.prod(map(len, lists.values()))) > MAX_VARIANTS:
            raise InputError(f"These settings make {count:,} variants; a simulation compares at most {MAX_VARIANTS}.")
        if given.get("stream_rate") is not None:
            raise InputError("A simulation replays a pool, not a stream. Leave `stream_rate` out.")
        loaded = [load_settings(given | dict(zip(lists, each, strict=True))) for each in product(*lists.values())]
        if "fairness_share" in lists and not any(each.strategy == "falcon" for each in loaded):
            raise InputError("`fairness_share` is Falcon's lambda. Add the strategy `falcon`, or leave it out.")
        variants = dict.fromkeys(
            (strategy, each.budget, each.batch_size, each.fairness_share if strategy == "falcon" else None)
            for with_random in (False, not loaded[0].prediction)
            for each in loaded
            for strategy in ["random" if with_random else each.strategy]
        )
        return cls(
            given,
            [
                Variant(strategy=name, budget=budget, batch_size=size, fairness_share=share)
                for name, budget, size, share in variants
            ],
            seeds,
            free_labels,
        )

    @property
    def runs(self) -> int:
        return len(self.variants) * self.seeds

    def settings_of(self, run: int) -> dict[str, object]:
        variant, seed = divmod(run, self.seeds)
        own = {name: value for name, value in self.variants[variant].items() if value is not None}
        seed += load_settings(self.settings | own).seed
        return self.settings | own | {"seed": seed % 2**32, "free_labels": self.free_labels}

    def summary(self, results: list[Replay]) -> SimulationResult:
        """Means and intervals over the seeds, from the result of each run."""
        runs = [results[start : start + self.seeds] for start in range(0, self.runs, self.seeds)]
        curves = [[result["curve"] for result in own] for own in runs]
        varied = [name for name in _TITLES if len({variant.get(name) for variant in self.variants} - {None}) > 1]
        variants: list[VariantResult] = []
        for variant, own, replays in zip(self.variants, curves, runs, strict=True):
            verdicts = [replay["verdict"] for replay in replays if "verdict" in replay]
            figures = np.array(own, dtype=float)  # seed, point, (spent, gap, accuracy)
            random: Variant = {**variant, "strategy": "random", "fairness_share": None}
            random = random if random in self.variants else variant
            lead = figures[:, -1] - np.array(curves[self.variants.index(random)], dtype=float)[:, -1]
            details = [f"{_TITLES[name]} {value:,}" for name in varied if (value := variant.get(name)) is not None]
            variants.append(
                {
                    "name": ", ".join([variant["strategy"], *details]),
                    **variant,
                    **_means(figures[:, -1]),
                    "verdicts": {name: verdicts.count(name) / self.seeds for name in (MET, NOT_MET, UNSURE)},
                    "against_random": None if variant == random else _means(lead, -1),
                    "undefined_seeds": int(np.isnan(figures[:, -1, 1]).sum()),
                    "curve": [
                        {"spent": round(point[:, 0].mean()), **_means(point)} for point in figures.swapaxes(0, 1)
                    ],
                }
            )
            if len(verdicts) < self.seeds:
                del variants[-1]["verdicts"]
        settings = campaign_settings(self.settings_of(0))
        return {
            "format": FORMAT,
            "metric": settings.metric,
            "max_gap": settings.max_gap,
            "seeds": self.seeds,
            "test_rows": results[0]["test_rows"],
            "variants": variants,
            "notes": self._notes(variants),
        }

    def _notes(self, variants: list[VariantResult]) -> list[str]:
        notes = [
            "Each seed splits the same table anew, so the intervals show the luck of the split and of the picks, "
            "not how other data would behave."
            if self.seeds > 1
            else "One seed gives no intervals: a difference may be luck."
        ]
        if self.settings.get("prediction"):
            notes.append(
                "The gap and the accuracy are each campaign's own estimates of the decisions that it verified."
            )
        for variant in variants:
            if (spent := variant["curve"][-1]["spent"]) < variant["budget"]:
                notes.append(f"{variant['name']} ended after {spent:,} of its {variant['budget']:,} labels.")
            if undefined := variant["undefined_seeds"]:
                notes.append(
                    f"{variant['name']}: the gap is undefined for {undefined} of {self.seeds} seeds, which its mean "
                    "leaves out. A group lacks the held-out rows that its rate needs, or no model could be fitted."
                )
        return notes


def _listed(name: str, value: Any) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    if not values:
        raise InputError(f"`{name}` is an empty list. Give at least one value, or leave it out.")
    return values


def _means(figures: Array, low: float = 0) -> GapAndAccuracy:
    gap, accuracy = (mean_figure(figures[:, column], low) for column in (1, 2))
    return {
        "gap": gap["value"],
        "interval": gap["interval"],
        "accuracy": accuracy["value"],
        "accuracy_interval": accuracy["interval"],
    }


def campaign_settings(settings: dict[str, object]) -> Settings:
    """A run's settings, less the simulation's own."""
    return load_settings({name: value for name, value in settings.items() if name != "free_labels"})


def staged(table: Any, settings: dict[str, object]) -> tuple[Operations, Scenario]:
    """A campaign on the table, with its labels hidden."""
    given = dict(settings)
    scenario = hide_labels(table, given, free_labels=bool(given.pop("free_labels")))
    validation, test = (rows if rows.num_rows else None for rows in (scenario.validation, scenario.test))
    journal = MemoryJournal.start(
        scenario.table, load_settings(given | {"classes": scenario.classes}), validation, test
    )
    journal.executor = in_turn  # the other runs have the other cores
    return Operations(journal), scenario
