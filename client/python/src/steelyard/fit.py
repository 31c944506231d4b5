"""A finished fit: its verdict, summary and draws."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from google.protobuf import json_format

from steelyard._columns import Floats, from_chunks
from steelyard._connection import Connection
from steelyard._files import PathLike, write_files
from steelyard._record import Origin
from steelyard._result import Result, fields, rounded
from steelyard._upload import Upload
from steelyard.errors import BadInput, Error, verdict
from steelyard.v1.fit_pb2 import FitSummary, ParameterSummary
from steelyard.v1.model_pb2 import ModelSpec
from steelyard.v1.record_pb2 import Record, TableRecord
from steelyard.v1.run_pb2 import Run
from steelyard.v1.service_pb2 import ExportRunRequest, Id, TablePart
from steelyard.v1.table_pb2 import FileChunk

# What an earlier fit, perhaps with more chains, may have left in a folder.
_FILES_OF_A_FIT = (
    r"summary\.json|report\.html|chain_\d+\.csv|getdist_\d+\.txt|getdist\.(paramnames|ranges)"
    r"|fit\.(record\.json|model\.toml)"
)


def _row(p: ParameterSummary) -> list[str]:
    # The sd of a skewed parameter says nothing of how closely its draws lie about a quantile.
    ends = (rounded(q, min(p.sd, abs(q - p.median))) for q in (p.q05, p.q95))
    moments = (rounded(value, p.sd) for value in (p.mean, p.sd))
    return [p.name, *moments, *ends, f"{p.ess_bulk:.0f}", f"{p.r_hat:.3f}"]


def _facts(summary: FitSummary) -> Iterable[str]:
    """The lines under the table."""
    for line in summary.unsaved:
        yield (
            f"{line.name} is not saved. At worst over its {line.members:,} members, "
            f"the ESS is {line.ess:,.0f} and R-hat {line.r_hat:.3f}."
        )
    yield from (f"{check.term}, {check.name}: {check.detail}." for check in summary.checks)
    if summary.discarded_draws:
        yield f"The first {summary.discarded_draws:,} draws count as warm-up: the moves changed."
    if summary.nuts_transitions:
        yield f"{summary.divergences:,} of {summary.nuts_transitions:,} NUTS transitions diverged."
    if summary.fixed:
        yield f"Fixed: {', '.join(f'{k} = {v}' for k, v in sorted(summary.fixed.items()))}."
    if summary.HasField("search"):
        search = summary.search
        yield (
            f"The search of the prior took {search.prior_draws:,} draws and "
            f"{search.optimizations:,} optimisations. Peaks found: {search.peaks}."
        )
    for mode in summary.modes[:8] if len(summary.modes) > 1 else []:
        names = [p.name for p in summary.parameters if p.name in mode.place][:6]
        place = ", ".join(f"{name} = {mode.place[name]:.7g}" for name in names)
        yield f"A mode with a share of {mode.share:.3g} is at {place}."
    if summary.HasField("log_evidence"):
        yield f"Log-evidence {summary.log_evidence:.3f} +- {summary.log_evidence_error:.2g}."
    elif summary.no_evidence_reason:
        yield f"No log-evidence: {summary.no_evidence_reason}."


def load_arviz(folder: PathLike) -> Any:
    """The draws that a fit wrote, as `Fit.to_arviz` gives them. It needs no server."""
    from steelyard._arviz import to_arviz

    paths = sorted(
        Path(folder).expanduser().glob("chain_*.csv"), key=lambda p: (len(p.name), p.name)
    )
    tables = []
    for path in paths:
        with path.open(encoding="utf-8") as file:
            header = next((line for line in file if not line.startswith("#")), "").strip()
            tables.append(np.loadtxt(file, delimiter=",", ndmin=2))
    if len({table.shape for table in tables}) != 1:
        raise BadInput(f"{folder} must hold the files chain_1.csv... of one finished fit")
    values = np.stack(tables)
    draws = {unquote(name): values[:, :, i] for i, name in enumerate(header.split(","))}
    statistics = {name: draws.pop(name) for name in list(draws) if name.endswith("__")}
    return to_arviz(draws, statistics, {}, {})


class Fit(Result):
    """Only `save`, the figures and the pointwise log-likelihoods need the server.

    Attributes:
        summary: The FitSummary, as in summary.json.
        ok, problems, cautions, checks, modes, fixed: Its fields of those names.
        log_evidence, log_evidence_error: None where `summary.no_evidence_reason` says why.
        parameters: Its rows by name, as in `fit.parameters["om"].mean`.
        draws: For each parameter and derived value, an array of shape (chains, draws). An ensemble
            has one row for each walker in each iteration.
        sampler_stats: Likewise for `lp__` and the sampler's other columns.
        run: What made the fit.
    """

    def __init__(
        self,
        connection: Connection | None,
        run: Run,
        values: Floats,
        files: dict[Any, list[FileChunk]] | None = None,
        origin: Origin | None = None,
    ) -> None:
        self._exported = files
        self._origin = origin
        self._connection = connection
        self._values = values
        self.run = run
        self.summary = run.summary
        self.ok = run.summary.ok
        self.problems = list(run.summary.problems)
        self.cautions = list(run.summary.cautions)
        self.checks = list(run.summary.checks)
        self.modes = list(run.summary.modes)
        self.fixed = dict(sorted(run.summary.fixed.items()))
        known = run.summary.HasField("log_evidence")
        self.log_evidence = run.summary.log_evidence if known else None
        self.log_evidence_error = run.summary.log_evidence_error if known else None
        self.parameters = {parameter.name: parameter for parameter in run.summary.parameters}
        columns = {name: values[:, :, i] for i, name in enumerate(run.columns)}
        self.draws = {name: columns.pop(name) for name in self.parameters}
        self.sampler_stats = columns

    def __reduce__(self) -> tuple[type["Fit"], tuple[Any, ...]]:
        # A stored result must open where there is no server.
        return Fit, (None, self.run, self._values, self._exported, self._origin)

    def __repr__(self) -> str:
        return self._text()

    def to_dataframe(self, *, draws: bool = False) -> Any:
        """The summary, with a row for each parameter; or the draws, by chain and draw."""
        if not draws:
            return super().to_dataframe().set_index("name")
        import pandas

        index = pandas.MultiIndex.from_product(
            map(range, self._values.shape[:2]), names=["chain", "draw"]
        )
        columns = {
            name: values.ravel() for name, values in (self.draws | self.sampler_stats).items()
        }
        return pandas.DataFrame(columns, index)

    def to_arviz(self, *, log_likelihood: bool = True) -> Any:
        """The groups `posterior`, `sample_stats`, `log_likelihood` and `observed_data`.

        `offset[PS1]` is part of one variable. The server computes the last two groups: if it has
        gone, or they are too large, they are left out with a warning.
        """
        from steelyard._arviz import to_arviz

        pointwise = {}
        try:
            if log_likelihood:
                parts = self._server().stream("GetPointwise", Id(id=self.run.id), TablePart)
                pointwise = from_chunks(part.column for part in parts)
        except Error as error:
            warnings.warn(f"there is no log_likelihood group: {error}", stacklevel=2)
        made_by = {
            "inference_library_version": self.run.server_version,
            "model_id": self.run.model_id,
        }
        return to_arviz(self.draws, self.sampler_stats, made_by, pointwise)

    def save(self, folder: PathLike, *, getdist: bool = False) -> None:
        """Writes summary.json, chain_1.csv... and report.html, in place of any earlier fit's."""
        formats = [ExportRunRequest.SUMMARY, ExportRunRequest.STAN_CSV]
        formats += [ExportRunRequest.GETDIST] if getdist else []
        # The draws come first, so that a report that fails cannot lose them.
        origin = (self._origin or self._origin_of_run()).having(getdist=getdist)
        chunks = origin.beside(chain(*map(self._export, formats)), folder)
        write_files(folder, chunks, stale=_FILES_OF_A_FIT)
        write_files(folder, self._export(ExportRunRequest.REPORT))

    def detached(self) -> "Fit":
        """A copy that holds its files, so that it can be saved once the server has gone."""
        files = {form: list(self._export(form)) for form in ExportRunRequest.Format.values()}
        return Fit(None, self.run, self._values, files, self._origin)

    def _verdict(self) -> str:
        return verdict("the fit", self.summary)

    def _remarks(self) -> Iterable[str]:
        return _facts(self.summary)

    def _columns(self) -> Any:
        return [fields(parameter) for parameter in self.summary.parameters]

    def _rows(self) -> Sequence[Sequence[str]]:
        head = ["parameter", "mean", "sd", "5%", "95%", "ESS bulk", "R-hat"]
        return [head, *map(_row, self.summary.parameters)]

    def _files(self) -> Iterable[FileChunk]:
        return self._export(ExportRunRequest.REPORT)

    def _chain_tables(self) -> list[Upload]:
        """The draws are sent back, so that a fit from any server will do."""
        columns = self.draws | {k: v for k, v in self.sampler_stats.items() if k == "blinded__"}
        return [
            Upload({name: values[index] for name, values in columns.items()})
            for index in range(self.run.options.chains)
        ]

    def _origin_of_run(self) -> Origin:
        """A server keeps a run's model, but neither its text nor the paths of its tables."""
        text = b"".join(chunk.data for chunk in self._export(ExportRunRequest.MODEL))
        spec = json_format.Parse(text, ModelSpec())
        tables = [TableRecord(name=table.name, id=table.id) for table in spec.tables if table.id]
        run = self.run
        return Origin(
            b"", Record(spec=spec, tables=tables, fit=run.options, version=run.server_version)
        )

    def _server(self) -> Connection:
        if self._connection is None:
            raise Error("this fit has no server. To keep its files, pickle `fit.detached()`")
        return self._connection

    def _export(self, form: Any) -> Iterable[FileChunk]:
        if self._exported:
            return self._exported[form]
        request = ExportRunRequest(id=self.run.id, formats=[form])
        return self._server().stream("ExportRun", request, FileChunk)
