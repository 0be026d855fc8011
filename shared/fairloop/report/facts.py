"""What a campaign's page needs, copied from its ledger at a cost that does not grow with its rounds."""

from collections import defaultdict
from typing import TypedDict

import numpy as np

from fairloop.campaign.agreement import Agreement, agreement
from fairloop.campaign.events import Reward
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import NO_LABEL
from fairloop.campaign.rows import Rows
from fairloop.campaign.status import Status
from fairloop.evidence.measurement import HistoryPoint
from fairloop.evidence.uses import USES
from fairloop.report.charts import thinned

_MAX_DRAWS, _MAX_BANDITS = 120, 2


class BanditDraws(TypedDict):
    name: str
    batches: list[int]
    arms: dict[str, list[float]]  # each arm's probability at each of those batches


class Facts(TypedDict):
    status: Status
    history: list[HistoryPoint]
    labelers: Agreement
    bandits: list[BanditDraws]
    bought: dict[str, int]  # rows, by use
    rows: int
    seed_rows: int
    shown: list[str]


def campaign_facts(
    status: Status, history: list[HistoryPoint], rows: Rows, ledger: Ledger, labelers: Agreement | None = None
) -> Facts:
    """`labelers` is the agreement report, if the caller has it already."""
    seeds = np.flatnonzero(ledger.seed_labels != NO_LABEL)
    bought = ledger.use_counts - np.bincount(ledger.use[seeds], minlength=len(USES))
    return {
        "status": status,
        "history": history,
        "labelers": labelers or agreement(rows, ledger),
        "bandits": _bandits(ledger.history.rewards),
        "bought": dict(zip(USES, bought.tolist(), strict=True)),
        "rows": len(ledger.use),
        "seed_rows": len(seeds),
        "shown": status["shown"],
    }


def _bandits(rewards: list[Reward]) -> list[BanditDraws]:
    """Evenly spread draws of the bandits that drew most."""
    draws: dict[str, list[Reward]] = defaultdict(list)
    for place in thinned(len(rewards), _MAX_DRAWS):
        draws[rewards[place].arm.bandit].append(rewards[place])
    busiest = sorted(draws, key=lambda name: -len(draws[name]))[:_MAX_BANDITS]
    in_order = {name: sorted(draws[name], key=lambda draw: draw.batch) for name in busiest}
    return [
        {
            "name": name,
            "batches": [draw.batch for draw in drawn],
            "arms": {
                arm: [draw.arm.probabilities.get(arm, 0) for draw in drawn]
                for arm in dict.fromkeys(arm for draw in drawn for arm in draw.arm.probabilities)
            },
        }
        for name, drawn in in_order.items()
    ]
