"""Parquet, whose size is known before its cells are expanded."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from fairloop import limits
from fairloop.tables.size import check_bytes, check_shape, check_size
from fairloop.tables.source import Source
from fairloop.tables.text import is_text, plain


def read_parquet(source: Source) -> pa.Table:
    content = source.seekable()
    metadata = pyarrow.parquet.read_metadata(content)
    groups = [metadata.row_group(place) for place in range(metadata.num_row_groups)]
    check_shape(sum(group.num_rows for group in groups), metadata.num_columns)
    chunks = [group.column(place) for group in groups for place in range(group.num_columns)]
    check_size(sum(chunk.num_values for chunk in chunks), limits.MAX_CELLS, "cells")
    check_bytes(size := sum(chunk.total_uncompressed_size for chunk in chunks))
    repeated = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    table = pyarrow.parquet.ParquetFile(content, read_dictionary=repeated).read()
    for column in table.columns:
        if pa.types.is_dictionary(column.type):
            for part in column.chunks:
                if is_text(part.dictionary) or pa.types.is_binary(part.dictionary.type):
                    size += pc.sum(pc.binary_length(part.dictionary).take(part.indices)).as_py() or 0
    check_bytes(size)
    names = [name for name in table.column_names if not name.startswith("__index_level_")]  # pandas' row numbers
    columns = [plain(column) for column in table.select(names).columns]
    return pa.table(columns, names=names, metadata=table.schema.metadata)
