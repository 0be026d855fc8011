"""A monitor's recent rows, as the table and the settings of a campaign that builds a model or verifies this one."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from fairloop.analysis.monitor.chunks import chunk_columns
from fairloop.analysis.monitor.state import UNKNOWN
from fairloop.analysis.monitor.tracker import DECISION, OUTCOME, Mark
from fairloop.analysis.monitor.watch import Watch
from fairloop.analysis.proxies import find_proxies
from fairloop.arrays import Json
from fairloop.campaign.dataset import plan_for
from fairloop.campaign.settings import load_settings
from fairloop.errors import InputError, NotReadyError, field_errors
from fairloop.tables.columns import as_column
from fairloop.tables.text import fold

_FROM_MONITOR = (
    "bands", "missing", "not_missing",
    "label", "positive", "sensitive", "id_column", "categorical", "text",
    "metric", "max_gap", "min_ratio", "min_accuracy", "selection_rate", "intersect",
)  # fmt: skip
_OF_OTHER_ROWS = ("prediction", "score", "random_labels", "name", "practice")
_OF_ONE_KIND = ("stop_early", "stream_rate", "strategy", "learner", "mitigation", "postponing", "group_aware")
_SCORE_NAME = re.compile(r"score|prob(a|$|\b|_)|pred(ict|$|\b|_)|confidence|logit")
_TELLING_AUC = 0.95


def kept_rows(chunks: Iterable[bytes]) -> pa.Table:
    """The kept rows, oldest first. Posts may differ in their columns."""
    columns: dict[str, tuple[str, list[str | None]]] = {}
    count = 0
    for chunk in map(chunk_columns, chunks):
        for name, cells in chunk.items():
            column = columns.setdefault(fold(name), (name, []))[1]
            column += [None] * (count - len(column)) + [*cells]
        count += len(cells)
    if not count:
        raise NotReadyError("The monitor has no rows yet. Post decisions first.")
    return pa.table(
        {name: pa.array(cells + [None] * (count - len(cells)), pa.string()) for name, cells in columns.values()}
    )


def with_outcomes(watch: Watch, rows: pa.Table, marks: Sequence[Mark]) -> pa.Table:
    """The kept rows with their decisions and outcomes."""
    codes, classes = np.array(marks), as_column(watch.classes)
    outcomes = classes.take(pa.array(codes[:, OUTCOME], mask=codes[:, OUTCOME] == UNKNOWN))
    rows = rows.append_column(watch.settings.prediction, classes.take(codes[:, DECISION]))
    return rows.append_column(watch.settings.label, outcomes)


def verifies(watch: Watch, recent: pa.Table, inherited: Json, given: Mapping[str, object]) -> bool:
    """Whether the campaign verifies. By default it does if the followed one did, or if there are no features."""
    verify, has_features = given.get("verify"), bool(_features(watch, recent))
    with field_errors("verify"):
        if not isinstance(verify, bool | None):
            raise InputError("`verify` must be true or false.")
        if verify is False and not has_features:
            raise InputError("The posted rows have no features to build a model on. Post some, or verify the model.")
    return (
        bool(given.get("prediction") or inherited.get("prediction") or not has_features) if verify is None else verify
    )


def campaign_start(watch: Watch, recent: pa.Table, inherited: Json, given: Json) -> tuple[pa.Table, Json]:
    """A campaign's table and settings. `inherited` are those of the campaign that the monitor follows."""
    settings, verify = watch.settings, verifies(watch, recent, inherited, given)
    dropped = _OF_OTHER_ROWS + _OF_ONE_KIND * (verify != bool(inherited.get("prediction")))
    start = {name: value for name, value in inherited.items() if name not in dropped}
    start |= {name: getattr(settings, name) for name in _FROM_MONITOR}
    start |= {"classes": watch.classes, "cutoff": watch.goal.cutoff}
    if verify:
        start |= {"prediction": settings.prediction, "score": _score(watch, recent)}
    features, present = _features(watch, recent), set(map(fold, recent.column_names))
    for name in ("categorical", "ignore", "show", "text"):
        if start.get(name) is not None:
            start[name] = [column for column in start[name] if fold(column) in present]
    start |= {name: value for name, value in given.items() if name != "verify"}
    used = {*features, *map(fold, [settings.id_column, settings.label, *settings.sensitive])}
    used |= {fold(str(start.get(role) or "")) for role in ("prediction", "score")}
    extra = [name for name in recent.column_names if fold(name) not in used and name != settings.prediction]
    ignored = start.get("ignore") or []
    start["ignore"] = [*([ignored] if isinstance(ignored, str) else ignored), *extra]
    table = recent if verify else _seeded(recent.drop_columns([settings.prediction]), settings.label)
    if not inherited and start.get("show") is None and (telling := _telling(watch, recent, features)):
        start["show"] = [name for name in plan_for(load_settings(start), table, {})[0].shown if name not in telling]
    return table, start


def _seeded(table: pa.Table, label: str) -> pa.Table:
    """Outcomes in the older half of the rows are seed labels.

    The newer half is the pool, whole: the rows that still lack an outcome would be a biased sample.
    """
    older, newer = table.slice(0, table.num_rows // 2), table.slice(table.num_rows // 2)
    if (seeds := older.filter(older[label].is_valid())).num_rows == 0:
        newer = table
    blank = pa.nulls(newer.num_rows, table[label].type)
    return pa.concat_tables([seeds, newer.set_column(table.num_columns - 1, label, blank)])


def _score(watch: Watch, recent: pa.Table) -> str | None:
    """The posted column of scores. Unless a setting names it, it is `score`, if that has no other use."""
    own = watch.settings
    taken = map(fold, [own.id_column, own.prediction, own.label, *own.sensitive, *(watch.columns or ())])
    wanted = fold(own.score) if own.score else None if "score" in taken else "score"
    return next((name for name in recent.column_names if fold(name) == wanted), None)


def _features(watch: Watch, recent: pa.Table) -> set[str]:
    """The posted columns that describe a person, folded: the pool's or, with no pool, all that have no role."""
    settings = watch.settings
    roles = [settings.id_column, settings.prediction, settings.label, _score(watch, recent) or "", *settings.sensitive]
    names = set(map(fold, recent.column_names)) - set(map(fold, roles))
    return names if watch.columns is None else names & set(map(fold, watch.columns))


def _telling(watch: Watch, recent: pa.Table, features: set[str]) -> set[str]:
    """The features from which a labeler could read the model's decision and, with no pool, those named like a score."""
    names = [name for name in recent.column_names if fold(name) in features]
    found, _ = find_proxies(recent, [watch.settings.prediction], names, watch.settings.categorical, 0, jointly=False)
    named = {name for name in names if watch.columns is None and _SCORE_NAME.search(fold(name))}
    scored = (item for entry in found for item in entry["features"] if "words" not in item)  # prose is there to be read
    return named | {item["name"] for item in scored if item["auc"] >= _TELLING_AUC}
