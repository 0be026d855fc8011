"""Large campaigns' design matrices, encoded once as the campaign starts and kept beside the tables.

One only saves each worker from reading the cells again, so it is in no backup, and may be missing.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import pyarrow as pa
from scipy import sparse

from fairloop.arrays import Array, Matrix
from fairloop.campaign.archive import write_table
from fairloop.campaign.rows import Rows
from fairloop.errors import NotFoundError
from fairloop.features.encoder import Encoder
from fairloop.features.pieces import PieceStore
from fairloop.store.tables import TableStore

log = logging.getLogger(__name__)

_MIN_CELLS, _CELLS_PER_TEXT = 250_000, 50


class MatrixStore:
    def __init__(self) -> None:
        self._files = TableStore(".1.matrix")

    @contextmanager
    def storing(self, campaign_id: str, matrix: pa.Table | None) -> Iterator[None]:
        """Keep an `encoded` matrix. The block runs once `get` would wait for it, so workers can start meanwhile."""
        if matrix is None or not self._files.is_local:
            if matrix is not None:
                self._files.put(matrix, campaign_id)
            yield
            return
        with ExitStack() as draft:
            file = draft.enter_context(self._files.writing(campaign_id))
            yield
            try:
                with draft.pop_all():
                    write_table(matrix, file)
            except OSError:
                log.warning("The matrix was not stored, so workers will encode it", extra={"campaign": campaign_id})

    def get(self, campaign_id: str, encoder: Encoder, table: pa.Table, pieces: PieceStore) -> Matrix:
        """The matrix of the campaign's first table, encoded anew if it is not kept."""
        kept = None
        if _is_kept(encoder, table):
            self._files.await_writer(campaign_id)
            with suppress(NotFoundError):
                kept = self._files.get(campaign_id)
        if kept is None:
            return encoder.transform(table, pieces=pieces)
        parts: list[Array] = [column.chunk(0).values.to_numpy() for column in kept.columns]
        shape = table.num_rows, encoder.width
        if len(parts) == 1:
            return parts[0].reshape(shape, order="F" if "by_column" in kept.column_names else "C")
        return sparse.csr_array(tuple(parts), shape=shape)

    def delete(self, campaign_id: str) -> None:
        self._files.delete(campaign_id)


def encoded(encoder: Encoder, rows: Rows) -> pa.Table | None:
    """The rows' matrix as it is stored, or None if it is not worth keeping."""
    if not _is_kept(encoder, rows.table):
        return None
    matrix = rows.matrix
    if isinstance(matrix, np.ndarray):
        parts = {"by_column": matrix.ravel("F")} if matrix.flags.f_contiguous else {"by_row": matrix.ravel()}
    else:
        parts = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
    return pa.table({name: pa.LargeListArray.from_arrays([0, len(part)], part) for name, part in parts.items()})


def _is_kept(encoder: Encoder, table: pa.Table) -> bool:
    cells = table.num_rows * (len(encoder.columns) + _CELLS_PER_TEXT * len(encoder.texts))
    return cells >= _MIN_CELLS and not any(feature.model for feature in encoder.texts.values())
