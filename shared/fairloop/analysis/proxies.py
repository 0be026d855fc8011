"""Which features give a sensitive column away.

A model learns the group on half of the rows, and is scored on the other half by the area under its
ROC curve, for the group that it tells best from the rest: 0.5 is a guess, and 1 gives the group away.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import NotRequired, TypedDict

import numpy as np
import pyarrow as pa

from fairloop.analysis.auc import Auc, best_auc
from fairloop.analysis.group_trees import group_probabilities
from fairloop.analysis.telling_words import telling_words
from fairloop.arrays import Array, Matrix
from fairloop.errors import InputError
from fairloop.fairness.groups import find_groups
from fairloop.features.encoder import fit_encoder
from fairloop.features.text import texts_of
from fairloop.seeds import Stream
from fairloop.tables.cells import Categories, parse_cells
from fairloop.tables.style import Style
from fairloop.tables.threads import parallel_map

PROXY_AUC = 0.65
MAX_ROWS = 20_000
_MIN_GROUP_ROWS = 10  # in each half
_MAX_GROUPS = 12
_MAX_BINS = 32
_TEXT_SCALE = 0.15  # text is scaled for a logistic model, and least squares needs a firmer penalty


class FeatureAuc(Auc):
    name: str
    is_proxy: bool
    words: NotRequired[dict[str, list[str]]]  # of a text that is a proxy: by group, those that most give it away


class Proxies(TypedDict):
    """How well the features predict one sensitive column."""

    column: str
    rows: int
    together: Auc  # of `features`, which lacks the columns in `skipped`
    skipped: list[str]
    features: list[FeatureAuc]
    without_proxies: Auc | None


@dataclass(frozen=True)
class _Binned:
    codes: Array  # bins in order, or categories from the commonest down
    is_category: bool


def find_proxies(
    table: pa.Table,
    sensitive: Sequence[str],
    features: Sequence[str],
    categorical: Collection[str],
    seed: int,
    *,
    text: Collection[str] | None = None,
    jointly: bool = True,
) -> tuple[list[Proxies], list[str]]:
    """An entry for each sensitive column, and notes on what could not be looked at.

    Unless `jointly`, the features together count for no more than the best of them.
    """
    rows = Stream.PROXY_SAMPLE.generator(seed).choice(table.num_rows, min(table.num_rows, MAX_ROWS), replace=False)
    # The sample stays in the table's order, which needs no copy of a small table, and its codes are shuffled.
    sample, shuffled = table.select([*sensitive, *features]), rows.argsort().argsort()
    sample = sample.take(np.sort(rows)) if len(rows) < table.num_rows else sample

    prose: set[str] = set()

    def encoded(name: str) -> _Binned | Matrix | None:
        try:
            encoder, parsed = fit_encoder(sample, [name], categorical, text)
        except InputError:
            values = _mostly_numbers(sample, name)
            return None if values is None else _binned(values)
        prose.update(encoder.texts)
        scale = _TEXT_SCALE if encoder.text_columns else 1
        return _binned(parsed[name]) if parsed else encoder.transform(sample) * scale

    found = dict(zip(features, parallel_map(encoded, features, len(rows) * len(features)), strict=True))
    read = {name: feature for name, feature in found.items() if feature is not None}
    skipped = [name for name in features if name not in read]
    notes = [
        f"Column {name!r} was not checked for proxies: it is empty or nearly unique. "
        "List it under `categorical` or `text` to check it."
        for name in skipped
    ]
    entries = []
    for column in sensitive if read else ():
        groups = find_groups([sample[column]])
        known = shuffled[groups.known[groups.codes[shuffled]]]
        own = {name: _of_rows(feature, known) for name, feature in read.items()}
        if entry := _proxies_of(column, own, groups.codes[known], skipped, jointly):
            for feature in (each for each in entry["features"] if each["is_proxy"] and each["name"] in prose):
                cells = texts_of(sample[feature["name"]].take(known))
                feature["words"] = telling_words(cells, groups.codes[known], groups.names)
            entries.append(entry)
        else:
            notes.append(f"Proxies of {column!r} were not looked for: that needs two groups of about 30 rows or more.")
    return entries, notes


def _mostly_numbers(table: pa.Table, name: str) -> Array | None:
    """The numbers in a column that a model would refuse for a few odd cells, which count as missing."""
    with suppress(InputError):
        parsed = parse_cells(table[name], name, Style(table))
        if parsed and parsed.unread is not None and 0 < parsed.unread.sum() < np.isfinite(parsed.values).sum():
            return parsed.values
    return None


def _of_rows(feature: _Binned | Matrix, rows: Array) -> _Binned | Matrix:
    return replace(feature, codes=feature.codes[rows]) if isinstance(feature, _Binned) else feature[rows]


def _binned(values: Array | Categories) -> _Binned:
    if isinstance(values, Categories):
        ranks = np.argsort(np.argsort(-np.bincount(values.codes), kind="stable"))
        return _Binned(ranks[values.codes], is_category=True)
    known = np.sort(values)[: np.count_nonzero(~np.isnan(values))]  # a missing number sorts last
    edges, bins = known[np.append(True, known[1:] > known[:-1])], int(np.clip(len(known) // 50, 4, _MAX_BINS))
    if len(edges) > 2 * bins:
        edges = np.unique(known[((len(known) - 1) * np.linspace(0, 1, bins + 1)[1:]).astype(int)])
    codes = len(edges) - (values <= edges[:, None]).sum(axis=0, dtype=np.uint8)  # and so gets a bin of its own
    return _Binned(codes, is_category=False)


def _proxies_of(
    column: str, features: dict[str, _Binned | Matrix], groups: Array, skipped: list[str], jointly: bool
) -> Proxies | None:
    half, sizes = len(groups) // 2, np.bincount(groups)
    fewest = np.minimum(*(np.bincount(part, minlength=len(sizes)) for part in (groups[:half], groups[half:])))
    judged = [group for group in np.argsort(-sizes, kind="stable") if fewest[group] >= _MIN_GROUP_ROWS][:_MAX_GROUPS]
    if len(judged) < 2:
        return None
    places = np.full(len(sizes), len(judged))
    places[judged] = range(len(judged))
    known, hidden = places[groups[:half]], places[groups[half:]]
    binned = {name: feature for name, feature in features.items() if isinstance(feature, _Binned)}

    def scored(scores: Array) -> Auc:
        return best_auc(scores, np.eye(len(judged) + 1)[hidden], len(judged))

    singly = {
        name: _by_table(feature.codes, known, hidden, len(judged))
        if name in binned
        else scored(_by_ridge(feature, known))
        for name, feature in features.items()
    }
    listed: list[FeatureAuc] = [
        {
            "name": name,
            "auc": score["auc"],
            "interval": score["interval"],
            "is_proxy": score["auc"] >= PROXY_AUC and score["interval"][0] > 0.5,
        }
        for name, score in sorted(singly.items(), key=lambda pair: -pair[1]["auc"])
    ]

    others = [item["name"] for item in listed if not item["is_proxy"]]
    sets = [set(features), set(others)] if 0 < len(others) < len(features) else [set(features)]
    found = [max((singly[name] for name in features if name in names), key=itemgetter("auc")) for names in sets]
    subsets = [read for names in sets if sum(read := [name in names for name in binned]) > 1]
    if jointly and subsets:
        categories = [place for place, feature in enumerate(binned.values()) if feature.is_category]
        by_trees = group_probabilities([feature.codes for feature in binned.values()], categories, known, subsets)
        for place, scores in enumerate(by_trees):
            found[place] = max(found[place], scored(scores), key=itemgetter("auc"))
    return {
        "column": column,
        "rows": len(groups),
        "together": found[0],
        "skipped": skipped,
        "features": listed,
        "without_proxies": found[-1] if others else None,
    }


def _by_ridge(matrix: Matrix, known: Array) -> Array:
    """The second half's scores for each group, from a linear model of a column that encodes to many."""
    from sklearn.linear_model import Ridge

    matrix = matrix[:, np.unique(matrix.nonzero()[1])]
    return np.asarray(Ridge().fit(matrix[: len(known)], np.eye(known.max() + 1)[known]).predict(matrix[len(known) :]))


def _by_table(codes: Array, known: Array, hidden: Array, judged: int) -> Auc:
    """Each value's probability of each group is that group's share of it in the first half."""
    count, values = int(max(known.max(), hidden.max())) + 1, int(codes.max()) + 1
    cells = codes * np.intp(count)
    seen, unseen = (
        np.bincount(part + groups, minlength=values * count).reshape(values, count)
        for part, groups in ((cells[: len(known)], known), (cells[len(known) :], hidden))
    )
    table = seen + 2 * seen.sum(axis=0) / len(known)
    return best_auc((table / table.sum(axis=1, keepdims=True))[:, : known.max() + 1], unseen, judged)
