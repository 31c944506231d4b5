"""Sends a table, unless the server has it. docs/api.md gives the layout behind a table's id."""

import copy
import hashlib
import io
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from steelyard._columns import Cells, matrix_column, to_columns
from steelyard._connection import Connection
from steelyard._files import distinct_names, find_files
from steelyard.errors import BadInput, NotFound
from steelyard.v1.service_pb2 import Empty, Id, TableList, UploadTableRequest
from steelyard.v1.table_pb2 import ColumnChunk, TableFormat, TableInfo

# With its name and framing, a piece stays under 1 MiB.
_PIECE_BYTES = 1_000_000
# A table that was read by these rules is sent again, to be read by the latest.
_OUTDATED_EDITION = 1

# A file, on disk or as its bytes, or a column.
Part = Path | bytes | Cells


def as_patterns(source: object) -> list[str] | None:
    """The paths or globs that `source` is, if it is any."""
    items: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if items and all(isinstance(item, str | os.PathLike) for item in items):
        return [os.fspath(item) for item in items]
    return None


def _framed(text: str) -> bytes:
    encoded = text.encode()
    return struct.pack("<Q", len(encoded)) + encoded


def _read(path: Path | bytes) -> Iterator[bytes]:
    """An empty file is one empty piece."""
    try:
        with path.open("rb") if isinstance(path, Path) else io.BytesIO(path) as file:
            yield file.read(_PIECE_BYTES)
            yield from iter(lambda: file.read(_PIECE_BYTES), b"")
    except OSError as error:
        raise BadInput(f"cannot read {error.filename}: {error.strerror}") from None


def _layout(name: str, part: Part) -> bytes:
    content = hashlib.sha256()
    if isinstance(part, np.ndarray):
        kind = "numbers"
        content.update(part.data)
    else:
        kind = "texts" if isinstance(part, list) else "file"
        for piece in map(_framed, part) if isinstance(part, list) else _read(part):
            content.update(piece)
    return _framed(kind) + _framed(name) + content.digest()


def _text_pieces(cells: list[str]) -> Iterator[list[str]]:
    piece: list[str] = []
    size = 0
    for cell in cells:
        # A character takes up to 4 bytes, and so does a cell's framing.
        size += 4 * (len(cell) + 1)
        piece.append(cell)
        if size > _PIECE_BYTES:
            yield piece
            piece, size = [], 0
    if piece:
        yield piece


def _requests(name: str, part: Part) -> Iterator[UploadTableRequest]:
    if isinstance(part, Path | bytes):
        for data in _read(part):
            # A FileChunk of its own would be copied once more.
            request = UploadTableRequest()
            request.file.name = name
            request.file.data = data
            yield request
    elif isinstance(part, np.ndarray):
        rows = _PIECE_BYTES // part.itemsize
        for first in range(0, max(len(part), 1), rows):
            request = UploadTableRequest()
            request.column.name = name
            request.column.float64 = part[first : first + rows].tobytes()
            yield request
    else:
        for texts in _text_pieces(part):
            yield UploadTableRequest(column=ColumnChunk(name=name, texts=texts))


class Upload:
    """A table as this side holds it: files or columns, and the id that they had when first seen."""

    def __init__(self, source: Any, form: TableFormat | None = None, folder: Path = Path()) -> None:
        form = form or TableFormat()
        self.parts: dict[str, Part]
        if patterns := as_patterns(source):
            paths = [path for pattern in patterns for path in find_files(folder, pattern)]
            self.parts = dict(zip(distinct_names(paths), paths, strict=True))
            self.format = copy.copy(form)
        elif form.matrix:
            self.parts = dict(matrix_column(source, bool(form.packed)))
            self.format = TableFormat(matrix=True, packed=form.packed, inverse=form.inverse)
        else:
            self.parts = dict(to_columns(source, form.names))
            self.format = TableFormat()
        self._id: str | None = None

    @property
    def id(self) -> str:
        self._id = self._id or self._hash()
        return self._id

    def has_id(self, id: str) -> bool:
        return id in (self.id, self._second_id())

    def cells_in_memory(self) -> int:
        return sum(len(part) for part in self.parts.values() if not isinstance(part, Path))

    def portable(self) -> "Upload":
        """A copy that holds its files' bytes."""
        other = copy.copy(self)
        other.parts = {
            name: b"".join(_read(part)) if isinstance(part, Path) else part
            for name, part in self.parts.items()
        }
        return other

    def ensure(self, connection: Connection) -> TableInfo:
        if self._id is None and self._is_plainly_new(connection):
            return self.send(connection)
        with suppress(NotFound):
            known = connection.call("GetTable", Id(id=self.id), TableInfo)
            if known.edition != _OUTDATED_EDITION:
                return known
            return connection.call("GetTable", Id(id=self._second_id()), TableInfo)
        return self.send(connection)

    def send(self, connection: Connection) -> TableInfo:
        # gRPC would hide an error raised inside the stream.
        for part in self.parts.values():
            if isinstance(part, Path):
                next(_read(part))
        info = connection.attempt("UploadTable", self._stream, TableInfo)
        self._id = self._id or info.id
        if not self.has_id(info.id):
            raise BadInput("the table has changed since it was first read: make the model again")
        return info

    def _second_id(self) -> str:
        """The table's id on a server where an outdated reading of it has the first."""
        return hashlib.sha256(
            _framed("steelyard table 1, edition 2") + _framed(self.id)
        ).hexdigest()

    def _is_plainly_new(self, connection: Connection) -> bool:
        """If so, it is sent unhashed. Only a private server has few enough tables to list."""
        return connection.route.private and not any(
            list(self.parts) == (list(table.files) or [column.name for column in table.columns])
            for table in connection.call("ListTables", Empty(), TableList).tables
        )

    def _stream(self) -> Iterator[UploadTableRequest]:
        yield UploadTableRequest(format=self.format)
        for name, part in self.parts.items():
            yield from _requests(name, part)

    def _hash(self) -> str:
        form = self.format
        layout = [
            _framed("steelyard table 1"),
            struct.pack("<3Q", form.matrix, form.add_source, len(form.names)),
            *map(_framed, form.names),
            _framed("hdu") + _framed(form.hdu) if form.hdu else b"",
            _framed("key") + _framed(form.key) if form.key else b"",
            _framed("packed") + struct.pack("<Q", form.packed) if form.packed else b"",
            _framed("inverse") if form.inverse else b"",
            *(_layout(name, part) for name, part in self.parts.items()),
        ]
        return hashlib.sha256(b"".join(layout)).hexdigest()
