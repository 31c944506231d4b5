"""Folders that repeat their results. record.proto describes what they hold."""

import copy
import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import json_format

from steelyard._files import PathLike
from steelyard.errors import BadInput
from steelyard.v1.record_pb2 import Record
from steelyard.v1.table_pb2 import FileChunk

# A page holds the date, and the others are written by each client in its own way.
_UNHASHED = (".html", "optimum.json", "trials.json")


def absolute(path: Path) -> str:
    """A link keeps its own name, which is part of a table's id."""
    return str(path.parent.resolve() / path.name)


@dataclass(frozen=True)
class Origin:
    """A model as it was written, and the record of what was done with it."""

    text: bytes
    record: Record

    def having(self, **fields: Any) -> "Origin":
        record = copy.deepcopy(self.record)
        record.MergeFrom(Record(**fields))
        return Origin(self.text, record)

    def beside(self, chunks: Iterable[FileChunk], folder: PathLike) -> Iterator[FileChunk]:
        """The files of a result, and then those that repeat it."""
        hashes: dict[str, Any] = {}
        for chunk in chunks:
            if not chunk.name.endswith(_UNHASHED):
                hashes.setdefault(chunk.name, hashlib.sha256()).update(chunk.data)
            yield chunk
        results = {name: running.hexdigest() for name, running in hashes.items()}
        record = self.having(folder=str(Path(folder).resolve().parent), results=results).record
        analysis = record.WhichOneof("analysis")
        text = json_format.MessageToJson(record, preserving_proto_field_name=True)
        yield FileChunk(name=f"{analysis}.record.json", data=text.encode())
        if self.text:
            yield FileChunk(name=f"{analysis}.model.toml", data=self.text)


def _follow_move(paths: Any, then: str, now: Path) -> None:
    """A project that was copied or moved has its files at the same place beside the folder."""
    moved = [os.path.normpath(now / os.path.relpath(path, then)) for path in paths]
    paths[:] = [new if os.path.exists(new) else old for old, new in zip(paths, moved, strict=True)]


def _read_origin(folder: Path, analysis: str) -> Origin:
    path, model = folder / f"{analysis}.record.json", folder / f"{analysis}.model.toml"
    try:
        record = json_format.Parse(path.read_bytes(), Record(), ignore_unknown_fields=True)
        text = model.read_bytes() if record.model_sha256 else b""
    except OSError as error:
        raise BadInput(f"cannot read {error.filename}: {error.strerror}") from None
    except (json_format.ParseError, UnicodeError):
        raise BadInput(f"{path} is damaged: it is not as Steelyard wrote it") from None
    if record.model_sha256 and hashlib.sha256(text).hexdigest() != record.model_sha256:
        raise BadInput(f"the model has changed since the result was made: {model}")
    inputs = [record.predict.inputs] if record.predict.inputs.paths else []
    for table in [*record.tables, *inputs, *record.predict.draws]:
        _follow_move(table.paths, record.folder, folder.resolve().parent)
    if record.compare.folders:
        _follow_move(record.compare.folders, record.folder, folder.resolve().parent)
    return Origin(text, record)


def read_origins(folder: PathLike) -> dict[str, Origin]:
    """By analysis, in the order to repeat them."""
    analyses = [field.name for field in Record.DESCRIPTOR.oneofs_by_name["analysis"].fields]
    held = [name for name in analyses if Path(folder, f"{name}.record.json").exists()]
    if not held:
        raise BadInput(f"{folder} holds no *.record.json: name the folder of a result")
    return {name: _read_origin(Path(folder), name) for name in held}
