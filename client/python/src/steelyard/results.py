"""The results of the analyses that last no longer than their call.

Each shows as a table and figures in a notebook, and has `to_dataframe()` and `save(folder)`.
"""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from google.protobuf.json_format import MessageToJson
from numpy.typing import NDArray

from steelyard._columns import Columns, Floats
from steelyard._record import Origin
from steelyard._result import ByName, Export, Result, Summarized, fields, rounded
from steelyard.v1.analysis_pb2 import Estimate, ScanAxis
from steelyard.v1.comparison_pb2 import ComparedFit
from steelyard.v1.table_pb2 import FileChunk


class Optimum(Summarized):
    """A best fit. `summary` is the message Optimum."""

    _subject = "the optimum"

    @property
    def parameters(self) -> ByName[Estimate]:
        """In order, or by name, as in `optimum.parameters["om"].value`."""
        return ByName(self.summary.parameters)

    @property
    def point(self) -> dict[str, float]:
        return {estimate.name: estimate.value for estimate in self.summary.parameters}

    def _columns(self) -> Any:
        return [fields(estimate) for estimate in self.summary.parameters]

    def to_dataframe(self) -> Any:
        return super().to_dataframe().set_index("name")

    def _rows(self) -> Sequence[Sequence[str]]:
        rows = [
            [
                p.name,
                rounded(p.value, p.sd / 10),
                "at a bound" if p.at_bound else rounded(p.sd, p.sd),
            ]
            for p in self.summary.parameters
        ]
        return [["parameter", "value", "sd"], *rows]

    def _remarks(self) -> Iterable[str]:
        return [f"Log-likelihood {self.summary.log_likelihood:.10g}.", *super()._remarks()]

    def _files(self) -> Iterable[FileChunk]:
        text = MessageToJson(
            self.summary,
            preserving_proto_field_name=True,
            always_print_fields_with_no_presence=True,
        )
        return [FileChunk(name="optimum.json", data=text.encode())]


class Profile(Summarized):
    """A profile likelihood. `summary` is the message Profile, with `best` and `intervals`."""

    _subject = "the profile"

    @property
    def delta_chi2(self) -> Floats:
        """With a dimension for each axis."""
        return np.reshape(self.summary.delta_chi2, [axis.points for axis in self.summary.axes])

    def _columns(self) -> Any:
        """A row for each point of the grid, with the best values of the other parameters."""
        text = b"".join(chunk.data for chunk in self._files() if chunk.name == "profile.csv")
        names, *rows = csv.reader(io.StringIO(text.decode()))
        values = [[float(cell or "nan") for cell in row] for row in rows]
        return dict(zip(names, np.transpose(values), strict=True))

    def _rows(self) -> Sequence[Sequence[str]]:
        rows = [["parameter", "best", "level", "low", "high"]]
        for one in self.summary.intervals:
            best, low, high = (
                rounded(value, (one.high - one.low) / 20)
                for value in (self.summary.best[one.parameter], one.low, one.high)
            )
            ends = [low + " (bound)" * one.low_at_bound, high + " (bound)" * one.high_at_bound]
            rows.append([one.parameter, best, f"{one.level:.2%}", *ends])
        return rows


class Comparison(Summarized):
    """Fits side by side. `summary` is the message Comparison."""

    _subject = "the comparison"

    @property
    def results(self) -> ByName[ComparedFit]:
        """In order, or by name, as in `comparison.results["w0wa"].log_bayes_factor`."""
        return ByName(self.summary.results)

    def _columns(self) -> Any:
        return [
            fields(fit) | (fields(fit.loo) if fit.HasField("loo") else {}) for fit in self.results
        ]

    def to_dataframe(self) -> Any:
        return super().to_dataframe().set_index("name")

    def _rows(self) -> Sequence[Sequence[str]]:
        keys = ["log_evidence", "log_bayes_factor", "delta_chi2", "delta_elpd", "delta_elpd_error"]
        rows = [
            [fit.name, *(f"{getattr(fit, k):.2f}" if fit.HasField(k) else "" for k in keys)]
            for fit in self.summary.results
        ]
        return [["fit", *keys], *rows]


class Prediction(Result, Columns):
    """A dict of columns. Its files and figures are computed when they are asked for."""

    def __init__(self, columns: Columns, files: Export, origin: Origin) -> None:
        dict.__init__(self, columns)
        self._files_from = files
        self._origin = origin

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _columns(self) -> Any:
        return dict(self)


class Scan(Result, np.ndarray[Any, np.dtype[np.float64]]):
    """An array of log-likelihoods. Its files and figures are computed when they are asked for."""

    _axes: Sequence[ScanAxis] = ()

    @staticmethod
    def of(values: Floats, axes: Sequence[ScanAxis], files: Export, origin: Origin) -> "Scan":
        scan = values.reshape([axis.points for axis in axes]).view(Scan)
        scan._axes, scan._files_from, scan._origin = axes, files, origin
        return scan

    def __array_wrap__(self, array: NDArray[Any], context: Any = None, scalar: bool = False) -> Any:
        # What is computed from a scan is no scan.
        return np.asarray(array)[()]

    def __reduce__(self) -> Any:
        return np.asarray(self).__reduce__()

    def _columns(self) -> Any:
        lines = (np.linspace(axis.min, axis.max, axis.points) for axis in self._axes)
        grids = zip(self._axes, np.meshgrid(*lines, indexing="ij"), strict=True)
        columns = {axis.parameter: grid.ravel() for axis, grid in grids}
        return columns | {"log_likelihood": np.asarray(self).ravel()}

    def _repr_html_(self) -> str | None:
        return super()._repr_html_() if self._axes else None
