"""Small files that unpack past a limit: how soon a trainer under a memory cap refuses each."""

import gzip
import io
import tempfile
import time
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet

from fairloop.limits import MAX_COLUMNS, MAX_ROWS, MAX_TABLE_BYTES
from tests.running import Cluster


def gzipped(head, piece, times):
    return gzip.compress(head) + gzip.compress(piece) * times


def parquet_of(column, times):
    with pyarrow.parquet.ParquetWriter(
        file := io.BytesIO(), pa.schema({"a": column.type}), compression="zstd", store_schema=False
    ) as writer:
        for _ in range(times):
            writer.write_table(pa.table({"a": column}))
    return file.getvalue()


def one_long_text(rows):
    return pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int32()), rows), ["x" * 100_000])


TOO_LARGE = {
    "bytes": lambda: gzipped(b"a,b\n", (b"x" * 2**20 + b",1\n") * 8, MAX_TABLE_BYTES // 2**23 + 1),
    "one line": lambda: gzipped(b"a,b\n", b"x" * 2**23, 400),
    "rows": lambda: gzipped(b"a,b\n", b"1,2\n" * 1_000_000, MAX_ROWS // 1_000_000 + 1),
    "columns": lambda: b"%s\n" % b",".join(b"c%d" % place for place in range(10 * MAX_COLUMNS)) * 2,
    "parquet rows": lambda: parquet_of(pa.nulls(1_000_000, pa.int64()), MAX_ROWS // 1_000_000 + 1),
    "parquet text": lambda: parquet_of(one_long_text(100_000), 1),
}


def cap_memory(cluster):
    """Let each of the trainer's processes take 1 GiB more than it holds after reading a small table."""
    cluster.http("POST", "/v1/tables", body=b"a,b\n1,2\n")
    trainer = psutil.Process(cluster.processes["trainer"].pid)
    for process in (children := trainer.children()):
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 2**30,) * 2)
    return children


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder) / "data", FAIRLOOP_MAX_PROCESSES="1") as cluster:
        cap_memory(cluster.start("redis", "gateway", "trainer"))
        for kind, make in TOO_LARGE.items():
            body, start = make(), time.perf_counter()
            answer = cluster.http("POST", "/v1/tables", body=body)
            print(f"{kind}: {answer.status} in {time.perf_counter() - start:.1f} s. {answer.json().get('detail')}")
