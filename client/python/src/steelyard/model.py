"""A model on a server, and the analyses that the server runs on it."""

import uuid
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
from typing_extensions import Unpack

from steelyard._columns import from_chunks
from steelyard._connection import Connection, Reply
from steelyard._options import SamplerOptions, choice, fit_options
from steelyard._progress import progress_bar
from steelyard._recipe import Recipe, restoring, table_record
from steelyard._result import files_among
from steelyard._upload import Upload
from steelyard.calibration import Calibration, calibrate_options, run_trials
from steelyard.errors import BadInput, warn_of
from steelyard.fit import Fit
from steelyard.likelihood import Likelihood, Points
from steelyard.results import Optimum, Prediction, Profile, Scan
from steelyard.run import Run
from steelyard.v1 import analysis_pb2, run_pb2, service_pb2
from steelyard.v1.analysis_pb2 import CalibrateOptions, OptimizeOptions, ScanAxis, ScanOptions
from steelyard.v1.fit_pb2 import FitOptions
from steelyard.v1.prediction_pb2 import PredictOptions
from steelyard.v1.profile_pb2 import ProfileOptions
from steelyard.v1.record_pb2 import PredictRecord

Quantity = Literal["latent", "mean", "components", "observations", "histogram", "weights"]
Objective = Literal["map", "ml"]
# For each parameter: (first, last, points), as for linspace.
Axes = Mapping[str, tuple[float, float, int]]
# A value for some parameters by name, for all in order, or a best fit.
Start = Points | Optimum


class Model(Likelihood):
    """Made by `Server.model`. It can be pickled, survives fork, and may be shared by threads.

    If the server restarts or has lost the model, it is made again from its tables, which must not
    have changed. A result that fails its checks comes with a FailedChecksWarning.
    """

    def __repr__(self) -> str:
        return f"<steelyard.Model {self.id[:12]} of {', '.join(self.parameter_names)}>"

    def fit(
        self,
        *,
        start: Start | None = None,
        progress: bool | None = None,
        **options: Unpack[SamplerOptions],
    ) -> Fit:
        """Samples the posterior. `start` replaces the model's own. Ctrl-C cancels the run."""
        fit = self.start_fit(start=start, **options)._collect_or_cancel(progress)
        warn_of("the fit", fit.summary)
        return fit

    def start_fit(self, *, start: Start | None = None, **options: Unpack[SamplerOptions]) -> Run:
        """Queues a fit, and returns at once."""
        return self._starting_at(start)._start_fit(fit_options(options))

    def optimize(
        self,
        objective: Objective = "map",
        *,
        start: Start | None = None,
        starts: int | None = None,
        seed: int = 0,
    ) -> Optimum:
        """The mode of the posterior or of the likelihood, with Laplace errors.

        `starts` climbs from so many points, the first at `start`, and does not search the prior.
        """
        optimum = self._starting_at(start)._optimize(_optimize_options(objective, starts, seed))
        warn_of("the optimum", optimum.summary)
        return optimum

    def scan(self, axes: Axes, at: Mapping[str, float] | Optimum | None = None) -> Scan:
        """The log-likelihood on a grid, with the other parameters `at` given values."""
        values = at.point if isinstance(at, Optimum) else at
        return self._scan(ScanOptions(axes=_grid(axes), at=values))

    def profile(
        self,
        axes: Axes,
        objective: Objective = "map",
        *,
        start: Start | None = None,
        starts: int | None = None,
        seed: int = 0,
    ) -> Profile:
        """The best fit at each point of a grid of one or two parameters, and exact intervals.

        With "map" the other parameters' priors act as constraints. The rest is as for `optimize`.
        """
        options = ProfileOptions(
            axes=_grid(axes), optimize=_optimize_options(objective, starts, seed)
        )
        profile = self._starting_at(start)._profile(options)
        warn_of("the profile", profile.summary)
        return profile

    def predict(
        self,
        x: Any = None,
        *,
        at: Points | Optimum | None = None,
        fit: Fit | None = None,
        term: str | None = None,
        quantity: Quantity | None = None,
        formula: str | None = None,
        draws: int = 0,
        seed: int = 0,
    ) -> Prediction:
        """Predictions by column, `at` one point or over the draws of a `fit`.

        `x` is a table of the inputs to predict at; by default, the data. `draws` adds joint draws.
        `formula` is any formula or definition to predict, in place of a term's `quantity`.
        """
        if (at is None) == (fit is None) and self.parameter_names:
            raise BadInput("give the parameters with one of `at` and `fit`")
        options = PredictOptions(
            term=term,
            quantity=quantity and choice(PredictOptions.Quantity, "quantity", quantity),
            formula=formula,
            draws=draws,
            seed=seed,
        )
        record = PredictRecord(options=options, at=None if at is None else self._one_point(at))
        inputs = None if x is None else Upload(x)
        return self._predict(record, inputs, [] if fit is None else fit._chain_tables())

    def calibrate(
        self,
        trials: int | None = None,
        *,
        first_trial: int = 0,
        truth: Mapping[str, float] | None = None,
        from_prior: bool = False,
        split_bank_by: str | None = None,
        progress: bool | None = None,
        **sampler: Unpack[SamplerOptions],
    ) -> Calibration:
        """Fits mock data sets, and measures bias and coverage.

        They are simulated at the model's truths, at `truth`, or at draws `from_prior`. With
        `split_bank_by`, each value of that bank column is in turn the data, and the rest the bank.
        """
        options = calibrate_options(trials, first_trial, truth, from_prior, split_bank_by, sampler)
        result = self._calibrate(options, progress)
        warn_of("the calibration", result.summary)
        return result

    def _one_point(self, at: Points | Optimum) -> dict[str, float]:
        point = self._points(at.point if isinstance(at, Optimum) else at)
        if point.ndim != 1:
            raise BadInput(f"expected one point, not {len(point)}")
        return dict(zip(self.parameter_names, point.tolist(), strict=True))

    def _starting_at(self, start: Start | None) -> "Model":
        if start is None:
            return self
        values: Any = start if isinstance(start, Mapping) else self._one_point(start)
        return Model._create(self._connection, self._recipe.starting_at(values))

    @staticmethod
    def _create(connection: Connection, recipe: Recipe) -> "Model":
        info = restoring(
            lambda copies: recipe.upload(connection, copies), lambda: recipe.create(connection)
        )
        return Model(connection, recipe, info)

    def _replies(self, call: str, request: Any, reply: type[Reply]) -> list[Reply]:
        return self._restoring(lambda: list(self._connection.stream(call, request, reply)))

    def _start_fit(self, options: FitOptions) -> Run:
        request = service_pb2.StartRunRequest(
            model_id=self.id, options=options, request_key=str(uuid.uuid4())
        )
        run = self._restoring(lambda: self._connection.call("StartRun", request, run_pb2.Run))
        return Run(self._connection, run.id, self._recipe.origin.having(fit=options))

    def _optimize(self, options: OptimizeOptions) -> Optimum:
        request = service_pb2.OptimizeRequest(model_id=self.id, options=options)
        summary = self._restoring(
            lambda: self._connection.call("Optimize", request, analysis_pb2.Optimum)
        )
        return Optimum(summary, origin=self._recipe.origin.having(optimize=options))

    def _scan(self, options: ScanOptions) -> Scan:
        def replies(files: bool) -> list[service_pb2.ScanResponse]:
            request = service_pb2.ScanRequest(model_id=self.id, options=options, files=files)
            return self._replies("Scan", request, service_pb2.ScanResponse)

        grids = [reply.grid for reply in replies(False)]
        values = np.concatenate([np.array(grid.log_likelihood) for grid in grids])
        origin = self._recipe.origin.having(scan=options)
        return Scan.of(values, grids[0].axes, lambda: files_among(replies(True)), origin)

    def _profile(self, options: ProfileOptions) -> Profile:
        request = service_pb2.ProfileRequest(model_id=self.id, options=options, files=True)
        replies = self._replies("ProfileLikelihood", request, service_pb2.ProfileResponse)
        return Profile(
            replies[0].profile, files_among(replies), self._recipe.origin.having(profile=options)
        )

    def _predict(
        self, record: PredictRecord, inputs: Upload | None, chains: list[Upload]
    ) -> Prediction:
        def replies(files: bool) -> Iterator[service_pb2.TablePart]:
            request = service_pb2.PredictRequest(
                model_id=self.id,
                options=record.options,
                at=record.at,
                run_id=record.run_id,
                table_id=inputs.ensure(self._connection).id if inputs else "",
                draws_table_ids=[chain.ensure(self._connection).id for chain in chains],
                files=files,
            )
            return self._connection.stream("Predict", request, service_pb2.TablePart)

        columns = self._restoring(lambda: from_chunks(part.column for part in replies(False)))
        noted = PredictRecord(
            options=record.options,
            at=record.at,
            run_id=record.run_id,
            inputs=table_record("x", inputs) if inputs else None,
            draws=[table_record("fit", chain) for chain in chains],
        )
        origin = self._recipe.origin.having(predict=noted)
        return Prediction(
            columns, lambda: self._restoring(lambda: files_among(replies(True))), origin
        )

    def _calibrate(self, options: CalibrateOptions, progress: bool | None = None) -> Calibration:
        with progress_bar(progress) as update:
            update("Trials", 0, options.trials)
            return run_trials(
                self._connection,
                self._recipe,
                options,
                lambda done: update("Trials", done, options.trials),
                files=True,
            )


def _grid(axes: Axes) -> list[ScanAxis]:
    return [ScanAxis(parameter=name, min=a, max=b, points=n) for name, (a, b, n) in axes.items()]


def _optimize_options(objective: str, starts: int | None, seed: int) -> OptimizeOptions:
    name = choice(OptimizeOptions.Objective, "objective", objective)
    return OptimizeOptions(objective=name, starts=starts, seed=seed)
