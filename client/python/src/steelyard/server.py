"""Connecting to a server, and what it holds."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from steelyard._columns import Columns, from_chunks
from steelyard._connection import Connection, Route
from steelyard._files import PathLike, files_of_chain, find_files
from steelyard._folders import Compared, compare, repeat
from steelyard._options import choice
from steelyard._recipe import ModelSource, Recipe, restoring
from steelyard._upload import Upload, as_patterns
from steelyard.calibration import Calibration, join_trials
from steelyard.errors import BadInput, warn_of
from steelyard.model import Model
from steelyard.results import Comparison
from steelyard.run import Run
from steelyard.v1 import run_pb2, service_pb2
from steelyard.v1.fit_pb2 import FitSummary
from steelyard.v1.model_pb2 import ModelInfo
from steelyard.v1.service_pb2 import Empty, Id
from steelyard.v1.table_pb2 import TableFormat, TableInfo


def connect(
    address: str | None = None,
    *,
    threads: int | None = None,
    program: PathLike | None = None,
    token: str | None = None,
    tls_roots: PathLike | None = None,
    insecure: bool | None = None,
    patience: float = 60.0,
) -> "Server":
    """Connects to a server, or starts a private one that ends with this process.

    Args:
        address: HOST:PORT or unix:PATH; else $STEELYARD_SERVER. With neither, or with "", the
            server is private.
        threads: Of a private server. By default, every core.
        program: Of a private server; else $STEELYARD_SERVER_PROGRAM; else the one in this
            package; else found on the PATH.
        token: Else $STEELYARD_TOKEN, where a spawned process finds it too: it is never pickled.
        tls_roots: A PEM file to trust in place of the system's; else $STEELYARD_TLS_ROOTS.
        insecure: No TLS, even to another machine; else $STEELYARD_INSECURE.
        patience: For how many seconds a call keeps trying a server that is restarting or busy.
    """
    roots = tls_roots or os.environ.get("STEELYARD_TLS_ROOTS")
    route = Route(
        address=os.environ.get("STEELYARD_SERVER", "") if address is None else address,
        tls_roots=os.path.abspath(roots) if roots else None,
        insecure=os.environ.get("STEELYARD_INSECURE") == "1" if insecure is None else insecure,
        patience=patience,
        private=False,
        program=os.path.abspath(program) if program else None,
        threads=threads,
    )
    return Server(Connection(route, token))


class Server:
    """Made by `connect`. A private server ends on `close`, or with the last object that uses it.

    Wherever a table is asked for, give a path, a glob, a list of those, a dict of columns, a
    structured array, a DataFrame or an Astropy table. Nothing is sent that the server already has.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.address = connection.route.address
        self.info = connection.info

    def __repr__(self) -> str:
        return f"<steelyard.Server {self.info.version} at {self.address}>"

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    @property
    def pid(self) -> int | None:
        """The process of the private server, if this object started one."""
        private = self._connection.private_server
        return private.pid if private else None

    def model(
        self,
        source: ModelSource,
        *,
        tables: Mapping[str, Any] | None = None,
        fixed: Mapping[str, float] | None = None,
    ) -> Model:
        """Compiles a model file, or a dict with the same keys.

        `tables` replaces the rows of the model's tables by name, and keeps their `where`. `fixed`
        fixes parameters.
        """
        model = Model._create(
            self._connection, Recipe.read(self._connection, source, tables, fixed)
        )
        for remark in model.info.remarks:
            warnings.warn(remark, stacklevel=2)
        return model

    def simulate(self, source: ModelSource, table: str, *, seed: int | None = None) -> Columns:
        """The rows that a model keeps of one of its tables, by column."""
        recipe = Recipe.read(self._connection, source, only=table)
        for spec in recipe.spec.tables:
            if seed is not None and spec.name == table:
                if not (spec.HasField("simulation") or spec.columns):
                    raise BadInput(f"seed: '{table}' is not simulated")
                (spec if spec.columns else spec.simulation).seed = seed
        request = service_pb2.SimulateRequest(spec=recipe.spec, table=table)

        def run() -> Columns:
            parts = self._connection.stream("Simulate", request, service_pb2.TablePart)
            return from_chunks(part.column for part in parts)

        return restoring(lambda copies: recipe.upload(self._connection, copies), run)

    def upload(
        self,
        table: Any,
        *,
        names: Sequence[str] = (),
        hdu: str | int = "",
        key: str = "",
        matrix: bool = False,
        packed: Literal["upper", "lower"] | None = None,
        inverse: bool = False,
    ) -> TableInfo:
        """Sends a table ahead of its use, and tells what the server read.

        The options are the keys of a table in a model file.
        """
        form = TableFormat(
            names=names,
            hdu=str(hdu),
            key=key,
            matrix=matrix,
            packed=choice(TableFormat.Packing, "packed", packed or "whole"),
            inverse=inverse,
        )
        return Upload(table, form).ensure(self._connection)

    def diagnose(self, chains: Any) -> FitSummary:
        """Summarises chains made anywhere: a table or file each, or one with a column `chain`."""
        if patterns := as_patterns(chains):
            chains = [files_of_chain(path) for one in patterns for path in find_files(Path(), one)]
        elif not isinstance(chains, list | tuple | Iterator):
            chains = [chains]
        request = service_pb2.DiagnoseRequest(table_ids=[self.upload(one).id for one in chains])
        summary = self._connection.call("Diagnose", request, FitSummary)
        warn_of("the sample", summary)
        return summary

    def join(self, calibrations: Iterable[Calibration]) -> Calibration:
        """One calibration from several whose trials have different numbers."""
        result = join_trials(self._connection, (t for part in calibrations for t in part.trials))
        warn_of("the calibration", result.summary)
        return result

    def compare(self, fits: Mapping[str, Compared] | Sequence[Compared]) -> Comparison:
        """Sets fits, or their folders, side by side. Each is compared with the first."""
        result = compare(self._connection, fits)
        warn_of("the comparison", result.summary)
        return result

    def rerun(self, folder: PathLike, *, tables: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Repeats each result of a folder, and gives them by analysis, as in `["fit"]`.

        `tables` holds those that were not read from files; for a prediction, also its "x" and its
        "fit". A model or table that has changed is an error.
        """
        return repeat(self._connection, folder, tables or {}, unblind=False)

    def unblind(
        self, folder: PathLike, *, tables: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """As `rerun`, without the offsets. It writes the folder again."""
        return repeat(self._connection, folder, tables or {}, unblind=True)

    def run(self, id: str) -> Run:
        return Run(self._connection, self._connection.call("GetRun", Id(id=id), run_pb2.Run).id)

    def tables(self) -> list[TableInfo]:
        return list(self._connection.call("ListTables", Empty(), service_pb2.TableList).tables)

    def models(self) -> list[ModelInfo]:
        return list(self._connection.call("ListModels", Empty(), service_pb2.ModelList).models)

    def runs(self) -> list[run_pb2.Run]:
        return list(self._connection.call("ListRuns", Empty(), service_pb2.RunList).runs)

    def delete_table(self, id: str) -> None:
        self._connection.call("DeleteTable", Id(id=id), Empty)

    def delete_model(self, id: str) -> None:
        self._connection.call("DeleteModel", Id(id=id), Empty)
