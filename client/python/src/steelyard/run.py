"""A fit in progress on a server."""

from contextlib import suppress

import numpy as np

from steelyard._columns import Floats
from steelyard._connection import Connection
from steelyard._progress import Update, progress_bar
from steelyard._record import Origin
from steelyard.errors import Error, error_for, warn_of
from steelyard.fit import Fit
from steelyard.v1 import run_pb2
from steelyard.v1.fit_pb2 import DrawBlock, FitOptions
from steelyard.v1.service_pb2 import Empty, Id, ResumeRunRequest, WatchRunRequest, WatchRunResponse


def _values_of(block: DrawBlock) -> Floats:
    """They end the message's bytes, from which they are read many times as fast as one by one."""
    data = block.SerializeToString()
    return np.frombuffer(data, "<f8", offset=len(data) - 8 * len(block.values))


def _with_room(values: Floats, rows: int) -> Floats:
    """The same chains, in an array that has at least so many rows for each."""
    if rows <= values.shape[1]:
        return values
    longer = np.empty((values.shape[0], 2 * rows, values.shape[2]))
    longer[:, : values.shape[1]] = values
    return longer


def _show(run: run_pb2.Run, update: Update) -> None:
    done = sum(chain.done for chain in run.chains)
    total = sum(chain.total for chain in run.chains)
    warming_up = any(chain.warming_up for chain in run.chains)
    stage = "Warming up" if warming_up else "Sampling" if done < total else "Checking"
    if total:
        update(stage, done, total)


class Run:
    """On a shared server a run outlives this process: find it again with `server.run(id)`."""

    def __init__(self, connection: Connection, id: str, origin: Origin | None = None) -> None:
        self._origin = origin
        self._connection = connection
        self.id = id

    def __repr__(self) -> str:
        return f"<steelyard.Run {self.id}>"

    def status(self) -> run_pb2.Run:
        return self._connection.call("GetRun", Id(id=self.id), run_pb2.Run)

    def cancel(self) -> None:
        """Stops the run, and keeps its draws."""
        self._connection.call("CancelRun", Id(id=self.id), run_pb2.Run)

    def resume(self, draws: int | None = None) -> None:
        """Continues a run that has ended, to a new total of `draws` for each chain if given."""
        self._connection.call("ResumeRun", ResumeRunRequest(id=self.id, draws=draws), run_pb2.Run)
        if self._origin and draws:
            self._origin = self._origin.having(fit=FitOptions(draws=draws))

    def delete(self) -> None:
        self._connection.call("DeleteRun", Id(id=self.id), Empty)

    def wait(self, *, progress: bool | None = None) -> Fit:
        """Waits, through restarts of the server. Ctrl-C ends the wait and not the run."""
        fit = self._collect(progress)
        warn_of("the fit", fit.summary)
        return fit

    def _collect_or_cancel(self, progress: bool | None) -> Fit:
        try:
            return self._collect(progress)
        except KeyboardInterrupt:
            with suppress(Error):
                self.cancel()
            raise

    def _collect(self, progress: bool | None) -> Fit:
        run = self.status()
        width = len(run.columns)
        walkers = max(run.options.walkers, 1)
        values = np.empty((run.options.chains, run.options.draws * walkers, width))
        request = WatchRunRequest(
            id=self.id, draws=True, rows_seen=[0] * len(values), drops_discarded=True
        )
        replies = self._connection.stream("WatchRun", request, WatchRunResponse, resumable=True)
        with progress_bar(progress) as update:
            for reply in replies:
                if reply.HasField("draws"):
                    rows = _values_of(reply.draws).reshape(-1, width)
                    chain, first = reply.draws.chain, request.rows_seen[reply.draws.chain]
                    values = _with_room(values, first + len(rows))
                    values[chain, first : first + len(rows)] = rows
                    request.rows_seen[chain] += len(rows)
                else:
                    run = reply.run
                    _show(run, update)
        if run.state == run_pb2.Run.FAILED:
            raise error_for(run.error_code, run.error)
        if run.state != run_pb2.Run.FINISHED:
            raise Error(f"the run {self.id} was cancelled: resume() continues it")
        values = values[:, run.summary.discarded_draws * walkers : request.rows_seen[0]]
        return Fit(self._connection, run, values, origin=self._origin)
