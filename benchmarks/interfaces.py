"""Each job through each interface, on each of `shapes.SHAPES`: how many times as fast as the plain way it is.

The plain way runs in this process, so HTTP and the dashboard get no allowance. For the CLI it runs in a new one.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import numpy as np
import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import fairloop
from benchmarks.shapes import SEED_ROWS, SETTINGS, SHAPES, Plain, chart, group_rates
from tests.processes.web.visitor import Visitor
from tests.running import eventually, serving

AUDIT = SETTINGS | {"prediction": "decision"}
BUDGET, WARM_ROUNDS, STREAMED = 4000, 100, 1000  # the warm rounds buy the validation sample
MAX_RUNS = 40
REPLAYED_ROUNDS = 30  # once with `auto`, and once with random labels
Work = Callable[[], object]
Jobs = Iterator[tuple[str, Work, Work | float]]  # a name, our way, and the plain way or its seconds


def seconds(work: Work, most: float = 1.0) -> float:
    """The median of the runs that fit into `most` seconds: three at least, less the first, which may load a library."""
    times = []
    while len(times) < 3 or (sum(times) < most and len(times) < MAX_RUNS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median_low(times[1:])


def flags(settings: dict) -> list[str]:
    return [
        f"--{name.replace('_', '-')}={value[0] if isinstance(value, list) else value}"
        for name, value in settings.items()
    ]


class Bench:
    def __init__(self, shape: str, folder: Path, service) -> None:
        self.folder, self.service, whole = folder, service, SHAPES[shape].table()
        self.answers, self.pool, self.audited = whole["label"].to_numpy(), folder / "pool.csv", folder / "audited.csv"
        whole.to_csv(self.audited, index=False)
        self.rows = whole.drop(columns=["label", "decision"])
        self.rows.assign(label=whole["label"][:SEED_ROWS]).to_csv(self.pool, index=False)
        self.record, self.ids = self.rows[:1].to_dict("records"), count(len(whole), STREAMED)
        self.settings = SETTINGS | {"budget": min(BUDGET, len(whole) // 2 + 400)}
        self.plain = Plain(self.pool)
        self.plain.ask()

    def plain_round(self) -> None:
        self.plain.labels[self.plain.batch] = self.answers[self.plain.batch]
        self.plain.ask()

    def plain_rates(self) -> pd.DataFrame:
        return group_rates(self.answers, self.plain.model.predict(self.plain.matrix), self.plain.table["group"])

    def plain_audit(self) -> pd.DataFrame:
        table = pd.read_csv(self.audited)
        return group_rates(table["label"], table["decision"], table["group"])

    def plain_proxies(self) -> pd.DataFrame:
        """An audit, and one model of the group, of the size that ours are, on a sample as large."""
        table = pd.read_csv(self.audited)
        sample = table.sample(min(len(table), 20_000), random_state=0)
        features = sample[self.plain.shown].apply(lambda cells: cells if cells.name[0] == "x" else cells.factorize()[0])
        trees = HistGradientBoostingClassifier(max_iter=30, max_leaf_nodes=16, early_stopping=False)
        trees.fit(features[::2], sample["group"][::2]).predict_proba(features[1::2])
        return group_rates(table["label"], table["decision"], table["group"])

    def plain_thresholds(self) -> pd.DataFrame:
        """Fairlearn's, fitted on 70% of at most 200,000 rows and measured on the rest, as `compare` does."""
        table = pd.read_csv(self.audited)[:200_000]
        matrix, groups, labels = self.plain.columns.transform(table), table["group"], table["label"]
        fit, rest = slice(cut := len(table) * 7 // 10), slice(cut, None)
        model = LogisticRegression().fit(matrix[fit], labels[fit] == "yes")
        scores = model.decision_function(matrix)[:, None]  # it takes no sparse matrix, so it is given the scores
        ranking = LogisticRegression().fit(scores[fit], labels[fit] == "yes")
        rule = ThresholdOptimizer(estimator=ranking, prefit=True)
        rule.fit(scores[fit], labels[fit] == "yes", sensitive_features=groups[fit])
        decisions = np.where(rule.predict(scores[rest], sensitive_features=groups[rest]), "yes", "no")
        return group_rates(labels[rest], decisions, groups[rest])

    def plain_training_set(self) -> pd.DataFrame:
        return self.plain.table.assign(label=self.plain.labels)[self.plain.labels != ""]

    def play(self, campaign, rounds: int = 1) -> None:
        for _ in range(rounds):
            campaign.tell({name: self.answers[int(name)] for name in campaign.ask().ids})
            assert campaign.ask().items

    def warmed(self, start, **more):
        campaign = start(self.pool, **self.settings, **more)
        self.play(campaign, WARM_ROUNDS * self.settings["budget"] // BUDGET)
        return campaign

    def measured(self, campaign) -> None:
        """A round, and the figures of the model that it gave."""
        self.play(campaign)
        while not campaign.status()["model"]["up_to_date"]:
            time.sleep(0.002)

    def arriving(self, rows: int) -> pd.DataFrame:
        first = next(self.ids)
        return self.rows[first % 997 :][:rows].assign(id=range(first, first + rows))

    def campaign_jobs(self, start, predict) -> Jobs:
        """What the library and HTTP have alike."""
        yield "first batch", lambda: start(self.pool, **self.settings).ask().items, lambda: Plain(self.pool).ask()
        for _ in range(WARM_ROUNDS * self.settings["budget"] // BUDGET):
            self.plain_round()
        for strategy in ("falcon", "auto"):
            campaign = self.warmed(start, strategy=strategy)
            yield f"{strategy} round", lambda campaign=campaign: self.play(campaign), self.plain_round
        yield "round and status", lambda: self.measured(campaign), lambda: (self.plain_round(), self.plain_rates())
        if campaign.status()["budget"]["left"] <= 10 * (MAX_RUNS + 1):  # on the small table
            campaign = self.warmed(start)
        yield "report", lambda: (self.measured(campaign), campaign.report()), lambda: chart(self.plain_rates())
        yield "training set", campaign.training_set, self.plain_training_set
        yield (
            "predict a row",
            lambda: predict(campaign, self.record),
            lambda: self.plain.predict(pd.DataFrame(self.record)),
        )
        stream = start(self.pool, **self.settings | {"budget": 100_000}, stream_rate=0.1)
        assert stream.ask()
        for size in (1, STREAMED):
            yield (
                f"stream {size:,}",
                lambda size=size: [stream.offer(self.arriving(size)) for _ in range(10)],
                lambda size=size: [self.plain.predict(self.arriving(size)) for _ in range(10)],
            )

    def library(self) -> Jobs:
        yield from self.campaign_jobs(fairloop.Campaign, lambda campaign, rows: campaign.model.predict(rows))
        model = fairloop.Campaign(self.pool, **self.settings).model
        yield (
            "predict a file",
            lambda: model.predict(self.audited),
            lambda: self.plain.predict(pd.read_csv(self.audited)),
        )
        yield "audit", lambda: fairloop.audit(self.audited, **AUDIT, proxies=False), self.plain_audit
        yield "audit with proxies", lambda: fairloop.audit(self.audited, **AUDIT), self.plain_proxies
        monitor, decided = fairloop.Monitor(self.rows, sensitive="group", positive="yes"), self.answers[:STREAMED]
        yield (
            "monitor",
            lambda: (monitor.record(self.arriving(STREAMED).assign(decision=decided)), monitor.status()),
            lambda: (group_rates(decided, decided, (rows := self.arriving(STREAMED))["group"]), rows.to_json()),
        )

        replayed = SETTINGS | {"ignore": ["decision"]}
        yield (
            "simulation",
            lambda: fairloop.simulate(self.audited, **replayed, budget=10 * REPLAYED_ROUNDS, seeds=1),
            2 * (seconds(lambda: Plain(self.pool).ask()) + REPLAYED_ROUNDS * seconds(self.plain_round)),
        )
        yield (
            "thresholds",
            lambda: fairloop.compare(self.audited, **replayed, methods="thresholds"),
            self.plain_thresholds,
        )

    def http(self) -> Jobs:
        client = self.service.client
        yield from self.campaign_jobs(client.create, lambda campaign, rows: campaign.predict(rows))
        body = AUDIT | {"proxies": False}
        yield (
            "audit",
            lambda: client.call("POST", "/v1/audits", json=body | {"table": client.upload(self.audited)}),
            self.plain_audit,
        )

    def cli(self) -> Jobs:
        def ours(*arguments: object, after_round: bool = False) -> Callable[[], str]:
            def run() -> str:
                if after_round:  # or its figures and charts would be ready
                    self.measured(campaign)
                done = self.service.cli(*arguments)
                assert not done.returncode or "Verdict" in done.stdout, done.stderr
                return done.stdout.strip()

            return run

        def plain(imports: str, work: Work = lambda: None) -> float:
            return seconds(lambda: subprocess.run([sys.executable, "-c", f"import {imports}"], check=True)) + seconds(
                work
            )

        learning, measuring = "pandas, sklearn.compose, sklearn.linear_model", "pandas, fairlearn.metrics"
        campaign, batch, model = (
            self.warmed(self.service.client.create),
            self.folder / "batch.csv",
            self.folder / "model.json",
        )
        create = ours("campaign", "create", self.pool, *flags(self.settings))
        yield (
            "first batch",
            lambda: ours("batch", "export", create(), "-o", batch, "--force")(),
            plain(learning, lambda: Plain(self.pool).ask()),
        )

        def exchange() -> None:
            ours("batch", "export", campaign.id, "-o", batch, "--force")()
            pd.read_csv(batch).assign(label=lambda sheet: self.answers[sheet["id"]]).to_csv(batch, index=False)
            ours("labels", "import", campaign.id, batch)()

        yield "auto round", exchange, plain(learning, self.plain_round)
        yield "status", ours("campaign", "status", campaign.id, after_round=True), plain(measuring, self.plain_rates)
        yield (
            "report",
            ours("report", campaign.id, "-o", self.folder / "report.html", after_round=True),
            plain(f"{measuring}, matplotlib.figure", lambda: chart(self.plain_rates())),
        )
        yield (
            "training set",
            ours("export", campaign.id, "training-set"),
            plain("pandas", lambda: self.plain_training_set().to_csv()),
        )
        ours("export", campaign.id, "model", "-o", model)()

        def plain_predictions() -> None:
            rows = pd.read_csv(self.audited)
            rows.assign(score=self.plain.predict(rows)[:, 1]).to_csv(self.folder / "plain.csv")

        yield (
            "predict a file",
            ours("predict", self.audited, "--model", model, "-o", self.folder / "out.csv"),
            plain(learning, plain_predictions),
        )
        yield "audit", ours("audit", self.audited, *flags(AUDIT), "--no-proxies"), plain(measuring, self.plain_audit)

    def dashboard(self) -> Jobs:
        visitor, campaign = Visitor(self.service).signed_in(), self.warmed(self.service.client.create)

        def page(response) -> None:
            assert response.status == 200, response.data

        def form(path: str, file: Path) -> str:
            page(visitor.get(place := visitor.upload(path, file.read_bytes()).headers["Location"]))
            return place

        def first_batch() -> None:
            place = visitor.post(
                form("/campaigns/new", self.pool), metric="demographic_parity", **self.settings
            ).headers["Location"]
            assert self.service.client.campaign(place.rpartition("/")[2]).ask().items

        yield "first batch", first_batch, lambda: Plain(self.pool).ask()
        yield (
            "report",
            lambda: (self.measured(campaign), page(visitor.get(f"/campaigns/{campaign.id}"))),
            lambda: chart(self.plain_rates()),
        )
        yield (
            "audit with proxies",
            lambda: page(visitor.post(form("/audit", self.audited), **AUDIT)),
            lambda: chart(self.plain_proxies()),
        )


INTERFACES = {"library": Bench.library, "HTTP": Bench.http, "CLI": Bench.cli, "dashboard": Bench.dashboard}


class Cell(NamedTuple):
    interface: str
    job: str
    shape: str
    own: float  # seconds
    plain: float

    @property
    def ratio(self) -> float:
        return self.plain / self.own

    def __str__(self) -> str:
        ratio = f"{self.ratio:.{0 if self.ratio >= 10 else 1 if self.ratio > 0.2 else 2}f}"
        return f"{ratio} (+{(self.own - self.plain) * 1e3:,.0f} ms)" if self.ratio < 1 else ratio


def measure(interfaces: Iterable[str], shapes: Iterable[str] = SHAPES) -> list[Cell]:
    cells = []
    # The plain way's solver stops early on some shapes, which only favours it. More threads would slow its small fits.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        for shape in shapes:
            with tempfile.TemporaryDirectory() as name, serving(Path(name) / "data") as service:
                eventually(lambda: all(service.cli("health", each).returncode == 0 for each in ("trainer", "selector")))
                for interface in interfaces:
                    for job, ours, plain in INTERFACES[interface](Bench(shape, Path(name), service)):
                        own, peer = seconds(ours), seconds(plain) if callable(plain) else plain
                        cells.append(Cell(interface, job, shape, own, peer))
                        figures = f"{own * 1e3:.1f} ms against {peer * 1e3:.1f}: {peer / own:.2f}x"
                        print(f"{shape}, {interface}, {job}: {figures}", file=sys.stderr)
    return cells


def table(cells: list[Cell]) -> str:
    shapes, lines = list(dict.fromkeys(cell.shape for cell in cells)), {}
    for cell in cells:
        lines.setdefault((cell.interface, cell.job), []).append(str(cell))
    rows = [
        ["Interface", "Job", *shapes],
        ["---"] * (2 + len(shapes)),
        *([*names, *line] for names, line in lines.items()),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", action="append", choices=SHAPES)
    parser.add_argument("--interface", action="append", choices=INTERFACES)
    arguments = parser.parse_args()
    print(table(measure(arguments.interface or INTERFACES, arguments.shape or SHAPES)))
