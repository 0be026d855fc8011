"""Work on a large table's columns, spread over Arrow's number of threads: Arrow and NumPy let go of the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

MAX_THREADS = 8
_MIN_CELLS = 1_000_000

Part = TypeVar("Part")
Result = TypeVar("Result")

executor: Callable[[int], Executor] = (
    ThreadPoolExecutor  # under gevent these are no threads, so the gateway has its own
)


def parallel_map(work: Callable[[Part], Result], parts: Sequence[Part], cells: int) -> list[Result]:
    """The results in order. `cells` is how many the parts hold in all."""
    if cells < _MIN_CELLS or pa.cpu_count() == 1:
        return list(map(work, parts))

    def attempt(part: Part) -> Result | Exception:
        try:
            return work(part)
        except Exception as error:  # gevent's pool would print it, with any row that it quotes
            return error

    with executor(min(pa.cpu_count(), MAX_THREADS)) as threads:
        results = list(threads.map(attempt, parts))
    for error in (result for result in results if isinstance(result, Exception)):
        raise error
    return [result for result in results if not isinstance(result, Exception)]
