"""Round 5,000 of a campaign against round 500, and the growth of what it stores."""

import time

import numpy as np

import fairloop
from fairloop.formats import json_bytes
from tests.people import SETTINGS, hide, people

EARLY, LATE, WINDOW = 500, 5000, 200


def growth(strategy: str = "auto") -> dict[str, float]:
    """By how much a round's time, the training set and the stored bytes grow."""
    table, answers = hide(people(100_000), seed_rows=200)
    settings = {"budget": 10 * LATE + 10, "strategy": strategy, "validation": people(2000, seed=1)}
    campaign = fairloop.Campaign(table, **SETTINGS, **settings)
    seconds, marks = [], []
    for number in range(1, LATE + 1):
        start = time.perf_counter()
        campaign.tell({row_id: answers[row_id] for row_id in campaign.ask().ids})
        seconds.append(time.perf_counter() - start)
        if number in (EARLY, LATE):
            models = [model.to_json() for model in campaign._journal.trained().models().values()]
            state = [
                campaign._journal.events(),
                campaign._journal.trained().to_json(),
                campaign._journal.selection.to_json(),
                models,
            ]
            stored = len(json_bytes(state))
            marks.append([np.mean(seconds[-WINDOW:]), campaign.status()["rows"]["training"], stored])
    return dict(zip(("time", "training rows", "bytes"), np.divide(marks[1], marks[0]).tolist(), strict=True))


if __name__ == "__main__":
    for name in ("auto", "falcon"):
        print(name, ", ".join(f"{what} {ratio:.1f}x" for what, ratio in growth(name).items()))
