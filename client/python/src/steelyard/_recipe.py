"""All that it takes to make a model on any server, or to make it again on one that has lost it."""

import copy
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from steelyard._connection import Connection
from steelyard._files import PathLike
from steelyard._model_dict import split_model_dict
from steelyard._record import Origin, absolute
from steelyard._upload import Upload
from steelyard.errors import BadInput, NotFound
from steelyard.v1.model_pb2 import ModelInfo, ModelSpec, SourceMap
from steelyard.v1.record_pb2 import Record, TableRecord
from steelyard.v1.service_pb2 import ModelFile

Result = TypeVar("Result")
ModelSource = PathLike | Mapping[str, Any]

# A model file travels in one message, of at most 4 MiB.
_LARGEST_MODEL_FILE = 4_000_000
# A pool pickles the model for every task, so larger tables stay behind.
_MOST_PICKLED_CELLS = 125_000
# The most replicas behind one address that `restoring` can reach.
_MOST_RESTORATIONS = 8


@contextmanager
def _errors_at(source: SourceMap, name: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        keys = [f"tables.{name}.file", f"tables.{name}.matrix", f"tables.{name}"]
        places = [
            f"{source.file}:{source.lines[key]}: {key}" for key in keys if key in source.lines
        ]
        raise BadInput(f"{places[0] if places else keys[-1]}: {error}") from None


def _read_file(path: Path) -> bytes:
    try:
        with path.expanduser().open("rb") as file:
            text = file.read(_LARGEST_MODEL_FILE + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    if len(text) > _LARGEST_MODEL_FILE:
        raise BadInput(f"{path} is over 4 MB, more than any model file: is it a table?")
    return text


def _parse(connection: Connection, name: str, text: bytes) -> ModelSpec:
    if name:
        return connection.call("ParseModel", ModelFile(name=name, text=text), ModelSpec)
    # The user never saw the text of a dict, so errors name keys and not its lines.
    try:
        spec = connection.call("ParseModel", ModelFile(name="dict", text=text), ModelSpec)
    except BadInput as error:
        raise BadInput(re.sub(r"^dict(:\d+)*: ", "", str(error))) from None
    spec.ClearField("source")
    return spec


def table_record(name: str, upload: Upload) -> TableRecord:
    paths = [absolute(part) for part in upload.parts.values() if isinstance(part, Path)]
    return TableRecord(name=name, paths=paths, id=upload.id)


def check_unchanged(table: TableRecord, upload: Upload) -> None:
    if not upload.has_id(table.id):
        place = "".join(f": {path}" for path in table.paths[:1])
        raise BadInput(f"the table '{table.name}' has changed since the result was made{place}")


@dataclass(frozen=True)
class Recipe:
    # Its tables are ids or simulations.
    spec: ModelSpec
    # By table name.
    uploads: dict[str, Upload]
    origin: Origin

    @staticmethod
    def read(
        connection: Connection,
        model: ModelSource,
        tables: Mapping[str, Any] | None = None,
        fixed: Mapping[str, float] | None = None,
        only: str | None = None,
    ) -> "Recipe":
        """With `only`, the files of every other table need not exist."""
        if isinstance(model, Mapping):
            written, data = split_model_dict(model)
            name, text, folder = "", written.encode(), Path()
        else:
            data = {}
            name, text, folder = (
                str(model),
                _read_file(Path(model)),
                Path(model).expanduser().parent,
            )
        spec = _parse(connection, name, text)
        spec.fixed.update(fixed or {})
        record = Record(model_file=name, model_sha256=hashlib.sha256(text).hexdigest(), fixed=fixed)
        data.update(tables or {})
        return Recipe._with_tables(connection, spec, Origin(text, record), data, folder, only)

    @staticmethod
    def recorded(connection: Connection, origin: Origin, tables: Mapping[str, Any]) -> "Recipe":
        """The model of a result. `tables` holds those that were not read from files."""
        record = origin.record
        spec = copy.deepcopy(record.spec)
        if origin.text:
            spec = _parse(connection, record.model_file, origin.text)
        spec.fixed.update(record.fixed)
        spec.start.update(record.start)
        if record.unblinded and spec.HasField("blind"):
            spec.blind.lifted = True
        known = {table.name: table for table in record.tables}
        data = {name: list(table.paths) for name, table in known.items() if table.paths}
        data.update({name: table for name, table in tables.items() if name in known})
        if origin.text and (missing := known.keys() - data.keys()):
            raise BadInput(
                f"no file is recorded for the table '{min(missing)}': give it in `tables`"
            )
        kept = ("model_file", "model_sha256", "fixed", "start", "unblinded")
        bare = Record(**{field: getattr(record, field) for field in kept})
        if not origin.text:
            bare.spec.CopyFrom(record.spec)
        recipe = Recipe._with_tables(connection, spec, Origin(origin.text, bare), data, Path())
        for name, upload in recipe.uploads.items():
            check_unchanged(known[name], upload)
        return recipe

    @staticmethod
    def _with_tables(
        connection: Connection,
        spec: ModelSpec,
        origin: Origin,
        data: Mapping[str, Any],
        folder: Path,
        only: str | None = None,
    ) -> "Recipe":
        names = [table.name for table in spec.tables]
        if unknown := data.keys() - set(names):
            raise BadInput(f"the model has no table '{min(unknown)}', only {', '.join(names)}")

        uploads = {}
        for table in spec.tables:
            given = table.name in data
            if not (given or table.HasField("files")) or only not in (None, table.name):
                continue
            source = data[table.name] if given else list(table.files.paths)
            with _errors_at(spec.source, table.name):
                upload = Upload(source, table.files.format, Path() if given else folder)
                table.id = upload.ensure(connection).id
                uploads[table.name] = upload
        tables = [table_record(name, upload) for name, upload in uploads.items()]
        server = connection.info
        return Recipe(
            spec, uploads, origin.having(tables=tables, version=server.version, simd=server.simd)
        )

    def starting_at(self, start: Mapping[str, float]) -> "Recipe":
        spec = copy.deepcopy(self.spec)
        spec.start.update(start)
        return replace(self, spec=spec, origin=self.origin.having(start=start))

    def light(self) -> "Recipe":
        """A copy that is cheap to pickle. It cannot send a large table in memory again."""
        uploads = self.uploads.items()
        small = {name: one for name, one in uploads if one.cells_in_memory() <= _MOST_PICKLED_CELLS}
        return replace(self, uploads=small)

    def portable(self) -> "Recipe":
        """A copy that needs no files."""
        return replace(self, uploads={name: one.portable() for name, one in self.uploads.items()})

    def upload(self, connection: Connection, copies: int = 1) -> None:
        for table in self.spec.tables:
            if upload := self.uploads.get(table.name):
                with _errors_at(self.spec.source, table.name):
                    send = upload.ensure if copies == 1 else upload.send
                    for _ in range(copies):
                        table.id = send(connection).id

    def create(self, connection: Connection, copies: int = 1) -> ModelInfo:
        self.upload(connection, copies)
        infos = [connection.call("CreateModel", self.spec, ModelInfo) for _ in range(copies)]
        return infos[0]


def restoring(restore: Callable[[int], object], call: Callable[[], Result]) -> Result:
    """Makes `call`, and whenever the server lacks something for it, `restore(copies)` first.

    A load balancer may give each call to the next replica. So every round sends one more copy,
    until all the replicas have been reached.
    """
    copies = 0
    while True:
        try:
            if copies:
                restore(copies)
            return call()
        except NotFound:
            if copies == _MOST_RESTORATIONS:
                raise
            copies += 1
