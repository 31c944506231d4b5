"""Fits of many mock data sets."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from google.protobuf.json_format import MessageToJson

from steelyard._connection import Connection
from steelyard._options import fit_options
from steelyard._recipe import Recipe, restoring
from steelyard._record import Origin
from steelyard._result import Summarized, fields, rounded
from steelyard.errors import Error
from steelyard.v1 import analysis_pb2
from steelyard.v1.analysis_pb2 import CalibrateOptions, ParameterCalibration, Trial
from steelyard.v1.service_pb2 import CalibrateRequest, CalibrateResponse, TrialList
from steelyard.v1.table_pb2 import FileChunk

_MEASURED = ("bias", "pull_width", "coverage_68", "coverage_95")


class Calibration(Summarized):
    """`summary` is the message Calibration. One that was joined from others has no files."""

    _subject = "the calibration"

    def __init__(
        self,
        summary: analysis_pb2.Calibration,
        trials: list[Trial],
        files: Sequence[FileChunk] = (),
        origin: Origin | None = None,
    ) -> None:
        super().__init__(summary, files, origin)
        self.trials = trials

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Calibration) and super().__eq__(other) and self.trials == other.trials
        )

    @property
    def parameters(self) -> dict[str, ParameterCalibration]:
        """By name, as in `calibration.parameters["om"].bias.value`."""
        return {parameter.name: parameter for parameter in self.summary.parameters}

    def to_dataframe(self) -> Any:
        return super().to_dataframe().set_index("name")

    def _columns(self) -> Any:
        return [
            fields(p)
            | {key: getattr(p, key).value for key in _MEASURED}
            | {f"{key}_error": getattr(p, key).error for key in _MEASURED}
            for p in self.summary.parameters
        ]

    def _rows(self) -> Sequence[Sequence[str]]:
        rows = [["parameter", "mean", "quoted_sd", *_MEASURED]]
        for p in self.summary.parameters:
            measured = (getattr(p, key) for key in _MEASURED)
            values = (rounded(value, p.quoted_sd) for value in (p.mean, p.quoted_sd))
            rows.append([p.name, *values, *(f"{m.value:.2f} +- {m.error:.2f}" for m in measured)])
        return rows

    def _files(self) -> Iterable[FileChunk]:
        trials = MessageToJson(TrialList(trials=self.trials), preserving_proto_field_name=True)
        return [*super()._files(), FileChunk(name="trials.json", data=trials.encode())]


def calibrate_options(
    trials: int | None,
    first_trial: int,
    truth: Mapping[str, float] | None,
    from_prior: bool,
    split_bank_by: str | None,
    sampler: Mapping[str, Any],
) -> CalibrateOptions:
    return CalibrateOptions(
        trials=trials,
        first_trial=first_trial,
        truth=truth,
        from_prior=from_prior,
        split_bank_by=split_bank_by,
        fit=fit_options(sampler),
    )


def run_trials(
    connection: Connection,
    recipe: Recipe,
    options: CalibrateOptions,
    on_trial: Callable[[int], None] = lambda done: None,
    files: bool = False,
) -> Calibration:
    request = CalibrateRequest(spec=recipe.spec, options=options, files=files)
    trials: list[Trial] = []
    chunks: list[FileChunk] = []

    def run() -> analysis_pb2.Calibration | None:
        summary = None
        for reply in connection.stream("Calibrate", request, CalibrateResponse, resumable=True):
            if reply.HasField("trial"):
                trials[reply.trial.number - options.first_trial :] = [reply.trial]
                # A server that restarts goes on from this trial, since there may be no next.
                request.options.first_trial = reply.trial.number
                request.options.trials = options.trials and options.trials - len(trials) + 1
                on_trial(len(trials))
                chunks.clear()
            elif reply.HasField("calibration"):
                summary = reply.calibration
            else:
                chunks.append(reply.file)
        return summary

    try:
        summary = restoring(lambda copies: recipe.upload(connection, copies), run)
    except (KeyboardInterrupt, Error) as error:
        error.calibration = Calibration(analysis_pb2.Calibration(), trials)  # type: ignore[union-attr]
        raise
    if summary is not None and summary.trials == len(trials):
        return Calibration(summary, trials, chunks, recipe.origin.having(calibrate=options))
    return join_trials(connection, trials)


def join_trials(connection: Connection, trials: Iterable[Trial]) -> Calibration:
    ordered = sorted(trials, key=lambda trial: trial.number)
    request = TrialList(trials=ordered)
    return Calibration(
        connection.call("SummarizeTrials", request, analysis_pb2.Calibration), ordered
    )
