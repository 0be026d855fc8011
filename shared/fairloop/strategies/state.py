"""What strategies remember between steps. The trainer writes `StrategyState`, and the selector `SteeringMemory`."""

from msgspec import Struct

from fairloop.arrays import Json
from fairloop.evidence.label_model import LabelModel
from fairloop.learners.logistic import Logistic

Cell = tuple[int, int]  # (1 for the positive label or 0 for any other, group)


class FalconState(Struct, frozen=True):
    """The validation gap, and the cells whose labels would narrow it."""

    measured_on: tuple[int, int]  # the validation sample's revision, and the number of rows
    gap: float | None = None
    targets: list[Cell] = []


class Outlook(Struct, frozen=True):
    """The part of `auto`'s state that is renewed only when the labels have grown, or `basis` has changed."""

    label_model: LabelModel
    basis: tuple[float, int, int]  # the goal, the user's rows, and a checksum of the labels once no more come
    labels_seen: int
    aim: float
    proven: bool  # the verdict needs no more labels
    validation_share: float


class AutoState(Struct, frozen=True):
    """The model's figures on the pool, as the label model estimates them."""

    outlook: Outlook
    counts: list[list[list[float]]]  # [group, label, decision]
    gap: float
    error: float
    accuracy_headroom: float


class Surprise(Struct, frozen=True):
    """How much the labels so far surprise the model where its rule decides. What a batch adds is its reward."""

    total: float
    labels: int


class StrategyState(Struct, frozen=True):
    """What a strategy works out after each fit, for its own use when it steers and picks.

    `helpers` are logistic models that it keeps beside the campaign's model, by name.
    """

    falcon: FalconState | None = None
    auto: AutoState | None = None
    helpers: dict[str, Logistic] = {}
    surprise: Surprise | None = None

    def stored(self) -> "StoredState":
        helpers = {name: helper.to_json() for name, helper in self.helpers.items()}
        return StoredState(self.falcon, self.auto, helpers, self.surprise)


class StoredState(Struct, frozen=True):
    """A `StrategyState` with its helpers in their stored form."""

    falcon: FalconState | None
    auto: AutoState | None
    helpers: dict[str, Json]
    surprise: Surprise | None = None

    def loaded(self, known: StrategyState) -> StrategyState:
        """`known` is an earlier state, whose helpers' inverse Hessians are reused where they still apply."""
        helpers = {name: Logistic.from_json(helper) for name, helper in self.helpers.items()}
        for name, helper in helpers.items():
            helper.adopt(known.helpers.get(name))
        return StrategyState(self.falcon, self.auto, helpers, self.surprise)


class Snapshot(Struct, frozen=True):
    """A training set that steering may return to."""

    loss: float
    gap: float
    rows: bytes  # little-endian int32


class SteeringMemory(Struct):
    """Where `auto` is in an episode of postponing and recalling, and what earlier episodes taught it."""

    target: float | None = None  # the gap that this episode heads for
    best: Snapshot | None = None  # of this episode
    fairest: Snapshot | None = None  # of the whole campaign
    predicted: tuple[float, float] | None = None  # the gap before the last step, and its predicted fall
    closing: bool = False
    trust: float = 1.0  # the share of a predicted change that comes true
    bought: int = 0  # labels, when the last episode began
    basis: tuple[float, int, int] | None = None  # under a decision rule, of the last episode; as in `Outlook`


def state_from_format_1(fit: Json) -> Json:
    """The `StoredState` of a fit, which held untyped `notes` and `guides`."""
    notes, auto = fit["notes"], None
    if "outcomes" in notes:
        model, (max_gap, rows, checksum) = notes["outcomes"], notes["basis"]
        outlook = {name: notes[name] for name in ("aim", "proven", "validation_share")} | {
            "label_model": {"weights": model["weights"]["bytes"], "scale": model["next_scale"]},
            "basis": [max_gap, rows, int(checksum)],
            "labels_seen": notes["seen"],
        }
        auto = notes | {"outlook": outlook, "accuracy_headroom": notes["room"]}
    return {"falcon": notes if "targets" in notes else None, "auto": auto, "helpers": fit["guides"]}


def memory_from_format_1(memory: Json) -> Json:
    """The `SteeringMemory` of a stored selection."""
    best, fairest = (kept and kept | {"rows": kept["rows"]["bytes"]} for kept in map(memory.get, ("best", "kept")))
    return memory | {"best": best, "fairest": fairest}
