"""A model on a server, and the analyses that the server runs on it."""

import uuid
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from typing_extensions import Unpack

from steelyard._columns import Columns, Floats, from_chunks
from steelyard._options import SamplerOptions, choice, fit_options
from steelyard._progress import progress_bar
from steelyard._upload import Upload
from steelyard.calibration import Calibration, calibrate_options, run_trials
from steelyard.errors import BadInput, warn_of
from steelyard.fit import Fit
from steelyard.likelihood import Likelihood, Points
from steelyard.run import Run
from steelyard.v1 import run_pb2, service_pb2
from steelyard.v1.analysis_pb2 import OptimizeOptions, Optimum, ScanAxis, ScanOptions
from steelyard.v1.prediction_pb2 import PredictOptions

Quantity = Literal["latent", "mean", "components", "observations", "histogram", "weights"]


class Model(Likelihood):
    """Made by `Server.model`. It can be pickled, survives fork, and may be shared by threads.

    If the server restarts or has lost the model, it is made again from its tables, which must not
    have changed. A result that fails its checks comes with a FailedChecksWarning.
    """

    def __repr__(self) -> str:
        return f"<steelyard.Model {self.id[:12]} of {', '.join(self.parameter_names)}>"

    def fit(self, *, progress: bool | None = None, **options: Unpack[SamplerOptions]) -> Fit:
        """Samples the posterior. Ctrl-C cancels the run."""
        fit = self.start_fit(**options)._collect_or_cancel(progress)
        warn_of("the fit", fit.summary)
        return fit

    def start_fit(self, **options: Unpack[SamplerOptions]) -> Run:
        """Queues a fit, and returns at once."""
        request = service_pb2.StartRunRequest(
            model_id=self.id, options=fit_options(options), request_key=str(uuid.uuid4())
        )
        run = self._restoring(lambda: self._connection.call("StartRun", request, run_pb2.Run))
        return Run(self._connection, run.id)

    def optimize(
        self, objective: Literal["map", "ml"] = "map", *, starts: int | None = None, seed: int = 0
    ) -> Optimum:
        """The mode of the posterior or of the likelihood, with Laplace errors."""
        options = OptimizeOptions(
            objective=choice(OptimizeOptions.Objective, "objective", objective),
            starts=starts,
            seed=seed,
        )
        request = service_pb2.OptimizeRequest(model_id=self.id, options=options)
        optimum = self._restoring(lambda: self._connection.call("Optimize", request, Optimum))
        warn_of("the optimum", optimum)
        return optimum

    def scan(
        self,
        axes: Mapping[str, tuple[float, float, int]],
        at: Mapping[str, float] | None = None,
    ) -> Floats:
        """The log-likelihood on a grid. Each axis is (first, last, points), as for linspace."""
        grid = [ScanAxis(parameter=k, min=a, max=b, points=n) for k, (a, b, n) in axes.items()]
        request = service_pb2.ScanRequest(model_id=self.id, options=ScanOptions(axes=grid, at=at))

        def run() -> Floats:
            replies = self._connection.stream("Scan", request, service_pb2.ScanResponse)
            return np.concatenate([np.array(reply.grid.log_likelihood) for reply in replies])

        return self._restoring(run).reshape([axis.points for axis in grid])

    def predict(
        self,
        x: Any = None,
        *,
        at: Points | None = None,
        fit: Fit | None = None,
        term: str | None = None,
        quantity: Quantity | None = None,
        formula: str | None = None,
        draws: int = 0,
        seed: int = 0,
    ) -> Columns:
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
        inputs = None if x is None else Upload(x)
        chains = [] if fit is None else _chain_tables(fit)
        request = service_pb2.PredictRequest(
            model_id=self.id,
            options=options,
            at=None if at is None else self._one_point(at),
        )

        def run() -> Columns:
            request.table_id = inputs.ensure(self._connection).id if inputs else ""
            request.draws_table_ids[:] = [chain.ensure(self._connection).id for chain in chains]
            parts = self._connection.stream("Predict", request, service_pb2.TablePart)
            return from_chunks(part.column for part in parts)

        return self._restoring(run)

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
        with progress_bar(progress) as update:
            update("Trials", 0, options.trials)
            result = run_trials(
                self._connection,
                self._recipe,
                options,
                lambda done: update("Trials", done, options.trials),
            )
        warn_of("the calibration", result.summary)
        return result

    def _one_point(self, at: Points) -> dict[str, float]:
        point = self._points(at)
        if point.ndim != 1:
            raise BadInput(f"`at` must be one point, not {len(point)}")
        return dict(zip(self.parameter_names, point.tolist(), strict=True))


def _chain_tables(fit: Fit) -> list[Upload]:
    """The draws are sent back, so that a fit from any server will do."""
    return [
        Upload({name: values[chain] for name, values in fit.draws.items()})
        for chain in range(fit.run.options.chains)
    ]
