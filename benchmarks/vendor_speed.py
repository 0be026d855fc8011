"""A round by push against one by polling, the same beside vendors that hang, and the labeler report's cost."""

import json
import tempfile
import threading
import time
from pathlib import Path

import fairloop
from tests.people import SETTINGS, hide, people, play
from tests.processes.vendors.test_webhooks import connect, labeling
from tests.running import eventually, serving
from tests.vendors.receiver import receiving

ROUNDS, HUNG = 50, 50


def rounds() -> dict[str, float]:
    table, answers = hide(people(2000))
    released = threading.Event()
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder) / "data") as service,
        receiving(lambda *_: released.wait() and 204) as hung,
    ):

        def start() -> fairloop.Client:
            return service.client.create(table, **SETTINGS, budget=10 * ROUNDS, strategy="entropy")

        def polled() -> float:
            campaign, started = start(), time.perf_counter()
            play(campaign, answers)
            return (time.perf_counter() - started) / ROUNDS

        def pushed() -> float:
            campaign, started = start(), time.perf_counter()
            with receiving(labeling(answers)) as vendor:
                connect(campaign, vendor.url)
                eventually(lambda: len(vendor.received) > ROUNDS)
            return (time.perf_counter() - started) / ROUNDS

        polled()  # warms the workers
        seconds = {"polling": polled(), "push": pushed()}
        stuck = start()
        for number in range(HUNG):
            connect(stuck, hung.url, labeler=f"hung-{number}", size=1)
        eventually(lambda: len(hung.received) >= HUNG)
        seconds |= {f"polling, {HUNG} vendors hung": polled(), f"push, {HUNG} vendors hung": pushed()}
        released.set()
    return seconds


def report(votes: int) -> float:
    table, answers = hide(people(votes // 3 + 60))
    campaign = fairloop.Campaign(table, **SETTINGS, budget=votes, votes=3, strategy="random")
    for labeler in "abc":
        campaign.tell(dict(list(answers.items())[60:]), labeler)
    campaign.labelers()
    started = time.perf_counter()
    campaign.labelers()
    return time.perf_counter() - started


if __name__ == "__main__":
    seconds = rounds() | {f"report on {votes:,} votes": report(votes) for votes in (1_000, 100_000)}
    print(json.dumps({name: f"{1000 * value:.1f} ms" for name, value in seconds.items()}, indent=2))
