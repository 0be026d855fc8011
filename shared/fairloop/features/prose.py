"""Telling prose from the other text in tables: categories, names, addresses, e-mail addresses and codes."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fairloop.features.ngrams import is_unspaced
from fairloop.tables.text import MISSING, fold, is_text, texts

_RUNS, _RUN_ROWS, _JUDGED_TEXTS, _JUDGED_CHARACTERS = 10, 200, 100, 300
_MIN_DISTINCT, _DISTINCT_SHARE, _MIN_BYTES = 10, 0.3, 24
_MIN_WORDS, _TITLE_WORDS, _SENTENCE_WORDS = 3.5, 6, 12  # on average
_STOPS = (".", "!", "?", "\u3002", "\uff01", "\uff1f", "\u061f", "\u0964")  # with the Chinese, Arabic and Hindi ones
_WORD = re.compile(r"[\W_]*[^\W\d_][^\d@_/=]*")
_PERSONAL = re.compile(r"(.*[ _.-])?((full|first|last|sur|user)?name|address|addr|street)s?([ _.-]?(line)?[ _.-]?\d)?")


def is_prose(name: str, column: Any) -> bool:
    """Whether most cells differ, and read like sentences or headlines.

    >>> is_prose("note", pa.chunked_array([[f"The parcel came {days} days too late." for days in range(20)]]))
    True
    >>> is_prose("note", pa.chunked_array([[f"{number} Mill Lane, Old Town, Leeds" for number in range(20)]]))
    False
    """
    if not is_text(column):
        return False
    starts = range(0, len(column), max(_RUN_ROWS, len(column) // _RUNS))
    cells = pa.chunked_array([run for start in starts for run in column.slice(start, _RUN_ROWS).chunks], column.type)
    cells = cells.filter(pc.not_equal(cells, ""))
    if (pc.max(pc.binary_length(cells)).as_py() or 0) < _MIN_BYTES:  # spares a wide table's numbers and codes
        return False
    distinct = [cell for cell in texts(pc.unique(cells)).to_pylist() if cell.lower() not in MISSING]
    if len(distinct) <= min(_MIN_DISTINCT, len(cells) // 2):
        return False
    judged = [cell[:_JUDGED_CHARACTERS] for cell in distinct[:: max(1, len(distinct) // _JUDGED_TEXTS)]]
    words = [word for cell in judged for word in cell.split() if _WORD.fullmatch(word)]
    unspaced = sum(is_unspaced(character) for cell in judged if not cell.isascii() for character in cell)
    length = (len(words) + unspaced / 2) / len(judged)
    if length < _MIN_WORDS or length >= _SENTENCE_WORDS:
        return length >= _SENTENCE_WORDS
    is_varied = len(distinct) > _DISTINCT_SHARE * len(cells) or length >= _TITLE_WORDS
    if not is_varied or _PERSONAL.fullmatch(fold(name)):
        return False
    # Short texts. Names and addresses have capitals, where the script has any, and addresses have numbers.
    is_lower = sum(word.islower() for word in words) > len(words) / 2
    is_numbered = sum(any(map(str.isdigit, cell)) for cell in judged) > 0.9 * len(judged)
    is_ended = sum(cell.endswith(_STOPS) for cell in judged) > len(judged) / 2
    return is_lower or ((is_ended or not is_numbered) and length >= _TITLE_WORDS)
