"""kill -9 of random processes under eight labelers: no label may be lost or charged twice.

A ninth labeler works alone on a third campaign, whose batches must be those of an undisturbed library run.
"""

import argparse
import io
import json
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import pandas as pd

import fairloop
from fairloop.broker.connection import campaign_key
from tests.people import SETTINGS, hide, people, play
from tests.running import Cluster, eventually

PROCESSES = ("redis", "gateway", "trainer", "selector")


class Labeler:
    def __init__(self, client, name, answers, seed):
        self.client, self.name, self._answers, self._random = client, name, answers, random.Random(seed)
        self.batches, self.acknowledged = [], {}
        self.round_began = 0.0  # when the labels were sent that brought the newest batch

    def work(self, stop):
        batch = self.client.ask(self.name)
        while not stop.wait(self._random.uniform(0, 0.3)):
            self.batches.append(batch.ids)
            cut = self._random.randrange(len(batch.ids))
            for part in [batch.ids[:cut]] * self._random.randrange(1, 3) + [batch.ids[cut:]]:  # some go twice
                labels, began = {row_id: self._answers[row_id] for row_id in part}, time.monotonic()
                self.client.tell(labels, self.name)
                self.acknowledged |= labels
            batch = self.client.ask(self.name)
            self.round_began = began


def audit(cluster, labelers):
    """Hold what a campaign stored against what its labelers were told."""
    client = labelers[0].client
    acknowledged = {row_id: label for labeler in labelers for row_id, label in labeler.acknowledged.items()}
    exported = pd.read_csv(io.BytesIO(client.download("labels")), dtype=str)
    stored = dict(zip(exported["id"], exported["label"], strict=True))
    budget = client.status()["budget"]
    events = map(json.loads, cluster.redis.lrange(campaign_key(client.id, "log"), 0, -1))
    rewarded = [reward["batch"] for event in events for reward in event.get("rewards", ())]
    return Counter(
        labels=len(acknowledged),
        lost=sum(stored.get(row_id) != label for row_id, label in acknowledged.items()),
        wrongly_charged=abs(budget["spent"] + budget["extra"] - len(acknowledged)),
        bought_twice=sum(len(ids) for labeler in labelers for ids in labeler.batches) - len(acknowledged),
        rewards=len(rewarded),
        rewarded_twice=len(rewarded) - len(set(rewarded)),
    )


def run(cluster, victims, seed=0):
    """Kill and restart each of `victims` in turn. Returns the audit, and the recovery time after each kill."""
    table, answers = hide(people(2_000 + 400 * len(victims)))
    settings = SETTINGS | {"budget": len(table), "batch_size": 3, "strategy": "falcon", "fairness_share": 0.7}
    settings["validation"] = people(300, seed=1)
    clients = [cluster.client.create(table, **settings) for _ in range(3)]
    teams = [
        [Labeler(client, f"labeler {place}", answers, f"{seed} {team} {place}") for place in range(size)]
        for team, (client, size) in enumerate(zip(clients, (4, 4, 1), strict=True))
    ]
    everyone = [labeler for team in teams for labeler in team]
    stop, chance, recoveries = threading.Event(), random.Random(seed), []
    with ThreadPoolExecutor(len(everyone)) as pool:
        work = [pool.submit(labeler.work, stop) for labeler in everyone]

        def served_since(moment):
            assert not any(each.done() for each in work), [each.result() for each in work if each.done()]
            return all(any(labeler.round_began > moment for labeler in team) for team in teams)

        try:
            eventually(lambda: served_since(0))
            for victim in victims:
                time.sleep(chance.uniform(0, 0.3))
                cluster.kill(victim)
                cluster.start(victim)
                back = time.monotonic()
                eventually(lambda back=back: served_since(back))
                recoveries.append(time.monotonic() - back)
        finally:
            stop.set()
        for each in work:
            each.result()
    found = Counter()
    for team in teams:
        found.update(audit(cluster, team))
    alone = teams[-1][0].batches
    undisturbed = play(fairloop.Campaign(table, **settings), answers, len(alone))
    found.update(batches_compared=len(alone), batches_changed=sum(map(list.__ne__, alone, undisturbed)))
    return dict(found), recoveries


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    victims = random.Random(options.seed).choices(PROCESSES, k=options.kills)
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder) / "data") as cluster:
        found, recoveries = run(cluster.start(*PROCESSES), victims, options.seed)
    print(", ".join(f"{name.replace('_', ' ')}: {count:,}" for name, count in found.items()))
    print("From the process being back until every campaign has had a whole new round:")
    for name in sorted(set(victims)):
        seconds = [taken for victim, taken in zip(victims, recoveries, strict=True) if victim == name]
        print(f"  {name}, {len(seconds)} kills: median {median(seconds):.2f} s, longest {max(seconds):.2f} s")
