"""Work on a large table's columns, spread over Arrow's number of threads: Arrow and NumPy let go of the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

MAX_THREADS = 8
_MIN_CELLS = 1_000_000

Part = TypeVar("Part")
Result = TypeVar("Result")


def parallel_map(work: Callable[[Part], Result], parts: Sequence[Part], cells: int) -> list[Result]:
    """The results in order. `cells` is how many the parts hold in all."""
    if cells < _MIN_CELLS or pa.cpu_count() == 1:
        return list(map(work, parts))
    with ThreadPoolExecutor(min(pa.cpu_count(), MAX_THREADS)) as threads:
        return list(threads.map(work, parts))
