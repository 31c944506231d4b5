"""Fits and calibration trials spread over a Dask cluster.

Each worker starts a private server, so it needs this package and steelyard-server. Tables travel
through Dask: the workers need no shared disk. Results are those of one machine of the same type.
"""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import distributed
from typing_extensions import Unpack

from steelyard._connection import Connection
from steelyard._options import SamplerOptions, fit_options
from steelyard._progress import progress_bar
from steelyard._recipe import Recipe
from steelyard.calibration import Calibration, calibrate_options, join_trials, run_trials
from steelyard.errors import BadInput, warn_of
from steelyard.fit import Fit
from steelyard.model import Model
from steelyard.server import Server, connect
from steelyard.v1.analysis_pb2 import CalibrateOptions, Trial

# Enough for a slow worker not to hold up the end.
_TASKS_PER_WORKER = 4

_lock = threading.Lock()
_servers: dict[str, Server] = {}


def fit_all(
    cluster: Any,
    models: Iterable[Model],
    *,
    progress: bool | None = None,
    **options: Unpack[SamplerOptions],
) -> list[Fit]:
    """Fits each model on some worker of a `distributed.Client`. The fits hold their files."""
    fit_options(options)
    tasks = [cluster.submit(_fit, m._recipe.portable(), options, pure=False) for m in models]
    with _cancelling(cluster, tasks), progress_bar(progress) as update:
        for done, _ in enumerate(distributed.as_completed(tasks, with_results=True), start=1):
            update("Fits", done, len(tasks))
        fits: list[Fit] = cluster.gather(tasks)
    for number, fit in enumerate(fits):
        warn_of(f"fit {number}", fit.summary)
    return fits


def calibrate(
    cluster: Any,
    model: Model,
    trials: int,
    *,
    first_trial: int = 0,
    truth: Mapping[str, float] | None = None,
    from_prior: bool = False,
    split_bank_by: str | None = None,
    progress: bool | None = None,
    **sampler: Unpack[SamplerOptions],
) -> Calibration:
    """`model.calibrate`, with the trials shared among the workers of a `distributed.Client`."""
    if trials < 1:
        raise BadInput("trials must be at least 1")
    parts = min(trials, _TASKS_PER_WORKER * max(len(cluster.nthreads()), 1))
    edges = [first_trial + trials * part // parts for part in range(parts + 1)]
    ranges = [
        calibrate_options(end - first, first, truth, from_prior, split_bank_by, sampler)
        for first, end in pairwise(edges)
    ]
    # As a task's result, the tables are sent once, and come back if a worker dies.
    recipe = cluster.submit(Recipe.portable, model._recipe.portable(), pure=False)
    tasks = [cluster.submit(_trials, recipe, options, pure=False) for options in ranges]
    done: list[Trial] = []
    with _cancelling(cluster, tasks), progress_bar(progress) as update:
        for _, some in distributed.as_completed(tasks, with_results=True):
            done += some
            update("Trials", len(done), trials)
    result = join_trials(model._connection, done)
    warn_of("the calibration", result.summary)
    return result


@contextmanager
def _cancelling(cluster: Any, tasks: list[Any]) -> Iterator[None]:
    try:
        yield
    finally:
        cluster.cancel(tasks)


def _worker_connection() -> Connection:
    worker = distributed.get_worker()
    with _lock:
        if worker.id not in _servers:
            _servers[worker.id] = connect("", threads=worker.state.nthreads)
        return _servers[worker.id]._connection


def _fit(recipe: Recipe, options: SamplerOptions) -> Fit:
    connection = _worker_connection()
    run = Model(connection, recipe, recipe.create(connection)).start_fit(**options)
    try:
        return run._collect(progress=False).detached()
    finally:
        run.delete()


def _trials(recipe: Recipe, options: CalibrateOptions) -> list[Trial]:
    return run_trials(_worker_connection(), recipe, options).trials
