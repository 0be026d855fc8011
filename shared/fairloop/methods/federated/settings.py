"""The settings of a federation and of its repair."""

from dataclasses import dataclass
from typing import Any

from marshmallow import fields, validate

from fairloop.checks import LabelValue, Names, Whole, choice, number, setting, share
from fairloop.fairness.counts import METRICS

# These fix how rows are read, and stay as they were at training.
COLUMN_SETTINGS = ("label", "positive", "sensitive", "id_column", "categorical", "ignore", "group_aware")


@dataclass(frozen=True)
class Settings:
    label: str = setting(fields.String(), "Label column, with two values.")
    positive: Any = setting(LabelValue(), "The label value whose rates are compared.")
    sensitive: list[str] = setting(
        Names(validate=validate.Length(min=1)), "Group columns; several give their intersections."
    )
    id_column: str | None = setting(fields.String(), "Column of row ids, which is no feature.", None)
    categorical: list[str] = setting(Names(), "Number columns that are codes.", ())
    ignore: list[str] = setting(Names(), "Columns that are not features.", ())
    group_aware: bool = setting(fields.Boolean(), "Whether the model may read the sensitive columns.", False)
    metric: str = setting(choice(METRICS), "The rates that should be equal across groups.", "demographic_parity")
    seed: int = setting(Whole(0, 2**32 - 1), "Seed of every random choice.", 0)

    rounds: int = setting(Whole(1, 100_000), "Rounds of FedAvg, with one local epoch in each.", 30)
    learning_rate: float = setting(number(0, 100, above=True), "The size of a client's gradient steps.", 0.1)
    batch_size: int = setting(Whole(1, 1_000_000), "Rows in each of those steps.", 64)
    timeout: float = setting(number(0, 86_400, above=True), "Seconds to wait for a worker's answer.", 60)

    repair_rounds: int = setting(Whole(0, 100_000), "Updates to ask for after a client is forgotten.", 50)
    shortlist: str = setting(
        choice(("gradient", "everyone", "leaver")),
        "Whom to ask: clients whose updates are like the target cell's gradient; all; or those like the leaver's "
        "update, which makes the forgetting approximate.",
        "gradient",
    )
    shortlist_size: int = setting(Whole(1, 100_000), "K: the clients on the shortlist.", 5)
    selection: str = setting(
        choice(("exp3", "uniform", "most_similar", "average")),
        "Which of them to ask in a round; `average` asks all, and averages their updates.",
        "exp3",
    )
    exploration: float = setting(number(0, 1, above=True), "Gamma: the share of EXP3's draws that explore.", 0.2)
    cell_weight: float = setting(number(1, 1000), "The weight of the target cell's rows in a repair.", 10)
    gate: bool = setting(fields.Boolean(), "Accept only updates that raise validation fairness.", True)
    halvings: int = setting(Whole(0, 20), "How often the gate may halve an update, to find its best size.", 3)
    accuracy_margin: float = setting(share(), "The validation accuracy that a repair may cost.", 0.02)
    local_check: bool = setting(fields.Boolean(), "Clients withhold updates that do not help their own rows.", False)
