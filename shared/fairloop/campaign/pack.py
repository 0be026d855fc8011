"""A campaign's pack for a reviewer: its results, and exactly what they rest on."""

from collections import defaultdict
from importlib.metadata import version as release_of
from typing import TypedDict

import pyarrow as pa

from fairloop import __version__
from fairloop.campaign.agreement import Agreement, agreement
from fairloop.campaign.events import SettingsChanged
from fairloop.campaign.exports import labels_table
from fairloop.campaign.journal import Journal
from fairloop.campaign.operations import Operations
from fairloop.campaign.status import Status, history, status
from fairloop.digests import digest_of, json_digest, table_digest
from fairloop.errors import InputError
from fairloop.evidence.measurement import HistoryPoint
from fairloop.formats import FORMAT
from fairloop.phrases import timestamp
from fairloop.tables.write import table_bytes

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "lightgbm")


class NamedModel(TypedDict):
    """The model that the figures are of. One that cannot be stored has no digest."""

    version: int
    digest: str | None


class NamedRows(TypedDict):
    rows: int
    digest: str


class SettingsChange(TypedDict):
    at: str
    settings: dict[str, object]


class Pack(TypedDict):
    """`settings` are those that the campaign began with. `fairloop` and `libraries` are what wrote this."""

    format: int
    model: NamedModel | None
    tables: dict[str, NamedRows]
    labels: NamedRows
    fairloop: str
    libraries: dict[str, str]
    seed: int
    settings: dict[str, object]
    changes: list[SettingsChange]
    status: Status
    history: list[HistoryPoint]
    labelers: Agreement


def pack_of(campaign: Operations) -> Pack:
    journal, plan = campaign.journal, campaign.journal.plan
    journal.run_steps(journal.clock())
    changes = [event for event in journal.events() if isinstance(event, SettingsChanged)]
    evidence, error = journal.measured()  # nothing below reads the log again, until the model is fetched
    ledger, rows = journal.ledger, journal.rows
    labels = labels_table(rows, ledger)
    pack: Pack = {
        "format": FORMAT,
        "model": None,
        "tables": _tables(journal),
        "labels": {"rows": labels.num_rows, "digest": digest_of(table_bytes(labels, "csv"))},
        "fairloop": __version__,
        "libraries": {name: release_of(name) for name in _LIBRARIES},
        "seed": plan.settings.seed,
        "settings": plan.settings.public(),
        "changes": [{"at": timestamp(event.at), "settings": event.changes} for event in changes],
        "status": status(journal.id, plan, ledger, evidence, error),
        "history": history(ledger, evidence),
        "labelers": agreement(rows, ledger),
    }
    if evidence and (version := evidence["version"]) and not plan.settings.prediction:
        model = campaign.model(version)  # which keeps it, so that the digest can always be checked
        try:
            pack["model"] = {"version": version, "digest": model.digest}
        except InputError:
            pack["model"] = {"version": version, "digest": None}
    return pack


def _tables(journal: Journal) -> dict[str, NamedRows]:
    """By role. Rows that were added later come as many tables, so those of one origin are named together."""
    by_role: dict[str, list[pa.Table]] = defaultdict(list)
    for role, table_id in journal.definition.tables.items():
        by_role[role].append(journal.tables.get(table_id))
    for origin, table in zip(journal.ledger.added.tables.values(), journal.rows.added, strict=False):
        by_role[f"added_{origin}"].append(table)
    return {
        role: {
            "rows": sum(map(len, tables)),
            "digest": json_digest(list(map(table_digest, tables))) if tables[1:] else table_digest(tables[0]),
        }
        for role, tables in by_role.items()
    }
