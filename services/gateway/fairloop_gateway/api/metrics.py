import time
from collections.abc import Iterator
from itertools import accumulate

from flask import Response
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from fairloop.broker.connection import timings_key
from fairloop.store.leases import SELECTOR, TRAINER
from fairloop.store.steps import TIMING_BOUNDS
from fairloop_gateway.api import monitors, simulations
from fairloop_gateway.campaigns import all_statuses
from fairloop_gateway.context import context
from fairloop_gateway.routing import Blueprint

routes = Blueprint("metrics", __name__, description="Metrics for Prometheus")


def _queues() -> Iterator[Metric]:
    lag = GaugeMetricFamily("fairloop_queue_lag_seconds", "Age of the oldest work that is not done.", labels=["stage"])
    due = GaugeMetricFamily("fairloop_queue_campaigns", "Campaigns with work that is not done.", labels=["stage"])
    for queue in (TRAINER, SELECTOR):
        backlog, now = queue.backlog(context().store.redis), time.time()
        lag.add_metric([queue.name], now - min(backlog.values(), default=now))
        due.add_metric([queue.name], len(backlog))
    yield from (lag, due)


def _timings(stage: str, name: str, meaning: str) -> Metric:
    stored = context().store.redis.hgetall(timings_key(stage))
    bounds = [*map(str, TIMING_BOUNDS), "+Inf"]
    counts = accumulate(int(stored.get(b"%d" % place, 0)) for place in range(len(bounds)))
    return HistogramMetricFamily(name, meaning, list(zip(bounds, counts, strict=True)), float(stored.get(b"sum", 0)))


def _campaigns() -> Iterator[Metric]:
    state = GaugeMetricFamily("fairloop_campaign_state", "1 for the campaign's state.", labels=["campaign", "state"])
    labels = CounterMetricFamily("fairloop_labels", "Labels taken, charged or not.", labels=["campaign"])
    budget = GaugeMetricFamily("fairloop_budget_labels", "The budget, by part.", labels=["campaign", "part"])
    total = GaugeMetricFamily("fairloop_budget_size_labels", "The whole budget.", labels=["campaign"])
    extra = GaugeMetricFamily("fairloop_extra_labels", "Late labels beyond the budget.", labels=["campaign"])
    gap = GaugeMetricFamily("fairloop_gap", "The gap; absent while it is undefined.", labels=["campaign", "metric"])
    accuracy = GaugeMetricFamily("fairloop_accuracy", "The current model's accuracy.", labels=["campaign"])
    for status in all_statuses():
        name = status["id"]
        state.add_metric([name, status["state"]], 1)
        if "budget" not in status:
            continue
        labels.add_metric([name], status["budget"]["spent"] + status["budget"]["extra"])
        total.add_metric([name], status["budget"]["total"])
        extra.add_metric([name], status["budget"]["extra"])
        for part in ("spent", "in_flight", "left"):
            budget.add_metric([name, part], status["budget"][part])
        if status["fairness"]["gap"] is not None:
            gap.add_metric([name, status["fairness"]["metric"]], status["fairness"]["gap"])
        if status["accuracy"] is not None:
            accuracy.add_metric([name], status["accuracy"])
    yield from (state, labels, budget, total, extra, gap, accuracy)


class _Everything(Collector):
    def collect(self) -> Iterator[Metric]:
        yield from _queues()
        yield _timings(TRAINER.name, "fairloop_retrain_seconds", "Time to retrain a campaign.")
        yield _timings(SELECTOR.name, "fairloop_select_seconds", "Time to make a batch, or to postpone or recall.")
        yield from _campaigns()
        yield from monitors.metrics()
        yield from simulations.metrics()


@routes.get("/metrics")
@routes.response(200, {"type": "string"}, content_type="text/plain")
def scrape() -> Response:
    """The figures of the whole service, from Redis, so any one gateway will do."""
    return Response(generate_latest(_Everything()), content_type=CONTENT_TYPE_LATEST)
