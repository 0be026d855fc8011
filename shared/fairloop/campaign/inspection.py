"""The one look at a table before money is spent: each column's role, and what only the user can settle."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from fairloop.arrays import Array
from fairloop.errors import InputError, listing
from fairloop.fairness.decisions import opposite, outcome_key
from fairloop.features.columns import CategoryFeature, NumberFeature
from fairloop.features.dependence import Dependence, balanced_rows, by_cut_points, find_dependent
from fairloop.features.encoder import Encoder, ParsedColumns, encoder_of
from fairloop.features.numbers import read_numbers
from fairloop.features.roles import Question, Reading, read_columns, refuse, unclear
from fairloop.features.sensitive import read_sensitive
from fairloop.limits import MAX_CLASSES
from fairloop.tables.cells import Categories, categories, numbers
from fairloop.tables.names import columns_by_name
from fairloop.tables.settings import ColumnSettings
from fairloop.tables.style import Style
from fairloop.tables.text import key

# The shares of a plain guess's errors that a copy and a leak may make. With two equal groups, 3% and 1% of the rows.
_COPY_TOLERANCE, _LEAK_TOLERANCE = 0.06, 0.02
_SURE_ROWS, _ENOUGH_LABELS = 100, 300
_SAME_AMOUNT = 0.99  # the correlation from which a number is another in other units, as a year of birth is an age
_NO_OUTCOME = re.compile(
    r"pending|unknown|unlabell?ed|undecided|undetermined|missing|tb[acd]|todo|(in|under) (progress|review)|"
    r"not (yet|known|available|applicable|labell?ed)( \w+)?|awaiting( \w+)?|[-_.\u2013\u2014]+|-9+|9{3,}"
)
_HIDDEN_ROLES = ("sensitive", "copy", "prediction")
_Sampled = tuple[dict[str, Array], dict[str, Array]]  # some rows of the columns of numbers, and of those of categories


@dataclass(frozen=True)
class Inspection:
    """Each column's reading, in the table's order."""

    settings: ColumnSettings
    readings: dict[str, Reading]
    withheld: frozenset[str]  # the columns to which the settings give another use than that of a feature
    copies: list[str]
    labels: list[Categories]  # the label column of each table that has one

    @property
    def questions(self) -> list[Question]:
        return [each.question for each in self.readings.values() if each.question]

    def shown(self, encoder: Encoder) -> list[str]:
        """The columns that labelers see."""
        if self.settings.show is not None:
            return list(self.settings.show)
        shown = (name for name, each in self.readings.items() if each.feature and each.role not in _HIDDEN_ROLES)
        return [name for name in shown if name not in encoder.unreadable]

    def encoder(self) -> tuple[Encoder, ParsedColumns]:
        """Refuses the table while a question is open. Also returns the columns as read, to encode them by."""
        refuse(self.questions)
        notes = [each.note for name, each in self.readings.items() if name in self.withheld and each.note]
        readings = [each for name, each in self.readings.items() if name not in self.withheld]
        return encoder_of(readings, self.settings, notes)


def inspect_table(table: pa.Table, settings: ColumnSettings, labeled: Sequence[pa.Table] = ()) -> Inspection:
    """The settings must spell columns as the table does. `labeled` are further tables with labels."""
    given = {name: Reading(name, "unused", "it is listed under `ignore`") for name in settings.ignore}
    for setting in ("prediction", "score", "id_column"):
        if name := getattr(settings, setting):
            given[name] = Reading(name, "id" if setting == "id_column" else "prediction", f"it is the `{setting}`")
    labels: list[tuple[pa.Table, Categories]] = []
    if label := settings.label:
        tables = table, *labeled
        labels = [(each, categories(cells)) for each in tables for cells in columns_by_name(each, [label]).values()]
        given[label] = _read_label(label, [found for _, found in labels], settings)
    sensitive = {each.name: each for each in read_sensitive(table, settings)}
    names = [name for name in table.column_names if name not in given and name not in sensitive]
    read = {each.name: each for each in read_columns(table, names, settings)}
    copies = _copies(table, read, sensitive, settings)
    read |= copies | _leaks(table, {name: read[name] for name in names if name not in copies}, labels, settings)
    read |= _model_outputs(table, {name: read[name] for name in names if name not in copies}, settings)
    every = given | sensitive | read
    return Inspection(
        settings,
        {name: every[name] for name in dict.fromkeys([*table.column_names, *given])},
        frozenset([*given, *(() if settings.group_aware else sensitive)]),
        [name for name in copies if name not in settings.keep],
        [found for _, found in labels],
    )


def _read_label(name: str, columns: Sequence[Categories], settings: ColumnSettings) -> Reading:
    """Without `classes`, every value is a class, so one that looks like none must be asked about."""
    values = {each: value for found in columns for each, value in zip(found.keys, found.values, strict=True)}
    values = {each: value for each, value in values.items() if each not in settings.missing_labels}
    positive = key(settings.positive)
    pair = next(({each, opposite(each)} for each in values if each.isalpha() and opposite(each) in values), None)
    odd = [
        value
        for each, value in values.items()
        if not settings.classes
        and 2 < len(values) <= MAX_CLASSES
        and each not in {positive, *settings.real_values}
        and (
            _NO_OUTCOME.fullmatch(each)
            or (pair and each not in pair)
            or ({"true", "false"} <= values.keys() and outcome_key(each) == each)
            or (len(positive) > 3 and (each.startswith(positive) or positive.startswith(each)) and each.isalpha())
        )
    ]
    if not odd:
        return Reading(name, "label", "it is the `label`")
    detail = (
        f"Column {name!r} has {listing(odd)} among its labels. List that under `missing` if such rows have no label "
        "yet, correct it if it is misspelt, or list every class in `classes`."
    )
    return unclear(name, "missing", detail)


def _codes(found: Categories, missing: frozenset[str], rows: Array | slice = slice(None)) -> Array:
    """Some rows' codes, with -1 for no value."""
    codes = [-1 if name in missing else code for code, name in enumerate(found.keys)]
    return np.asarray(np.array(codes, dtype=np.int32)[found.codes[rows]])


def _sampled(read: Mapping[str, Reading], rows: Array, missing: frozenset[str]) -> _Sampled:
    values = {name: each.values for name, each in read.items() if each.feature}
    return (
        {name: each[rows] for name, each in values.items() if isinstance(each, np.ndarray)},
        {name: _codes(each, missing, rows) for name, each in values.items() if isinstance(each, Categories)},
    )


def _copies(
    table: pa.Table, read: Mapping[str, Reading], sensitive: Mapping[str, Reading], settings: ColumnSettings
) -> dict[str, Reading]:
    """A copy is treated as its sensitive column is: hidden from labelers, and a feature only if that is one."""
    copies = {}
    for original, reading in sensitive.items():
        if not isinstance(reading.values, Categories):
            continue
        groups = _codes(reading.values, settings.missing_values)
        rows = balanced_rows(groups)
        amounts, codes = _sampled(read, rows, settings.missing_values)
        found = list(find_dependent(amounts, codes, groups[rows], _COPY_TOLERANCE))
        if settings.cuts(original):
            with suppress(InputError):
                own = numbers(table[original].take(rows), original, required=True, missing=settings.further_missing)
                assert own is not None
                found += [name for name, other in amounts.items() if _is_same_amount(own, other)]
                found += [name for name, other in codes.items() if by_cut_points(own, other)]
        for name in found:
            reason = f"it is a copy of the sensitive column {original!r}, or of a part of it"
            if settings.group_aware or name in settings.keep:
                copies[name] = replace(read[name], role="copy", reason=reason)
            else:
                copies[name] = Reading(name, "copy", f"{reason}; list it under `keep` to use it all the same")
    return copies


def _is_same_amount(own: Array, other: Array) -> bool:
    known = ~np.isnan(own) & ~np.isnan(other)
    if known.sum() < _SURE_ROWS // 2 or not np.ptp(own[known]) or not np.ptp(other[known]):
        return False
    return bool(abs(np.corrcoef(own[known], other[known])[0, 1]) >= _SAME_AMOUNT)


def _model_outputs(table: pa.Table, read: Mapping[str, Reading], settings: ColumnSettings) -> dict[str, Reading]:
    """The columns from which labelers could read a verified model's decision or score. They stay features."""
    if not settings.prediction or len((decided := categories(table[settings.prediction])).keys) > MAX_CLASSES:
        return {}
    decisions = _codes(decided, settings.missing_labels)
    amounts, codes = _sampled(read, rows := balanced_rows(decisions), settings.missing_values)
    found = dict.fromkeys(find_dependent(amounts, codes, decisions[rows], _COPY_TOLERANCE), settings.prediction)
    with suppress(InputError):  # scores that cannot be read are refused later, under their setting
        if settings.score and (scores := numbers(table[settings.score].take(rows), settings.score)) is not None:
            alike = (name for name, other in amounts.items() if _is_same_amount(_ranks(scores), _ranks(other)))
            found |= dict.fromkeys(alike, settings.score)
    outputs = {}
    for name, original in found.items():
        reason = f"it gives your model's {original!r} away"
        note = f"{read[name].note or ''} Column {name!r}: {reason}, so labelers see it only if it is under `show`."
        outputs[name] = replace(read[name], role="prediction", reason=reason, note=note.strip())
    return outputs


def _ranks(values: Array) -> Array:
    return np.where(np.isnan(values), np.nan, np.searchsorted(np.sort(values), values))


def _leaks(
    table: pa.Table, read: Mapping[str, Reading], labels: list[tuple[pa.Table, Categories]], settings: ColumnSettings
) -> dict[str, Reading]:
    """The label under another name is left out. A column that only settles the label may be its honest cause."""
    read = {name: each for name, each in read.items() if each.values is not None and name not in settings.keep}
    coded = [(each, _codes(found, settings.missing_labels)) for each, found in labels if len(found.keys) <= MAX_CLASSES]
    if not coded:
        return {}
    source, target = max(coded, key=lambda pair: min(_ENOUGH_LABELS, int((pair[1] >= 0).sum())))
    if not len(rows := balanced_rows(target)):
        return {}
    try:
        sampled = _sampled(read, rows, settings.missing_values) if source is table else _reread(read, source.take(rows))
    except InputError:  # that table is refused later, under its own name
        return {}
    leaks = {}
    for name, found in find_leaks(*sampled, target[rows]).items():
        reason = f"{how_it_leaks(found)}, in {'' if found.is_exact else 'nearly '}all {found.rows:,} rows checked"
        if found.kind != "gives" and found.rows >= _SURE_ROWS:
            leaks[name] = Reading(name, "leak", f"{reason}; if it is known before the decision, list it under `keep`")
        else:
            note = f"Column {name!r}: {reason}. If it is not known before the decision, list it under `ignore`."
            note = f"{read[name].note or ''} {note}".strip()
            leaks[name] = replace(read[name], role="leak", reason=reason, note=note)
    return leaks


def find_leaks(amounts: Mapping[str, Array], codes: Mapping[str, Array], labels: Array) -> dict[str, Dependence]:
    return {
        name: found
        for name, found in find_dependent(amounts, codes, labels, _LEAK_TOLERANCE).items()
        if found.kind != "follows" and (found.is_exact or found.rows >= _ENOUGH_LABELS)
    }


def how_it_leaks(found: Dependence) -> str:
    return f"{'whether it is empty' if found.kind == 'emptiness' else 'it'} gives the label away"


def _reread(read: Mapping[str, Reading], table: pa.Table) -> _Sampled:
    """The same columns of another table."""
    cells = columns_by_name(table, read)
    features = [read[name].feature for name in cells]
    amounts = [each for each in features if isinstance(each, NumberFeature)]
    values = list(read_numbers(amounts, [cells[each.name] for each in amounts], Style(table))) if amounts else []
    return (
        {each.name: line for each, line in zip(amounts, values, strict=True)},
        {
            each.name: _codes(categories(cells[each.name]), frozenset(("", *each.missing)))
            for each in features
            if isinstance(each, CategoryFeature)
        },
    )
