"""Fits of many mock data sets."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from steelyard._connection import Connection
from steelyard._options import fit_options
from steelyard._recipe import Recipe, restoring
from steelyard.errors import Error
from steelyard.v1 import analysis_pb2
from steelyard.v1.analysis_pb2 import CalibrateOptions, ParameterCalibration, Trial
from steelyard.v1.service_pb2 import CalibrateRequest, CalibrateResponse, TrialList


@dataclass(frozen=True)
class Calibration:
    summary: analysis_pb2.Calibration
    trials: list[Trial]

    @property
    def ok(self) -> bool:
        return self.summary.ok

    @property
    def parameters(self) -> dict[str, ParameterCalibration]:
        """By name, as in `calibration.parameters["om"].bias.value`."""
        return {parameter.name: parameter for parameter in self.summary.parameters}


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
) -> Calibration:
    request = CalibrateRequest(spec=recipe.spec, options=options)
    trials: list[Trial] = []

    def run() -> analysis_pb2.Calibration | None:
        summary = None
        for reply in connection.stream("Calibrate", request, CalibrateResponse, resumable=True):
            if reply.HasField("trial"):
                trials[reply.trial.number - options.first_trial :] = [reply.trial]
                # A server that restarts goes on from this trial, since there may be no next.
                request.options.first_trial = reply.trial.number
                request.options.trials = options.trials and options.trials - len(trials) + 1
                on_trial(len(trials))
            elif reply.HasField("calibration"):
                summary = reply.calibration
        return summary

    try:
        summary = restoring(lambda copies: recipe.upload(connection, copies), run)
    except (KeyboardInterrupt, Error) as error:
        error.calibration = Calibration(analysis_pb2.Calibration(), trials)  # type: ignore[union-attr]
        raise
    if summary is not None and summary.trials == len(trials):
        return Calibration(summary, trials)
    return join_trials(connection, trials)


def join_trials(connection: Connection, trials: Iterable[Trial]) -> Calibration:
    ordered = sorted(trials, key=lambda trial: trial.number)
    request = TrialList(trials=ordered)
    return Calibration(
        connection.call("SummarizeTrials", request, analysis_pb2.Calibration), ordered
    )
