"""Columns that give the label away, which only the labels that were bought can show."""

import numpy as np

from fairloop.arrays import Array
from fairloop.campaign.inspection import find_leaks, how_it_leaks
from fairloop.campaign.rows import Rows
from fairloop.features.columns import CategoryFeature
from fairloop.features.dependence import balanced_rows

_FIRST_LOOK = 50  # labels


def leak_notes(rows: Rows, labels: Array, *, is_last: bool) -> list[str]:
    """It looks again only when the labels have doubled, and at the end."""
    count = int(np.count_nonzero(labels >= 0))
    if count < _FIRST_LOOK:
        return []
    if (look := ((count // _FIRST_LOOK).bit_length(), is_last)) not in rows.leak_notes:
        rows.leak_notes.clear()
        rows.leak_notes[look] = _look(rows, labels)
    return rows.leak_notes[look]


def _look(rows: Rows, labels: Array) -> list[str]:
    from fairloop.learners.own_columns import DecodedColumns, decodable  # it loads scikit-learn

    encoder, settings, sample = rows.plan.encoder, rows.plan.settings, balanced_rows(labels)
    names = [name for name in decodable(encoder) if name not in (*settings.keep, *settings.sensitive)]
    if not names:
        return []
    amounts, codes = {}, {}
    for feature, values in DecodedColumns(encoder, names).lines(rows.matrix[sample]):
        if isinstance(feature, CategoryFeature):
            codes[feature.name] = np.where(values == feature.codes.get("", -1), -1, values)
        else:
            amounts[feature.name] = values
    findings = (
        f"Column {name!r}: {how_it_leaks(found)}" for name, found in find_leaks(amounts, codes, labels[sample]).items()
    )
    return [
        f"{finding} in the labels so far. If it is not known before the decision, the model's figures are too good: "
        "export the labels, and start a campaign on them with the column under `ignore`."
        for finding in findings
        if not any(finding in remark for remark in encoder.remarks)  # those were named at the start
    ]
