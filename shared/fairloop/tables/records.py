"""JSON Lines and JSON arrays, record by record."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from fairloop.errors import InputError
from fairloop.tables.columns import from_records, stacked
from fairloop.tables.size import check_shape
from fairloop.tables.source import Source

_PART = 2**22  # characters parsed at once


def read_json(source: Source) -> pa.Table:
    parts: list[pa.Table] = []
    names: dict[str, None] = {}
    for records in record_parts(source):
        names.update((name, None) for record in records for name in record)
        check_shape(len(records) if source.is_json_array else source.scan.lines, len(names))
        parts.append(from_records(records))
    columns = {
        name: stacked([part[name] if name in part.column_names else pa.nulls(part.num_rows) for part in parts])
        for name in names
    }
    return pa.table(columns)


def record_parts(source: Source) -> Iterator[list[dict[str, object]]]:
    # The standard parser, unlike orjson, takes the NaN that Python writes, and keeps ids past 64 bits exact.
    with source.text() as text:
        if source.is_json_array:
            yield _objects(_parse(text.read(), 1))
            return
        done = 0
        while lines := text.readlines(_PART):
            numbered = [(number, line) for number, line in enumerate(lines, done + 1) if line.strip()]
            try:
                records = json.loads(f"[{','.join(line for _, line in numbered)}]")
            except (ValueError, RecursionError):
                records = [_parse(line.rstrip(), number) for number, line in numbered]
            yield _objects(records)
            done += len(lines)


def _parse(text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line, cause = first_line + getattr(error, "lineno", 1) - 1, getattr(error, "msg", "Too deep or too long")
        raise InputError(f"Line {line} is not valid JSON: {cause}. Give one object a line, or one array.") from None


def _objects(records: list[Any]) -> list[dict[str, object]]:
    if not all(isinstance(record, dict) for record in records):
        raise InputError('Each record must be a JSON object, such as {"age": 41}.')
    return records
