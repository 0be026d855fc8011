"""The settings, with the one schema that the library, the CLI and HTTP check them by."""

import copy
import dataclasses
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from marshmallow import Schema, fields, validate

from fairloop.arrays import Json
from fairloop.checks import (
    Bands,
    LabelValue,
    Names,
    Whole,
    Words,
    checked,
    choice,
    fields_of,
    inner_share,
    number,
    setting,
    share,
    with_lists,
)
from fairloop.errors import InputError, field_errors, needs_extra
from fairloop.fairness.counts import METRICS
from fairloop.fairness.goal import Goal, default_min_ratio
from fairloop.learners import LEARNERS
from fairloop.learners.lightgbm_parameters import LightgbmParameters
from fairloop.limits import MAX_BATCH_ROWS, MAX_BUDGET, MAX_INSTRUCTIONS_LENGTH, MAX_LEASE_SECONDS, MAX_NAME_LENGTH
from fairloop.rules import MITIGATIONS
from fairloop.strategies import PICKERS, STRATEGIES
from fairloop.strategies.bandits import BANDITS

DESCRIPTIVE = ("name", "instructions", "show")  # no model or figure depends on these
CHANGEABLE = (
    "name", "budget", "max_gap", "min_ratio", "min_accuracy", "selection_rate", "cutoff",
    "stop_early", "batch_size", "lease_seconds", "stream_rate",
    "show",
    "instructions",
)  # fmt: skip
_PARITY_VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Settings:
    label: str = setting(fields.String(), "Label column. Filled cells are seed labels; empty cells are the pool.")
    positive: Any = setting(LabelValue(), "The label value whose rates are compared.")
    sensitive: list[str] = setting(
        Names(validate=validate.Length(min=1)), "Group columns; several give their intersections."
    )
    budget: int = setting(Whole(1, MAX_BUDGET), "Labels that may be bought, postponed and validation ones included.")
    name: str | None = setting(
        fields.String(validate=validate.Length(1, MAX_NAME_LENGTH)),
        "The campaign's name; else it is named by its file and columns.",
        None,
    )
    practice: str | None = setting(
        fields.String(),
        "Column of true labels, which nothing reads but the dashboard's simulated labeler. It marks a practice run.",
        None,
    )
    classes: list[Any] | None = setting(
        fields.List(LabelValue()), "All label values; needed when the table does not show them.", None
    )
    id_column: str | None = setting(fields.String(), "Column of row ids; else rows are numbered from 0.", None)
    categorical: list[str] = setting(Names(), "Number columns that are codes.", ())
    ignore: list[str] = setting(Names(), "Columns that are not features.", ())
    text: list[str] | None = setting(Names(), "Columns of free text; else those that hold prose.", None)
    text_model: str | None = setting(
        fields.String(), "A sentence encoder for the text: a name on the Hugging Face hub, or a folder.", None
    )
    instructions: str = setting(
        fields.String(validate=validate.Length(max=MAX_INSTRUCTIONS_LENGTH)),
        "What labelers are told with every batch.",
        "",
    )
    keep: list[str] = setting(Names(), "Columns to use though they look like ids, names, copies or leaks.", ())
    bands: dict[str, list[float]] | None = setting(
        Bands(), "Cut points for a sensitive column of numbers, as in age=25,40.", None
    )
    missing: list[Any] = setting(Words(), "Further words that mean no value, in features, groups and labels.", ())
    not_missing: list[Any] = setting(Words(), "Words that are real values, as None may be a group.", ())
    show: list[str] | None = setting(
        Names(), "Columns that labelers see; else the features, less the sensitive ones.", None
    )
    metric: str = setting(choice(METRICS), "The rates that should be equal across groups.", "demographic_parity")
    max_gap: float = setting(share(), "The gap to stay within.", 0.05)
    min_ratio: float | None = setting(
        share(),
        "The lowest group's rate over the highest's must be at least this; 0.8 for parity if no `max_gap` is given.",
        None,
    )
    min_accuracy: float | None = setting(share(), "The accuracy that fairness may not push the model under.", None)
    selection_rate: float | None = setting(
        inner_share(), "Say yes to this share of people, as for a fixed number of places.", None
    )
    cutoff: float = setting(inner_share(), "The probability from which a yes pays.", 0.5)
    intersect: bool = setting(
        fields.Boolean(),
        "Whether the goal is for the sensitive columns' intersections, or for each column alone.",
        True,
    )
    stop_early: bool = setting(
        fields.Boolean(),
        "Finish once labels have stopped helping; with `prediction`, at the verdict, unless this is turned off.",
        False,
    )
    prediction: str | None = setting(
        fields.String(),
        "Column with your own model's decisions. The campaign then verifies those, and trains nothing.",
        None,
    )
    score: str | None = setting(
        fields.String(),
        "With `prediction`: a column with that model's score, or any guess at the label. It saves labels.",
        None,
    )
    random_labels: bool = setting(
        fields.Boolean(),
        "With `prediction`: the table's own labels are of a simple random sample, so count them.",
        False,
    )
    strategy: str = setting(choice(STRATEGIES), "How rows are chosen.", "auto")
    accuracy_strategy: str = setting(
        choice(PICKERS),
        "How rounds that go to accuracy choose rows. Any but entropy replaces the picks near the rule.",
        "entropy",
    )
    group_aware: bool = setting(fields.Boolean(), "Whether the model may read the sensitive columns.", False)
    learner: Any = setting(
        choice(LEARNERS),
        "The kind of model. `auto` is the best under the `auto` strategy, and else `logistic`.",
        "auto",
    )
    learner_params: dict[str, object] | None = setting(
        LightgbmParameters(), 'Parameters of the `lightgbm` learner, such as {"num_leaves": 8}.', None
    )
    mitigation: str = setting(
        choice(MITIGATIONS),
        "How the model is held to the goal. `auto` is a decision rule under the `auto` strategy, and else `none`.",
        "auto",
    )
    batch_size: int = setting(Whole(1, MAX_BATCH_ROWS), "Rows in a batch.", 10)
    seed: int = setting(Whole(0, 2**32 - 1), "Seed of every random choice.", 0)
    validation_share: float = setting(
        number(0, 0.9),
        "Share of the budget that buys evidence, when no validation table is given. Under the default rule it is 0.1 "
        "for parity, and grows if that brings a verdict.",
        0.2,
    )
    lease_seconds: float = setting(
        number(0, MAX_LEASE_SECONDS, above=True),
        "How long a labeler holds a batch.",
        86_400,
    )
    votes: int = setting(Whole(1, 15), "Labelers who answer each row; each answer is charged.", 1)
    known_answers: int = setting(Whole(0, MAX_BATCH_ROWS), "Seed rows mixed into each batch to check labelers.", 0)
    fairness_share: float = setting(share(), "Falcon's lambda: the share of rounds that may buy for fairness.", 1.0)
    risks: list[float] = setting(
        fields.List(inner_share(), validate=validate.Length(1, 50)),
        "The risks that the bandit chooses among.",
        (0.3, 0.4, 0.5, 0.6, 0.7),
    )
    bandit: str = setting(choice(BANDITS), "The rule that draws arms.", "exp3")
    postponing: bool = setting(fields.Boolean(), "Keep labels that would widen the gap out of training.", True)
    normalisation: bool = setting(fields.Boolean(), "Scale rewards by the largest early gain.", True)
    propagation: bool = setting(fields.Boolean(), "Credit half of a reward to the neighbouring risks.", True)
    shortlist: int | None = setting(
        Whole(2, 10_000), "Most uncertain rows that the costlier strategies score; else each has its own number.", None
    )
    disagreement: float = setting(share(), "How far two groups' models must differ on a row, for `decoupled`.", 0.3)
    stream_rate: float | None = setting(
        number(0, 1, above=True),
        "Most of a stream's rows that are sent for labeling, as a share. The pool then serves only to measure.",
        None,
    )
    epsilon: float = setting(
        number(0, 10, above=True),
        "With the cfa learner: how far an attacker may move each number, in standard deviations.",
        0.1,
    )

    @property
    def goal(self) -> Goal:
        return Goal(
            self.metric,
            self.max_gap,
            self.min_accuracy,
            self.min_ratio,
            self.selection_rate,
            self.cutoff,
            self.intersect,
        )

    def without_auto_model(self) -> "Settings":
        """For what the default scorer and rule cannot take: a logistic model, held to the goal by postponing."""
        return dataclasses.replace(
            self,
            learner="logistic" if self.learner == "auto" else self.learner,
            mitigation="none" if self.mitigation == "auto" else self.mitigation,
        )

    def to_json(self) -> Json:
        stored = dict(vars(self))
        if not isinstance(self.learner, str):
            from fairloop.learners.estimators import dump_setting

            stored["learner"] = dump_setting(self.learner)
        return stored

    @classmethod
    def from_json(cls, stored: Json) -> "Settings":
        if isinstance(stored["learner"], dict):
            from fairloop.learners.estimators import load_setting

            stored = stored | {"learner": load_setting(stored["learner"])}
        return cls(**stored)

    def public(self) -> Json:
        return with_lists(vars(self)) | {
            "learner": self.learner if isinstance(self.learner, str) else repr(self.learner)
        }


SETTING_FIELDS = fields_of(Settings)
SettingsSchema = Schema.from_dict(dict(SETTING_FIELDS), name="Settings")


def as_in_campaigns(name: str) -> tuple[fields.Field[Any], str, Any]:
    """What `setting` takes, for another kind of settings that has this one too."""
    field = copy.copy(SETTING_FIELDS[name])
    return field, field.metadata["description"], field.metadata.get("default", dataclasses.MISSING)


def load_settings(given: Json) -> Settings:
    """Check the settings. In the library, `learner` may also be any scikit-learn classifier."""
    given = dict(given)
    own_learner = {"learner": given.pop("learner")} if hasattr(given.get("learner"), "fit") else {}
    if own_learner:
        from sklearn.base import BaseEstimator, is_classifier

        if not (isinstance(own_learner["learner"], BaseEstimator) and is_classifier(own_learner["learner"])):
            raise InputError("`learner` must be a name or an instance of a scikit-learn classifier.")
    given.setdefault("min_ratio", default_min_ratio(given))
    if given.get("prediction"):
        given.setdefault("stop_early", True)
    settings = Settings(**checked(given, SettingsSchema()), **own_learner)
    _check_verifying(settings)
    if settings.practice and settings.practice not in settings.ignore:
        settings = dataclasses.replace(settings, ignore=[*settings.ignore, settings.practice])
    if settings.learner_params and settings.learner != "lightgbm":
        with field_errors("learner_params"):
            raise InputError("`learner_params` are for the `lightgbm` learner. Choose that one, or leave them out.")
    if settings.learner == "cfa" and not find_spec("torch"):
        raise InputError(needs_extra("The cfa learner", "torch"))
    mitigation = MITIGATIONS[settings.mitigation]
    refits = mitigation.enforces_goal and not mitigation.post_processes
    if settings.strategy != "auto" or settings.prediction or refits:
        settings = settings.without_auto_model()
    if settings.mitigation == "auto" and not settings.goal.needs_labels and "validation_share" not in given:
        settings = dataclasses.replace(settings, validation_share=_PARITY_VALIDATION_SHARE)
    if mitigation.enforces_goal and not mitigation.guides_picks:  # so postponing need not
        settings = dataclasses.replace(settings, postponing=False)
    if settings.known_answers >= settings.batch_size:
        raise InputError("`known_answers` must be less than `batch_size`, or no batch would hold a new row.")
    return settings


def _check_verifying(settings: Settings) -> None:
    if not settings.prediction:
        for name in filter(vars(settings).get, ("score", "random_labels")):
            with field_errors(name):
                raise InputError(
                    f"`{name}` is for verifying a model. Name the column of its decisions in `prediction`."
                )
    elif settings.stream_rate or settings.mitigation not in ("none", "auto"):
        with field_errors(name := "stream_rate" if settings.stream_rate else "mitigation"):
            raise InputError(f"A campaign with `prediction` trains no model, so it takes no `{name}`. Leave one out.")


def load_changes(given: Json) -> Json:
    """Check a change to a running campaign's settings."""
    fixed = [name for name in given if name in SETTING_FIELDS and name not in CHANGEABLE]
    if fixed:
        raise InputError(f"`{fixed[0]}` is fixed once a campaign starts. These can change: {', '.join(CHANGEABLE)}.")
    return checked(given, SettingsSchema(only=CHANGEABLE, partial=True))
