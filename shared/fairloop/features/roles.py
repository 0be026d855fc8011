"""What each column is, by its header and its cells alone, and the encoder that follows from that."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypedDict

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.arrays import Array
from fairloop.errors import InputError, listing
from fairloop.features.columns import CategoryFeature, NumberFeature, SparseFeature
from fairloop.features.embeddings import EmbeddingFeature, is_embedding
from fairloop.features.people import names_a_person
from fairloop.features.prose import is_prose
from fairloop.features.sentences import SentenceModel
from fairloop.features.text import TextFeature
from fairloop.phrases import counted
from fairloop.tables.amounts import PADDED, plain_numbers
from fairloop.tables.cells import Categories, categories, parse_cells, unread_error
from fairloop.tables.columns import SPARSE_ROW
from fairloop.tables.settings import ColumnSettings
from fairloop.tables.style import Parsed, Style
from fairloop.tables.text import UNNAMED, as_text, distinct, fold, is_text, plain, texts, words_of
from fairloop.tables.threads import parallel_map

Feature = NumberFeature | CategoryFeature | SparseFeature | TextFeature | EmbeddingFeature  # stored with their `kind`
Role = Literal[
    "number", "code", "category", "text", "embedding", "id", "name", "copy", "leak",
    "label", "sensitive", "prediction", "unused", "unclear",
]  # fmt: skip

_UNIQUE_SAMPLE, _PADDED_SAMPLE = 20_000, 2_000
_ID_NAME = re.compile(r"(.* )?(id|uid|no|nr|key)|id .*|index|row( ?names?| number)?")
_CODE_NAME = re.compile(r"(.* )?(id|code|zip|zip ?code|post ?code|plz|fips|naics|tract)( ?\d)?")
_AMOUNT_NAME = re.compile(
    r"\b(amount|amt|income|salary|wage|pay|price|cost|balance|value|gain|loss|age|hour|year|day|count|score|total)s?\b"
)
_LETTERED_CODE = re.compile(r"[a-z]{1,3}-?\d[\d.]*[a-z]?|\d+[a-z]\d+")
_STATED_BOUND = re.compile(r"[<>\u2264\u2265]=? ?[\d.,]+|[\d.,]+ ?(\+|(or|and) [a-z]+)|#.*")  # or a spreadsheet's error
_HOLDS_NUMBER = re.compile(r".*\d.*|zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|twenty")
_STRAY_SHARE = 0.05  # so few words never make a column one of categories
_MAX_WORDS, _FEW_NUMBERS, _SOME_NUMBERS = 10, 10, 30


class Question(TypedDict):
    """Something that only the user can settle, with the setting that does."""

    field: str
    column: str
    detail: str


@dataclass(frozen=True)
class Reading:
    """A column's role. With no `feature`, the model does not read it."""

    name: str
    role: Role
    reason: str
    feature: Feature | None = None
    values: Array | Categories | None = None  # its cells as read
    note: str | None = None
    question: Question | None = None


def unclear(name: str, setting: str, detail: str) -> Reading:
    question = Question(field=setting, column=name, detail=detail)
    return Reading(name, "unclear", f"it waits for `{setting}` or a correction", question=question)


def refuse(questions: Sequence[Question]) -> None:
    """Ask them all in one error, so that a table does not take a try for each column."""
    if questions:
        rest = f" The same goes for {listing(each['column'] for each in questions[20:])}." * (len(questions) > 20)
        raise InputError(" ".join(each["detail"] for each in questions[:20]) + rest, [dict(each) for each in questions])


def read_columns(table: pa.Table, names: Sequence[str], settings: ColumnSettings) -> list[Reading]:
    style, model = Style(table), SentenceModel.find(settings.text_model) if settings.text_model else None

    def read(name: str) -> Reading:
        try:
            return _read(name, plain(table[name]), style, settings, model)
        except InputError as error:
            return unclear(name, error.errors[0]["field"] if error.errors else "categorical", str(error))

    return parallel_map(read, names, table.num_rows * len(names))


def _read(name: str, column: Any, style: Style, settings: ColumnSettings, model: SentenceModel | None) -> Reading:
    is_code = name in settings.categorical
    is_undecided = is_text(column) and not (is_code or settings.missing or name in (settings.text or ()))
    if is_undecided and (values := plain_numbers(column, style)) is not None:  # the commonest kind, and no other
        return _read_cells(name, column, style, settings, Parsed(values))
    if not is_code and (is_prose(name, column) if settings.text is None else name in settings.text):
        reason = "it holds prose" if settings.text is None else "it is listed under `text`"
        return Reading(name, "text", reason, TextFeature.fit(name, column, model))
    if getattr(column.type, "value_type", None) == SPARSE_ROW.value_type:
        return Reading(name, "number", "it is a sparse matrix", SparseFeature.fit(name, column))
    if is_embedding(column):
        return Reading(name, "embedding", "its cells are vectors", EmbeddingFeature.fit(name, column))
    if pa.types.is_nested(column.type):
        return Reading(name, "unused", "its cells are lists or records")
    if is_code:
        return _categories(name, categories(column), "code", "it is listed under `categorical`", settings)
    return _read_cells(name, column, style, settings)


def _read_cells(
    name: str, column: Any, style: Style, settings: ColumnSettings, parsed: Parsed | None = None
) -> Reading:
    """A column of numbers, dates, categories or names."""
    is_kept = name in settings.keep
    if not is_kept and re.fullmatch(rf"{UNNAMED}:? \d+", fold(name)):
        return Reading(name, "id", "it has no name, as with the row numbers that pandas writes")
    parsed = parsed or parse_cells(column, name, style, missing=settings.further_missing)
    has_numbers = parsed is not None and not (np.isnan(parsed.values[0]) and np.isnan(parsed.values).all())
    if not is_kept and (held := names_a_person(name, column, has_numbers=has_numbers)):
        return Reading(name, "name", f"it holds {held}")
    if parsed and not has_numbers and (parsed.unread is None or not parsed.unread.any()):
        return Reading(name, "unused", "it is empty")
    if parsed and has_numbers and (reading := _amounts(name, column, parsed, settings)):
        return reading
    if not is_kept and _nearly_unique(column):
        return Reading(name, "id", "nearly every row has its own text, as with names or addresses")
    found = categories(column)
    if not parsed and _mostly_numbers(found.keys):  # one word fills the first rows, or most of them
        parsed = parse_cells(column, name, style, required=True, missing=settings.further_missing)
        if parsed and (reading := _amounts(name, column, parsed, settings)):
            return reading
    return _categories(name, found, "category", f"it has {counted(len(found.keys), 'value')}", settings)


def _categories(name: str, found: Categories, role: Role, reason: str, settings: ColumnSettings) -> Reading:
    return Reading(name, role, reason, CategoryFeature.fit(name, found, settings.missing_values), found)


def _mostly_numbers(keys: list[str]) -> bool:
    if len(keys) <= 2 * _FEW_NUMBERS:
        return False
    judged = keys[:: 1 + len(keys) // 200]
    return sum(not any(map(str.isalpha, cell)) for cell in judged) > 0.8 * len(judged)


def _words_among(name: str, column: Any, parsed: Parsed) -> list[str] | None:
    """The words that stand for no number; None if there are too many for it to be a column of numbers."""
    if parsed.words is None or parsed.unread is None or not parsed.unread.any():
        return []
    if (parsed.unread & ~parsed.words).any() and parsed.words.mean() <= _STRAY_SHARE:
        raise unread_error(column, name, parsed, parsed.unread & ~parsed.words)
    cells, known = pc.utf8_lower(texts(column)), parsed.values[~np.isnan(parsed.values)]
    words: list[str] = pc.unique(cells.filter(parsed.unread)).to_pylist()
    odd, values = int(parsed.unread.sum()), len(np.unique(known[:100_000]))
    is_stray = odd <= _STRAY_SHARE * (odd + len(known)) or (odd == 1 and len(known) >= 5)
    with_numbers = [word for word in words if _HOLDS_NUMBER.fullmatch(word)]
    if not parsed.is_date and sum(bool(_LETTERED_CODE.fullmatch(word)) for word in with_numbers) > 2:
        return None  # as with the V and E codes among diagnoses
    if not is_stray and values <= max(_SOME_NUMBERS if with_numbers else _FEW_NUMBERS, 2 * len(words)):
        return None
    if misspelt := words[_MAX_WORDS:] or [word for word in with_numbers if not _STATED_BOUND.fullmatch(word)]:
        raise unread_error(column, name, parsed, np.asarray(pc.is_in(cells, pa.array(misspelt, cells.type))))
    return words


def _amounts(name: str, column: Any, parsed: Parsed, settings: ColumnSettings) -> Reading | None:
    if (words := _words_among(name, column, parsed)) is None:
        return None
    feature = NumberFeature.fit(name, parsed, words, settings.further_missing)
    if feature.whole and not feature.is_date:
        header = words_of(name)
        is_padded = is_text(column) and pc.any(pc.match_substring_regex(column[:_PADDED_SAMPLE], r"^0\d+$")).as_py()
        if _ID_NAME.fullmatch(header) and name not in settings.keep and _nearly_unique(column):
            return Reading(name, "id", "it looks like an id; if it names the rows, give it as `id_column`")
        is_code = _CODE_NAME.fullmatch(header) or (is_padded and not _AMOUNT_NAME.search(header))
        is_code = is_code and not _nearly_unique(column)
        if is_code and not is_padded:
            return _categories(name, categories(column), "code", "its header says that it holds codes", settings)
        if is_code:
            reading = _categories(name, categories(column), "code", "its numbers have leading zeros", settings)
            note = f"Column {name!r} has leading zeros, and is read as codes. If it is amounts, take the zeros off."
            return replace(reading, note=note)
        if is_padded:
            feature = msgspec.structs.replace(feature, spelling=feature.spelling or PADDED)
    reason = f"it holds {'dates' if feature.is_date else 'numbers'}"
    if not words:
        return Reading(name, "number", reason, feature, parsed.values)
    reason += f", and {listing(words)} among them {'counts' if len(words) == 1 else 'count'} as no value"
    return Reading(name, "number", reason, feature, parsed.values, note=f"Column {name!r}: {reason}.")


def _nearly_unique(column: Any) -> bool:
    starts = range(0, len(column), max(_UNIQUE_SAMPLE // 20, len(column) // 20))
    runs = [chunk for start in starts for chunk in column.slice(start, _UNIQUE_SAMPLE // 20).chunks]
    spellings, rows = distinct(as_text(pa.concat_arrays(runs)))
    is_filled = np.asarray(pc.not_equal(cells := texts(spellings), ""))
    filled = int(is_filled.take(rows).sum())
    return filled > 10 and bool(pc.count_distinct(cells.filter(is_filled)).as_py() > 0.8 * filled)
