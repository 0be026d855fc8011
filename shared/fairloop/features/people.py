"""Columns that say who a person is: names, addresses, e-mail addresses and personal numbers."""

import re
from typing import Any

from fairloop.tables.text import is_text, sample, words_of

_PERSON = (
    "(applicant|candidate|employee|emp|worker|staff|manager|supervisor|recruiter|interviewer|reviewer|customer|client|"
    "borrower|patient|doctor|student|teacher|defendant|judge|officer|person|member|passenger|owner|author|contact|"
    "spouse|mother|father|user)"
)
_PART = "(first|last|given|family|middle|maiden|full|legal|preferred|sur|fore|nick|f|l)"
_NAME = re.compile(
    rf"({_PERSON}s? ?)?({_PART} ?)?names?( ?(first|last|\d))?|.* {_PART} ?name|name of (the )?{_PERSON}|"
    "(vor|nach|familien)name|pr[eé]nom|nom( de famille| complet)?|nombre( completo)?|apellidos?|(cog|sobre)?nome|"
    "(voor|achter)?naam|姓名|氏名|名前|имя|фамилия|фио"
)
_MAYBE_NAME = re.compile(rf"first|last|middle|{_PERSON}")
_CONTACT = re.compile(
    r"(.* )?((tele|cell)?phone|mobile|ssn|social security|passport|national insurance|iban|address|street)"
    r"( ?(number|no|line)? ?\d?)"
)
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_SPELLED_AS_NAME = re.compile(r"[^\W\d_]+([ ,.'\u2019-]+[^\W\d_]+){0,5}\.?")
_GIVEN_NAME = re.compile(
    r"(?i)(?:.*, )?(aaron|adam|ahmed|aisha|alex|ali|alice|amanda|amir|amy|ana|andrea|andrew|angela|ann|anna|anne|"
    "anthony|ashley|barbara|ben|betty|bob|brian|carlos|carmen|carol|charles|chris|christopher|daniel|david|deborah|"
    "donna|elena|elizabeth|emily|emma|eric|eva|fatima|francesco|frank|hannah|hans|helen|hiroshi|ivan|jacob|james|jane|"
    "jason|jean|jennifer|jessica|john|jose|joseph|joshua|juan|julia|karen|kevin|kimberly|laura|linda|lisa|lucas|luis|"
    "marco|margaret|maria|marie|mark|mary|matthew|mei|melissa|michael|michelle|mohammed|muhammad|nancy|noah|olga|"
    "olivia|omar|patricia|paul|peter|pierre|priya|rahul|rebecca|richard|robert|ryan|sandra|sara|sarah|sofia|sophie|"
    r"stephanie|steven|susan|thomas|timothy|wei|william|yuki)\b"
)
_MIN_NAMES, _MIN_GIVEN_NAMES, _GIVEN_SHARE = 12, 5, 0.15


def names_a_person(name: str, column: Any, *, has_numbers: bool = False) -> str | None:
    """What the column holds, if its header and its first cells show that it names people.

    >>> import pyarrow as pa
    >>> cells = pa.chunked_array([["Okafor", "Lindqvist", "Tanaka"]])
    >>> names_a_person("LastName", cells), names_a_person("product_name", cells)
    ("people's names", None)
    """
    header = words_of(name)
    if _CONTACT.fullmatch(header):
        cells = [cell for cell in map(str, column[:200].drop_null().to_pylist()) if len(cell) > 6]
        if len(set(cells)) > max(_MIN_NAMES, len(cells) // 2):
            return "people's addresses or numbers"
    if has_numbers or not is_text(column):
        return None
    distinct = set(sample(column))
    if 2 * sum("@" in cell and bool(_EMAIL.fullmatch(cell)) for cell in distinct) > len(distinct):
        return "e-mail addresses"
    if _NAME.fullmatch(header) and len(distinct) > 2:
        return "people's names"
    spelled = [cell for cell in distinct if _SPELLED_AS_NAME.fullmatch(cell)]
    if len(spelled) < max(_MIN_GIVEN_NAMES, 0.8 * len(distinct)):
        return None
    given = [found[1].lower() for cell in spelled if (found := _GIVEN_NAME.match(cell))]
    is_common = len(set(given)) >= _MIN_GIVEN_NAMES and len(given) >= _GIVEN_SHARE * len(distinct)
    return "people's names" if is_common or (_MAYBE_NAME.fullmatch(header) and len(distinct) >= _MIN_NAMES) else None
