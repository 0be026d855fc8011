"""CLOVER's settings. MeLU and the paper's ablations are changes to them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from marshmallow import fields

from fairloop.arrays import Json
from fairloop.checks import Names, Whole, choice, load, number, setting
from fairloop.errors import InputError, unknown

STRATEGIES = ("random", "popular", "entropy", "gradient")  # the ways to choose what to ask
QUESTIONS = (1, 3, 5, 10)


@dataclass(frozen=True)
class Settings:
    """The settings that `train` takes as keywords; `help(train)` explains each."""

    sensitive: str = setting(fields.String(), "The column of the users table whose groups are protected.")
    user_column: str = setting(fields.String(), "User ids, in the ratings and users tables.", "user_id")
    item_column: str = setting(fields.String(), "Item ids, in the ratings and items tables.", "item_id")
    rating_column: str = setting(fields.String(), "The rating, a number.", "rating")
    time_column: str | None = setting(
        fields.String(), "Orders each user's ratings; else `timestamp` if there is one, or the order of the rows.", None
    )
    categorical: list[str] = setting(Names(), "Number columns that are codes, such as postcodes.", ())
    multi_valued: list[str] = setting(Names(), "Columns whose cells list several values, such as genres.", ())
    separator: str = setting(fields.String(validate=bool), "What stands between the values of such a cell.", "|")
    ignore: list[str] = setting(Names(), "Columns of users or items that the model may not read.", ())
    least_count: int = setting(Whole(1, 10**6), "Values rarer than this in training share one embedding.", 5)
    query_size: int = setting(Whole(1, 100), "Each user's last ratings, which are predicted from the rest.", 10)
    most_support: int = setting(Whole(1, 1000), "The most ratings of a user to adapt on; the latest are kept.", 90)

    reads_attribute: bool = setting(fields.Boolean(), "Whether the sensitive column is an input, as published.", False)
    individual_weight: float = setting(number(0, 1000), "Lambda: weight of the adversary on the user embedding.", 80.0)
    group_weight: float = setting(number(0, 1000), "Gamma: weight of the adversary on the predictions.", 1.0)
    inner_adversary: str = setting(
        choice(("discriminators", "recommender", "both", "neither")),
        "Who takes adversarial steps in the inner loop.",
        "neither",
    )
    rating_to_adversary: bool = setting(fields.Boolean(), "Show the rating to the embedding's adversary.", True)
    item_to_adversary: bool = setting(fields.Boolean(), "Show the item to the predictions' adversary.", True)
    confusion: bool = setting(
        fields.Boolean(), "Drive the adversaries towards the groups' shares, and not towards the wrong answer.", True
    )
    adversary_speed: float = setting(number(0, 100, above=True), "The adversaries' rate over the recommender's.", 3.0)
    pruning: float = setting(number(0, 1), "Zero a profile value whose gradient is less steady than this.", 0.7)

    reputation: bool = setting(fields.Boolean(), "Read how often and how well training users rated each item.", True)
    decision: str = setting(choice(("median", "mode")), "The rating to predict from the distribution.", "median")
    resample: bool = setting(fields.Boolean(), "Draw new support and query sets in every epoch.", True)
    shrinkage: float = setting(number(0, 1000), "Adapting on n ratings moves n / (n + this) of the way.", 5.0)
    inner_steps: int = setting(Whole(1, 50), "Gradient steps on a user's ratings.", 5)
    inner_rate: float = setting(number(0, 10, above=True), "Alpha: the size of those steps.", 0.1)
    adversary_inner_rate: float = setting(number(0, 10, above=True), "The same, for the adversaries.", 0.01)
    learning_rate: float = setting(number(0, 1, above=True), "Adam's rate in the outer loop.", 0.003)
    annealing: bool = setting(fields.Boolean(), "Lower that rate to zero along a cosine.", True)
    batch_size: int = setting(Whole(1, 4096), "Users in a batch.", 32)
    epochs: int = setting(Whole(1, 10_000), "Passes over the training users.", 12)
    seed: int = setting(Whole(0, 2**32 - 1), "Seed of the split and of every random choice.", 0)
    device: str | None = setting(fields.String(), "PyTorch device; else a GPU when there is one.", None)

    @property
    def adversarial(self) -> bool:
        return self.individual_weight + self.group_weight > 0


_NO_ADVERSARIES: dict[str, float | str] = {"individual_weight": 0, "group_weight": 0}
_PUBLISHED: dict[str, float | str] = {
    "reads_attribute": True,
    "individual_weight": 2,
    "group_weight": 1,
    "inner_adversary": "discriminators",
    "confusion": False,
    "adversary_speed": 1,
    "pruning": 0,
    "reputation": False,
    "decision": "mode",
    "resample": False,
    "shrinkage": 0,
    "inner_rate": 0.01,
    "learning_rate": 0.001,
    "annealing": False,
    "epochs": 50,
}
VARIANTS: dict[str, dict[str, float | str]] = {
    "clover": {},
    "clover_published": _PUBLISHED,
    "melu": _PUBLISHED | _NO_ADVERSARIES,
    "melu_without_attribute": _PUBLISHED | _NO_ADVERSARIES | {"reads_attribute": False},
    # Everything that helps accuracy and nothing that helps fairness, so it shows what fairness costs.
    "melu_improved": _NO_ADVERSARIES | {"reads_attribute": True, "pruning": 0},
}


def load_settings(given: Mapping[str, object], variant: str = "clover") -> Settings:
    if variant not in VARIANTS:
        raise InputError(unknown("variant", variant, VARIANTS))
    return load(Settings, {**VARIANTS[variant], **given})


def baseline_settings(settings: Settings, variant: str) -> Settings:
    """The variant on the same data and split, with its epochs in proportion to the user's."""
    own = VARIANTS[variant]
    epochs = math.ceil(int(own.get("epochs", Settings.epochs)) * settings.epochs / Settings.epochs)
    changes: Json = {name: getattr(Settings, name) for name in _PUBLISHED} | own | {"epochs": epochs}
    return replace(settings, **changes)
