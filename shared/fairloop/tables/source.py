"""A file's bytes and text. One pass in constant memory finds its size and its encoding."""

import io
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fairloop import limits
from fairloop.tables.size import check_bytes, check_size

# What spreadsheets and Windows save text in.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "cp949", "gb18030"),
)
_BLOCK = 2**20
_HEAD = 4096


@dataclass(frozen=True)
class FileScan:
    size: int
    lines: int
    encoding: str
    is_ascii: bool
    quotes_end: int  # the bytes up to the last double quote
    has_apostrophes: bool
    tail: bytes


class Source:
    """A file, plain or gzipped. Only its content counts, since an upload has no name."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            self.compression = "gzip" if file.read(2) == b"\x1f\x8b" else None
        with pa.memory_map(str(path)) as mapped:
            self._content = mapped.read_buffer()
        with self.open() as stream:
            self.head: bytes = stream.read(_HEAD)

    def open(self) -> Any:
        return pa.input_stream(self._content, self.compression)

    def text(self, errors: str = "strict") -> io.TextIOWrapper:
        encoding = "utf-8-sig" if self.scan.encoding == "utf-8" else self.scan.encoding
        return io.TextIOWrapper(self.open(), encoding, errors, newline="")

    def seekable(self) -> Any:
        """The path or, if the file is gzipped, its content."""
        if not self.compression:
            return self.path
        with self.open() as stream:
            size = 0
            while block := stream.read(_BLOCK):
                check_document(size := size + len(block))
        with self.open() as stream:
            return io.BytesIO(stream.read(size))

    @property
    def opening(self) -> bytes:
        """The first characters, less byte-order marks, spaces and UTF-16's padding."""
        return self.head.translate(None, b"\xef\xbb\xbf\xfe\xff\0 \t\r\n")

    @property
    def is_json_array(self) -> bool:
        return self.opening.startswith((b"[{", b"[]"))

    @cached_property
    def scan(self) -> FileScan:
        size = lines = unbroken = quotes_end = 0
        has_apostrophes = False
        foreign = tail = b""
        with self.open() as stream:
            while block := stream.read(_BLOCK):
                check_bytes(size := size + len(block))
                ends = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))) or block.count(b"\r")
                lines, unbroken = lines + ends, 0 if ends else unbroken + len(block)
                if self.is_json_array:
                    check_document(size)
                else:
                    check_size(lines - 1, limits.MAX_ROWS, "lines")
                    check_line(unbroken)
                if (quote := block.rfind(b'"')) >= 0:
                    quotes_end = size - len(block) + quote + 1
                has_apostrophes = has_apostrophes or b"'" in block
                if not foreign and not block.isascii():
                    foreign = tail + block
                tail = (tail + block[-_HEAD:])[-_HEAD:]
        return FileScan(size, lines, self._encoding(foreign), not foreign, quotes_end, has_apostrophes, tail)

    def _encoding(self, foreign: bytes) -> str:
        """`foreign` is the first part of the file that is not ASCII."""
        if self.head.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in self.head[:4]:
            telling = self.head
        else:
            text = foreign.decode(errors="replace")
            strays = text.count("\ufffd")
            if 4 * strays <= len(text) - len(text.encode("ascii", "ignore")):
                return "utf-8"  # with any stray bytes left for the parser to refuse
            words = (word for word in re.split(rb"[\0-/:-?]+", foreign) if not word.isascii())
            telling = b" ".join(dict.fromkeys(words))
        import chardet

        return chardet.detect(telling, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def check_document(size: int) -> None:
    what = "bytes in a form that is read whole"
    check_size(size, limits.MAX_DOCUMENT_BYTES, what, "Save it as CSV, JSON Lines or plain Parquet.")


def check_line(size: int) -> None:
    check_size(size, limits.MAX_LINE_BYTES, "bytes in one line", "Check that the file is a table.")
