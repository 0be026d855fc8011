"""How long a campaign's page takes to load after 100 rounds and after 10,000. The target is at most 3x.

python -m benchmarks.dashboard_speed [FOLDER]

Playing the rounds takes minutes; a FOLDER keeps them for the next run.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.people import SETTINGS, hide, people, play
from tests.processes.web.visitor import Visitor, chromium, sign_in
from tests.running import eventually, serving

ROUNDS, REPEATS, RESTARTS, TARGET = (100, 10_000), 9, 3, 3


def campaign_of(service, pool, answers, rounds):
    """Played through the services, ten labels a round, with budget left for the timed rounds."""
    kept = [each["id"] for each in service.client.campaigns() if each["settings"]["seed"] == rounds]
    if kept:
        campaign = service.client.campaign(kept[0])
    else:
        settings = SETTINGS | {"budget": 10 * rounds, "strategy": "falcon", "seed": rounds}
        campaign = service.client.create(pool, validation=people(2000, seed=1), **settings)
    play(campaign, answers, max(0, rounds - campaign.status()["budget"]["spent"] // 10))
    campaign.update(budget=campaign.status()["budget"]["spent"] + 10 * 4 * REPEATS)
    return campaign


def seconds(load, campaign):
    started = time.perf_counter()
    load(f"/campaigns/{campaign.id}")
    return time.perf_counter() - started


def fetcher(service):
    visitor = Visitor(service).signed_in()

    def fetch(path):
        assert b"The bandit for" in visitor.get(path).data

    return fetch


def time_pages(service, campaigns, answers):
    """The median times of each case, with the two campaigns taking turns."""
    times = {}
    with chromium() as browser:
        sign_in(page := browser.new_page(), service)
        loaders = {"HTTP": fetcher(service), "Chromium": lambda path: page.goto(service.url + path)}
        for name, load in loaders.items():
            for _ in range(REPEATS):
                for place, campaign in enumerate(campaigns):
                    page.goto("about:blank")  # a live page would draw the new charts before they are timed
                    play(campaign, answers, 1)
                    eventually(lambda campaign=campaign: campaign.status()["model"]["up_to_date"])
                    time.sleep(1)  # lets the labelers' figures go stale, so that they are worked out again
                    for case in ("after a new round", "nothing new"):
                        times.setdefault(f"{name}, {case}", ([], []))[place].append(seconds(load, campaign))
    return {case: [statistics.median(each) for each in pair] for case, pair in times.items()}


def time_first_load(folder, campaign):
    """A new gateway must replay the campaign's log, and load the chart library."""
    with serving(folder / "data") as service:
        eventually(lambda: all(service.cli("health", name).returncode == 0 for name in ("trainer", "selector")))
        return seconds(fetcher(service), campaign)


def main():
    pool, answers = hide(people(120_000))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(sys.argv[1] if sys.argv[1:] else temporary).absolute()
        folder.mkdir(exist_ok=True)
        with serving(folder / "data") as service:
            campaigns = [campaign_of(service, pool, answers, rounds) for rounds in ROUNDS]
            times = time_pages(service, campaigns, answers)
        first = [[time_first_load(folder, campaign) for campaign in campaigns] for _ in range(RESTARTS)]
    times["HTTP, first after a restart"] = [statistics.median(each) for each in zip(*first, strict=True)]
    print(f"{'':32}{ROUNDS[0]:>8,} rounds{ROUNDS[1]:>8,} rounds   ratio")
    for case, (short, long) in times.items():
        print(f"{case:32}{1000 * short:>12.0f} ms{1000 * long:>12.0f} ms{long / short:>7.2f}x")
    return int(any(long > TARGET * short for short, long in times.values()))


if __name__ == "__main__":
    sys.exit(main())
