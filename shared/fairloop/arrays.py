"""Array types, their stored form, and the thread limit that makes arithmetic repeatable."""

import base64
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a dense array or a SciPy CSR array
Json: TypeAlias = dict[str, Any]
Owner = TypeVar("Owner")

_NARROW = 64  # columns
_is_on_one_thread = ContextVar("is_on_one_thread", default=False)


class PackedArray(TypedDict):
    """An array as JSON. Its `bytes` are in base64."""

    type: str
    shape: Sequence[int]
    bytes: str


def pack(array: Array) -> PackedArray:
    return {"type": array.dtype.str, "shape": array.shape, "bytes": base64.b64encode(array.tobytes()).decode()}


def unpack(packed: PackedArray) -> Array:
    return np.frombuffer(base64.b64decode(packed["bytes"]), packed["type"]).reshape(packed["shape"])


def nbytes(*parts: Matrix | None) -> int:
    """The memory of arrays, sparse matrices and objects that state their own `nbytes`.

    >>> nbytes(np.zeros(3), None, np.zeros(2, dtype=np.int8))
    26
    """
    return sum(
        nbytes(part.data, part.indices, part.indptr) if hasattr(part, "indptr") else int(part.nbytes)
        for part in parts
        if part is not None
    )


def row_width(matrix: Matrix) -> int:
    """The entries in each row of a sparse matrix; 0 if rows differ. Worked out once, and kept on the matrix."""
    if "row_width" not in vars(matrix):
        widths = np.diff(matrix.indptr)
        matrix.row_width = int(widths[0]) if len(widths) and not np.ptp(widths) else 0
        matrix.transposed_source = matrix.T
    return int(matrix.row_width)


def take_unchecked(values: Array, places: Array, axis: int = 0) -> Array:
    """`values[places]` for places that are known to be valid. NumPy is over twice as fast if it need not raise."""
    return values.take(places, axis, mode="wrap")


def order_for(width: int) -> Literal["C", "F"]:
    """A narrow matrix is scored fastest column by column. A wide one is as quick by rows, and gives rows far faster."""
    return "C" if width > _NARROW else "F"


def take_rows(matrix: Matrix, rows: Array, dtype: Any = np.float64) -> Matrix:
    """`matrix[rows]`, by default in double precision."""
    if isinstance(matrix, np.ndarray):
        return matrix[rows].astype(dtype, copy=False)
    width = row_width(matrix)
    # Encoded rows are equally long, and are then far quicker to copy than SciPy's indexing is.
    if width:
        indices = take_unchecked(matrix.indices.reshape(-1, width), rows).ravel()
        data = take_unchecked(matrix.data.reshape(-1, width), rows).astype(dtype, copy=False).ravel()
        starts = np.arange(0, len(data) + 1, width, dtype=indices.dtype)
        return _refilled(matrix, (len(rows), matrix.shape[1]), data, indices, starts)
    taken = matrix[rows]
    taken.data = taken.data.astype(dtype, copy=False)  # astype would also copy and check the indices
    return taken


def transposed(matrix: Matrix) -> Matrix:
    """`matrix.T`, made more quickly for a sparse matrix from `take_rows`."""
    if (like := getattr(matrix, "transposed_source", None)) is None:
        return matrix.T
    return _refilled(like, matrix.shape[::-1], matrix.data, matrix.indices, matrix.indptr)


def _refilled(like: Matrix, shape: tuple[int, int], data: Array, indices: Array, starts: Array) -> Matrix:
    """A sparse matrix of sound parts. SciPy's constructor checks them, which takes as long as a small product."""
    matrix = object.__new__(type(like))
    vars(matrix).update(vars(like))
    matrix.resize(shape)
    matrix.data, matrix.indices, matrix.indptr = data, indices, starts
    return matrix


def many_rows(matrix: Matrix, rows: Array) -> Matrix:
    """`matrix[rows]` in the matrix's own precision and memory order, to be scored again and again."""
    if isinstance(matrix, np.ndarray) and matrix.flags.f_contiguous:
        return take_unchecked(matrix.T, rows, 1).T
    return take_rows(matrix, rows, matrix.dtype)


def stack_rows(parts: Sequence[Matrix]) -> Matrix:
    if isinstance(parts[0], np.ndarray):
        stacked = np.empty_like(parts[0], shape=(sum(map(len, parts)), parts[0].shape[1]))  # keeps the memory order
        return np.concatenate(parts, out=stacked)
    from scipy import sparse

    return sparse.vstack(parts, format="csr")


def with_groups(matrix: Matrix, groups: Array, count: int) -> Matrix:
    """The matrix with a column for each group in front. A group code of -1 has none."""
    if isinstance(matrix, np.ndarray):
        return np.hstack([(groups[:, None] == np.arange(count)).astype(matrix.dtype), matrix])
    starts, (rows, width) = matrix.indptr[:-1], matrix.shape
    columns = np.insert(matrix.indices + count, starts, np.maximum(groups, 0))
    values = np.insert(matrix.data, starts, groups >= 0)
    return type(matrix)((values, columns, matrix.indptr + np.arange(rows + 1)), (rows, count + width))


def frozen(matrix: Matrix) -> Matrix:
    """The matrix, made read-only, so that `remembered` can keep results for it."""
    (matrix if isinstance(matrix, np.ndarray) else matrix.data).setflags(write=False)
    return matrix


def remembered(method: Callable[[Owner, Matrix], Array]) -> Callable[[Owner, Matrix], Array]:
    """Keep a model's result for each `frozen` matrix. Several steps score the same pool samples."""

    @wraps(method)
    def once(model: Owner, matrix: Matrix) -> Array:
        if (matrix if isinstance(matrix, np.ndarray) else matrix.data).flags.writeable:
            return method(model, matrix)
        if (result := recall(model, matrix)) is None:
            remember(model, matrix, result := method(model, matrix))
        return np.asarray(result)

    return once


def recall(model: object, matrix: Matrix) -> Array | None:
    """What the model's `remembered` method gave for the matrix, if it has run."""
    return next((result for known, result in vars(model).get("_results", ()) if known() is matrix), None)


def remember(model: object, matrix: Matrix, result: Array) -> None:
    kept = [each for each in vars(model).get("_results", ()) if each[0]() is not None]
    vars(model)["_results"] = [*kept, (weakref.ref(matrix), frozen(result))]


def dense(matrix: Matrix) -> Array:
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found too)
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def one_thread() -> AbstractContextManager[None]:
    """BLAS sums in another order on more threads, which could change the picks. Asking again costs nothing."""
    return nullcontext() if _is_on_one_thread.get() else _limit_threads()


@contextmanager
def _limit_threads() -> Iterator[None]:
    threaded = [(library, count) for library in _blas_libraries() if (count := library.get_num_threads()) > 1]
    for library, _ in threaded:
        library.set_num_threads(1)
    before = _is_on_one_thread.set(True)
    try:
        yield
    finally:
        _is_on_one_thread.reset(before)
        for library, count in threaded:
            library.set_num_threads(count)
