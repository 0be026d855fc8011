"""An honest labeler's rounds under a default `serve`, alone and on a bad day, in alternating spells.

On a bad day a second key of the same campaign polls for everything and skips it, and posts 3.5 MB of junk, each as fast
as it is answered. The campaign's webhook receiver never finishes an answer, and twelve audits of a large table are
always waiting. A round is labels posted and the next batch received. Memory is read at the end of each bad spell.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import urllib3

from fairloop import Client
from tests.people import SETTINGS, hide, people
from tests.running import TOKEN, serving
from tests.vendors.receiver import CONTINUE, answering

AUDITS = 12
JUNK = b'{"labels":[%s]}' % b",".join([b'{"row":"0-0100","answer":"perhaps"}'] * 100_000)


def harass(url, path, key, table_id, stop):
    """In a process of its own, so that it shares no interpreter lock with the labeler who is timed."""
    pool, seen = urllib3.PoolManager(maxsize=AUDITS + 2, retries=False), Counter()

    def send(kind, method, route, token=key, **options):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        response = pool.request(method, url + route, headers=headers, **options)
        seen[f"{kind} {response.status}"] += 1
        return response

    def skip_everything():
        response = send("poll", "GET", f"{path}/batch?size=100000&lease_seconds=31622400&wait=1")
        if response.status == 200:
            skips = [{"id": item["id"], "label": None} for item in response.json()["items"]]
            send("skip", "POST", f"{path}/labels", json={"labels": skips})

    def post_junk():
        send("junk", "POST", f"{path}/labels", body=JUNK)

    def audit():
        settings = {"table": table_id, "prediction": "hired", "positive": "yes", "sensitive": ["sex"]}
        send("audit", "POST", "/v1/audits", TOKEN, json=settings)

    def repeat(action):
        while not stop.is_set():
            action()

    actions = [skip_everything, post_junk, *[audit] * AUDITS]
    with ThreadPoolExecutor(len(actions)) as threads:
        list(threads.map(repeat, actions))
    print("  Answered:", dict(sorted(seen.items())), flush=True)


def rounds(labeler, answers, seconds):
    taken, batch, until = [], labeler.ask(), time.perf_counter() + seconds
    while (start := time.perf_counter()) < until:
        labeler.tell({row_id: answers[row_id] for row_id in batch.ids})
        batch = labeler.ask()
        taken.append(time.perf_counter() - start)
        time.sleep(0.05)
    return taken


def memory(service):
    sizes = [each.memory_full_info().pss / 2**20 for each in psutil.Process(service.process.pid).children(True)]
    return f"{len(sizes)} processes hold {sum(sizes):,.0f} MiB, the largest {max(sizes):,.0f}"


def main(spells, seconds, audit_rows):
    (table, answers), taken = hide(people(30_000)), {"alone": [], "on a bad day": []}
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder) / "data") as service:
        campaign = service.client.create(table, **SETTINGS, budget=25_000, batch_size=10)
        honest = Client(service.url, campaign.create_key("honest"), campaign.id)
        table_id = service.client.upload(people(audit_rows).drop(columns="id"))
        rounds(honest, answers, seconds / 2)  # the first fits load libraries
        for spell in range(spells):
            taken["alone"] += rounds(honest, answers, seconds)
            stop, key = multiprocessing.Event(), campaign.create_key(f"hostile {spell}")
            with answering(CONTINUE, CONTINUE) as endless:
                vendor = {"url": endless, "labeler": f"vendor {spell}"}
                connection = campaign.call("POST", campaign.path("/connections/webhook"), json=vendor)
                arguments = (service.url, campaign.path(""), key, table_id, stop)
                (others := multiprocessing.Process(target=harass, args=arguments)).start()
                taken["on a bad day"] += rounds(honest, answers, seconds)
                print(f"After bad spell {spell + 1}: {memory(service)}.", flush=True)
                stop.set()
                others.join()
                campaign.call("DELETE", campaign.path(f"/connections/{connection['id']}"))
    for name, times in taken.items():
        print(f"{name}: {len(times)} rounds, median {np.median(times):.3f} s, p95 {np.quantile(times, 0.95):.3f} s")
    alone, beside = (np.quantile(times, 0.95) for times in taken.values())
    print(f"The p95 is {beside / alone:.2f} times that alone.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spells", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=15, help="The length of each spell.")
    parser.add_argument("--audit-rows", type=int, default=500_000)
    options = parser.parse_args()
    main(options.spells, options.seconds, options.audit_rows)
