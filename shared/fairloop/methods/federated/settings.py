"""The settings of a federation and of its repair."""

from dataclasses import dataclass
from typing import Any

from marshmallow import fields

from fairloop.campaign.settings import as_in_campaigns
from fairloop.checks import Whole, choice, number, setting, share

# These fix how rows are read, and stay as they were at training.
COLUMN_SETTINGS = ("label", "positive", "sensitive", "id_column", "categorical", "ignore", "group_aware")


@dataclass(frozen=True)
class Settings:
    """The settings that `Federation` and `simulate` take as keywords; `help(Federation)` explains each."""

    label: str = setting(fields.String(), "Label column, with two values.")
    positive: Any = setting(*as_in_campaigns("positive"))
    sensitive: list[str] = setting(*as_in_campaigns("sensitive"))
    id_column: str | None = setting(fields.String(), "Column of row ids, which is no feature.", None)
    categorical: list[str] = setting(*as_in_campaigns("categorical"))
    ignore: list[str] = setting(*as_in_campaigns("ignore"))
    group_aware: bool = setting(*as_in_campaigns("group_aware"))
    metric: str = setting(*as_in_campaigns("metric"))
    seed: int = setting(*as_in_campaigns("seed"))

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
