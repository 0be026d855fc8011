"""Large campaigns' design matrices, encoded once as the campaign starts and kept beside the tables.

One only saves each worker from reading the cells again, so it is in no backup, and may be missing.
"""

import numpy as np
import pyarrow as pa
from scipy import sparse

from fairloop.arrays import Array, Matrix
from fairloop.campaign.rows import Rows
from fairloop.errors import NotFoundError
from fairloop.features.encoder import Encoder
from fairloop.features.pieces import PieceStore
from fairloop.store.tables import TableStore

_MIN_CELLS, _CELLS_PER_TEXT = 250_000, 50


class MatrixStore:
    def __init__(self) -> None:
        self._files = TableStore(".1.matrix")

    def put(self, campaign_id: str, encoder: Encoder, rows: Rows) -> None:
        if not _is_kept(encoder, rows.table):
            return
        matrix = rows.matrix
        if isinstance(matrix, np.ndarray):
            parts = {"by_column": matrix.ravel("F")} if matrix.flags.f_contiguous else {"by_row": matrix.ravel()}
        else:
            parts = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
        columns = {name: pa.LargeListArray.from_arrays([0, len(part)], part) for name, part in parts.items()}
        self._files.put(pa.table(columns), campaign_id)

    def get(self, campaign_id: str, encoder: Encoder, table: pa.Table, pieces: PieceStore) -> Matrix:
        """The matrix of the campaign's first table, encoded anew if it is not kept."""
        try:
            kept = self._files.get(campaign_id) if _is_kept(encoder, table) else None
        except NotFoundError:
            kept = None
        if kept is None:
            return encoder.transform(table, pieces=pieces)
        parts: list[Array] = [column.chunk(0).values.to_numpy() for column in kept.columns]
        shape = table.num_rows, encoder.width
        if len(parts) == 1:
            return parts[0].reshape(shape, order="F" if "by_column" in kept.column_names else "C")
        return sparse.csr_array(tuple(parts), shape=shape)

    def delete(self, campaign_id: str) -> None:
        self._files.delete(campaign_id)


def _is_kept(encoder: Encoder, table: pa.Table) -> bool:
    cells = table.num_rows * (len(encoder.columns) + _CELLS_PER_TEXT * len(encoder.texts))
    return cells >= _MIN_CELLS and not any(feature.model for feature in encoder.texts.values())
