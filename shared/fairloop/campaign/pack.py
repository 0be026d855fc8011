"""A campaign's pack for a reviewer: its results, and exactly what they rest on."""

from collections import defaultdict
from functools import cache
from importlib.metadata import version as release_of
from typing import TypedDict
from weakref import WeakKeyDictionary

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


_named_tables: WeakKeyDictionary[Journal, dict[str, NamedRows]] = WeakKeyDictionary()  # by id; none ever changes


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
        "libraries": dict(_releases()),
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


@cache
def _releases() -> dict[str, str]:
    return {name: release_of(name) for name in _LIBRARIES}


def _tables(journal: Journal) -> dict[str, NamedRows]:
    """By role. Rows that were added later come as many tables, so those of one origin are named together."""
    roles = {table_id: f"added_{origin}" for table_id, origin in journal.ledger.added.tables.items()}
    added = dict(zip(roles, journal.rows.added, strict=False))
    named = _named_tables.setdefault(journal, {})
    by_role: dict[str, list[NamedRows]] = defaultdict(list)
    for role, table_id in [*journal.definition.tables.items(), *((roles[table_id], table_id) for table_id in added)]:
        if table_id not in named:
            table = added[table_id] if table_id in added else journal.tables.get(table_id)
            named[table_id] = {"rows": len(table), "digest": table_digest(table)}
        by_role[role].append(named[table_id])
    return {
        role: {
            "rows": sum(table["rows"] for table in tables),
            "digest": json_digest([table["digest"] for table in tables]) if tables[1:] else tables[0]["digest"],
        }
        for role, tables in by_role.items()
    }
