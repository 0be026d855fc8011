"""The HTTP API. Routes only translate; the rules are in the library."""

from fairloop_gateway.api import (
    audits,
    campaigns,
    health,
    inspections,
    keys,
    label_files,
    labeling,
    metrics,
    monitors,
    results,
    simulations,
    streams,
    tables,
    vendors,
)

BLUEPRINTS = [
    tables.routes,
    campaigns.routes,
    labeling.routes,
    keys.routes,
    label_files.routes,
    vendors.routes,
    streams.routes,
    results.routes,
    audits.routes,
    inspections.routes,
    monitors.routes,
    simulations.routes,
    health.routes,
    metrics.routes,
]
