"""Numbers in named bands, such as ages under 40 and from 40."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from fairloop.errors import InputError, field_errors
from fairloop.tables.cells import parse
from fairloop.tables.style import Style


def band_names(cuts: Sequence[float]) -> list[str]:
    """A cut point starts the band above it.

    >>> band_names([25, 40])
    ['under 25', '25 to under 40', '40 and over']
    """
    points = [f"{cut:.15g}" for cut in cuts]
    between = (f"{low} to under {high}" for low, high in pairwise(points))
    return [f"under {points[0]}", *between, f"{points[-1]} and over"]


def banded(column: Any, name: str, cuts: Sequence[float], missing: Collection[str], style: Style) -> Any:
    """Each cell's band; null where it has no number."""
    with field_errors("bands"):
        parsed = parse(column, name, style, required=True, missing=missing)
        assert parsed is not None
        if parsed.is_date:
            raise InputError(f"Column {name!r} holds dates, and `bands` cuts numbers. Give ages or years instead.")
    places = np.searchsorted(cuts, parsed.values, side="right")
    return pa.array(band_names(cuts)).take(pa.array(places, mask=np.isnan(parsed.values)))
