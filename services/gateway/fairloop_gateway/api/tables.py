import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
from flask import Flask, Response, request
from werkzeug.exceptions import BadRequest, UnsupportedMediaType

from fairloop import config
from fairloop.arrays import Json
from fairloop.limits import MAX_UPLOAD_BYTES
from fairloop.store.deleting import delete_table
from fairloop.tables.read import read_table
from fairloop_gateway import schemas
from fairloop_gateway.context import context, offload
from fairloop_gateway.routing import Blueprint

routes = Blueprint("tables", __name__, url_prefix="/v1/tables", description="Uploaded tables")

FILE_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}


_ABANDONED_SECONDS = 86_400


def start(_: Flask) -> None:
    """Remove the uploads that a killed gateway left behind. Newer ones may be another gateway's."""
    for path in config.private_dir("uploads").iterdir():
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def uploaded_file() -> Iterator[Path]:
    """The request's body as a file, which is gone after the block."""
    if request.mimetype == "multipart/form-data":
        raise UnsupportedMediaType("Send the file's bytes as the body, not a form: `curl --data-binary @FILE`.")
    request.max_content_length = MAX_UPLOAD_BYTES
    path = Path(tempfile.mkdtemp(dir=config.private_dir("uploads"))) / "the upload"
    try:
        with path.open("wb") as file:
            while piece := request.stream.read(2**20):
                offload(file.write, piece)  # which also lets other requests in, however fast the sender
        if path.stat().st_size < (request.content_length or 0):
            raise BadRequest("The upload was cut short, so nothing was stored. Send it again.")
        yield path
    finally:
        offload(shutil.rmtree, path.parent)
        offload(pa.default_memory_pool().release_unused)


def uploaded_table() -> pa.Table:
    """The request's body as a table."""
    with uploaded_file() as path:
        return offload(read_table, path)


def store_table(path: Path) -> Json:
    """Read an uploaded file, and keep the table in its place."""
    table = offload(read_table, path)
    offload(path.unlink)  # first, so that the table can have its room
    return {"id": offload(context().store.tables.put, table), "rows": table.num_rows, "columns": table.column_names}


@routes.post("")
@routes.doc(requestBody=FILE_BODY)
@routes.response(201, schemas.Table)
def upload() -> Json:
    """Store a table. The body is the file's bytes."""
    with uploaded_file() as path:
        return store_table(path)


@routes.get("")
@routes.response(200, schemas.StoredTables)
def list_all() -> Json:
    """Every stored table."""
    sizes = offload(context().store.tables.sizes)
    return {"tables": [{"id": table_id, "bytes": size} for table_id, size in sorted(sizes.items())]}


@routes.delete("/<table_id>")
@routes.response(204)
@routes.alt_response(409, description="A campaign uses the table.")
def delete(table_id: str) -> Response:
    """Delete a table that no campaign uses."""
    delete_table(context().store, table_id, offload)
    return Response(status=204)
