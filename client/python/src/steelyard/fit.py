"""A finished fit: its verdict, summary and draws."""

import math
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from steelyard._columns import Floats
from steelyard._connection import Connection
from steelyard._files import PathLike, write_files
from steelyard.errors import BadInput, Error, verdict
from steelyard.v1.fit_pb2 import FitSummary, ParameterSummary
from steelyard.v1.run_pb2 import Run
from steelyard.v1.service_pb2 import ExportRunRequest
from steelyard.v1.table_pb2 import FileChunk

# What an earlier fit, perhaps with more chains, may have left in a folder.
_FILES_OF_A_FIT = (
    r"summary\.json|report\.html|chain_\d+\.csv|getdist_\d+\.txt|getdist\.(paramnames|ranges)"
)


def _row(p: ParameterSummary) -> list[str]:
    decimals = max(0, 1 - math.floor(math.log10(p.sd))) if 0 < p.sd < math.inf else 6
    numbers = [f"{value:.{decimals}f}" for value in (p.mean, p.sd, p.q05, p.q95)]
    if 0 < p.sd < 1e-12 or 1e12 < p.sd < math.inf:
        digits = 2 + round(math.log10(max(abs(p.mean) / p.sd, 1)))
        numbers = [f"{value:.{digits}g}" for value in (p.mean, p.sd, p.q05, p.q95)]
    return [p.name, *numbers, f"{p.ess_bulk:.0f}", f"{p.r_hat:.3f}"]


def _facts(summary: FitSummary) -> Iterable[str]:
    """The lines under the table."""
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
    """What `Fit.to_arviz` gives, from the chain files that a fit wrote. It needs no server."""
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
    return to_arviz(draws, statistics, {})


class Fit:
    """Only `save` needs the server.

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
    ) -> None:
        self._files = files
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
        return Fit, (None, self.run, self._values, self._files)

    def __repr__(self) -> str:
        rows = [["parameter", "mean", "sd", "5%", "95%", "ESS bulk", "R-hat"]]
        rows += map(_row, self.summary.parameters)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
            for name, *cells in rows
        ]
        return "\n".join([verdict("the fit", self.summary), "", *lines, "", *_facts(self.summary)])

    def to_arviz(self) -> Any:
        """The groups `posterior` and `sample_stats`. `offset[PS1]` is part of one variable."""
        from steelyard._arviz import to_arviz

        made_by = {
            "inference_library_version": self.run.server_version,
            "model_id": self.run.model_id,
        }
        return to_arviz(self.draws, self.sampler_stats, made_by)

    def save(self, folder: PathLike, *, getdist: bool = False) -> None:
        """Writes summary.json, chain_1.csv... and report.html, in place of any earlier fit's."""
        formats = [ExportRunRequest.SUMMARY, ExportRunRequest.STAN_CSV]
        formats += [ExportRunRequest.GETDIST] if getdist else []
        # The draws come first, so that a report that fails cannot lose them.
        write_files(folder, chain(*map(self._export, formats)), stale=_FILES_OF_A_FIT)
        write_files(folder, self._export(ExportRunRequest.REPORT))

    def detached(self) -> "Fit":
        """A copy that holds its files, so that it can be saved once the server has gone."""
        files = {form: list(self._export(form)) for form in ExportRunRequest.Format.values()}
        return Fit(None, self.run, self._values, files)

    def _export(self, form: Any) -> Iterable[FileChunk]:
        if self._files:
            return self._files[form]
        if self._connection is None:
            raise Error("this fit was pickled without its files: pickle `fit.detached()` instead")
        request = ExportRunRequest(id=self.run.id, formats=[form])
        return self._connection.stream("ExportRun", request, FileChunk)
