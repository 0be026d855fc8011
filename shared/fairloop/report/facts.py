"""What a campaign's page needs, copied from its ledger at a cost that does not grow with its rounds."""

from collections import defaultdict

import numpy as np

from fairloop.arrays import Json
from fairloop.campaign.agreement import agreement
from fairloop.campaign.events import Reward
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import NO_LABEL
from fairloop.campaign.rows import Rows
from fairloop.evidence.uses import USES
from fairloop.report.charts import thinned

_MAX_DRAWS, _MAX_BANDITS = 120, 2


def campaign_facts(status: Json, history: list[Json], rows: Rows, ledger: Ledger, labelers: Json | None = None) -> Json:
    """`labelers` is the agreement report, if the caller has it already."""
    seeds = np.flatnonzero(ledger.seed_labels != NO_LABEL)
    bought = ledger.use_counts - np.bincount(ledger.use[seeds], minlength=len(USES))
    return {
        "status": status,
        "history": history,
        "labelers": labelers or agreement(rows, ledger),
        "bandits": _bandits(ledger.history.rewards),
        "bought": dict(zip(USES, bought.tolist(), strict=True)),
        "data": {"rows": len(ledger.use), "seed_rows": len(seeds), "shown": rows.plan.shown},
    }


def _bandits(rewards: list[Reward]) -> list[Json]:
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
