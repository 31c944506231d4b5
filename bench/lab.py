"""A shared server: small work beside large, a store that grows, and a private server's life."""

import http.client
import queue
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
import numpy as np

import steelyard as sy
from bench.harness import CORES, ROOT, Table, duration, time_together
from steelyard.v1.model_pb2 import ModelSpec
from steelyard.v1.service_pb2 import CalibrateRequest, EvaluateRequest, ModelFile, WatchRunRequest

TOY = ROOT / "examples/toy.toml"
TRUTH = np.array([0.3, -19.3, 0.1, 0.0, 0.1, 3.1])
TRIVIAL = {
    "parameters": {"a": "normal(0, 1)"},
    "terms": {"t": {"kind": "rows", "log_density": "-a^2"}},
}
DENSE = {
    "tables": {"t": {"simulate": 4000, "columns": ["x ~ uniform(0, 100)", "y ~ normal(0, 1)"]}},
    "parameters": {"a": "uniform(1, 2)"},
    "terms": {
        "t": {
            "kind": "gaussian",
            **{"data": "t", "x": "x", "y": "y", "mean": "0", "variance": "1"},
            "kernel": "exp_squared(a)",
        }
    },
}
TOKENS = {name: f"token-of-{name}-0123456789" for name in ("ada", "bo")}


@dataclass
class Lab:
    """A server with a store, and clients of two of its users."""

    pid: int
    http: str
    ada: sy.Server
    bo: sy.Server
    channel: grpc.Channel

    def call(self, shape: str, method: str, request: Any, **options: Any) -> Any:
        """Starts a call of Ada's on a stock channel, and returns at once."""
        bound = getattr(self.channel, shape)(f"/steelyard.v1.Steelyard/{method}")
        start = bound if shape.endswith("stream") else bound.future
        body = request if shape.startswith("stream") else request.SerializeToString()
        return start(body, metadata=[("authorization", f"Bearer {TOKENS['ada']}")], **options)


@contextmanager
def shared_server() -> Iterator[Lab]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        tokens = Path(folder, "tokens")
        tokens.write_text("".join(f"{name} {token}\n" for name, token in TOKENS.items()))
        flags = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--log-level", "error"]
        command = ["steelyard-server", *flags, "--data-dir", folder, "--tokens", str(tokens)]
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(process.terminate)
        assert process.stdout
        address, url = (process.stdout.readline().strip() for _ in range(2))
        ada, bo = (stack.enter_context(sy.connect(address, token=t)) for t in TOKENS.values())
        channel = stack.enter_context(
            grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
        )
        yield Lab(process.pid, url.removeprefix("http://"), ada, bo, channel)


def busy_cores(pid: int, work: Callable[[], object]) -> float:
    """How many cores the server uses during `work`."""

    def cpu_seconds() -> float:
        # The clock that clock_getcpuclockid(3) gives also counts threads that have ended.
        return time.clock_gettime((~pid << 3) | 2)

    before, start = cpu_seconds(), time.perf_counter()
    work()
    return (cpu_seconds() - before) / (time.perf_counter() - start)


def latencies(call: Callable[[], object], pause: float, seconds: float) -> list[float]:
    times = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        call()
        times.append(time.perf_counter() - start)
        if pause:
            time.sleep(pause)
    return times


def beside_runs(server: sy.Server, pid: int) -> bool:
    table = Table(
        "The 99th percentile of one Evaluate, with 8 runs on every core",
        *("Model", "Pause between calls", "Idle", "Beside runs", "Ratio"),
    )
    toy, trivial = server.model(TOY), server.model(TRIVIAL)
    cases = [
        (name, pause, call)
        for name, call in (
            ("trivial", lambda: trivial.log_likelihood([0.5])),
            ("toy", lambda: toy.log_likelihood(TRUTH)),
        )
        for pause in (0, 1e-3)
    ]
    idle = [np.quantile(latencies(call, pause, 2), 0.99) for _, pause, call in cases]
    runs = [toy.start_fit(draws=100_000, seed=seed) for seed in range(8)]
    sampling = busy_cores(pid, lambda: time.sleep(1))
    assert sampling > 0.8 * len(CORES), f"the runs use only {sampling:.1f} cores"
    for (name, pause, call), alone in zip(cases, idle, strict=True):
        busy = np.quantile(latencies(call, pause, 2), 0.99)
        ratio = table.at_most(busy / alone, 3)
        table.row(
            name, duration(pause) if pause else "none", duration(alone), duration(busy), ratio
        )
    for run in runs:
        run.cancel()
    return table.met


def slow_batch(lab: Lab, **options: Any) -> Any:
    model = lab.ada.model(TOY)
    request = EvaluateRequest(model_id=model.info.id, points=np.tile(TRUTH, 16_000), gradient=True)
    return lab.call("unary_unary", "Evaluate", request, **options)


def given_up(lab: Lab) -> bool:
    table = Table("A batch of 16,000 toy points", "The call", "Cores free after", "Part of 1 s")
    for how, timeout in (("is cancelled", None), ("expires", 0.3)):
        call = slow_batch(lab, timeout=timeout)
        start = time.perf_counter() + 0.3
        assert busy_cores(lab.pid, lambda: time.sleep(0.3)) > 0.5, "the batch is not running"
        if timeout is None:
            call.cancel()
        while busy_cores(lab.pid, lambda: time.sleep(0.01)) > 0.2:
            pass
        seconds = time.perf_counter() - start
        table.row(how, f"at most {duration(seconds)}", table.at_most(seconds, 1))
    return table.met


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def beside_loads(lab: Lab) -> bool:
    table = Table(
        "Another user's small work beside one user's load: the longest of 10",
        *("Load", "Evaluate", "optimize", "fit", "/healthz", "Part of 1 s", "Probe, of 100 ms"),
    )
    toy = lab.ada.model(TOY)
    spec = lab.call("unary_unary", "ParseModel", ModelFile(name="toy.toml", text=TOY.read_bytes()))
    calibration = CalibrateRequest(
        spec=ModelSpec.FromString(spec.result()), options={"trials": 999}
    )

    def fit(stack: ExitStack, model: sy.Model, seed: int) -> Any:
        run = model.start_fit(draws=100_000, seed=seed)
        stack.callback(run.cancel)
        return lab.call("unary_stream", "WatchRun", WatchRunRequest(id=run.id))

    def upload(stack: ExitStack) -> Any:
        parts: queue.Queue[None] = queue.Queue()
        stack.callback(parts.put, None)
        return lab.call("stream_unary", "UploadTable", iter(parts.get, None))

    def ask_health(connection: http.client.HTTPConnection) -> None:
        connection.request("GET", "/healthz")
        assert connection.getresponse().read() == b"ok\n"

    def probe() -> None:
        with closing(http.client.HTTPConnection(lab.http)) as connection:
            ask_health(connection)

    loads: dict[str, Callable[[ExitStack], list[Any]]] = {
        "None": lambda _: [],
        "4 calibrations": lambda _: [
            lab.call("unary_stream", "Calibrate", calibration) for _ in range(4)
        ],
        "32 watched fits": lambda stack: [fit(stack, toy, seed) for seed in range(32)],
        "8 slow batches": lambda _: [slow_batch(lab) for _ in range(8)],
        "8 stalled uploads": lambda stack: [upload(stack) for _ in range(8)],
        "A dense fit of 4,000 rows": lambda stack: [fit(stack, lab.ada.model(DENSE), 0)],
    }
    small = lab.bo.model(TRIVIAL)
    work = (lambda: small.log_likelihood([0.5]), small.optimize, lambda: small.fit(progress=False))
    for name, load in loads.items():
        with ExitStack() as stack:
            for _ in range(500):
                ask_health(stack.enter_context(closing(http.client.HTTPConnection(lab.http))))
            calls = load(stack)
            time.sleep(0.5)
            *ours, probed = (max(seconds_of(call) for _ in range(10)) for call in (*work, probe))
            assert not any(call.done() for call in calls), f"{name}: the load has ended"
            for call in calls:
                call.cancel()
        parts = (table.at_most(max(ours), 1), table.at_most(probed / 0.1, 1))
        table.row(f"{name}, and 500 connections", *map(duration, (*ours, probed)), *parts)
    return table.met


def growing_store(lab: Lab) -> bool:
    table = Table("A store that grows: medians", "Call", "1,000 stored", "10,000 stored", "Ratio")
    seconds: dict[str, list[float]] = {"CreateModel": [], "A run": []}
    for number in range(10_200):
        start = time.perf_counter()
        term = {"kind": "rows", "data": "t", "log_density": f"-(a - x * {number + 2})^2"}
        data = {"t": {"simulate": 10, "columns": ["x ~ normal(0, 0.001)"]}}
        model = lab.ada.model({**TRIVIAL, "tables": data, "terms": {"t": term}})
        made = time.perf_counter()
        run = model.start_fit(chains=1, warmup=10, draws=10)
        list(lab.call("unary_stream", "WatchRun", WatchRunRequest(id=run.id)))
        seconds["CreateModel"].append(made - start)
        seconds["A run"].append(time.perf_counter() - made)
    for name, times in seconds.items():
        early, late = (float(np.median(times[n - 200 : n + 200])) for n in (1_000, 10_000))
        table.row(name, duration(early), duration(late), table.at_most(late / early, 1.2))
    return table.met


def private_life() -> None:
    def start_and_stop() -> None:
        command = ["steelyard-server", "--private"]
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)

    timing = time_together({"life": start_and_stop}, round_seconds=0.1)["life"]
    Table("A private server", "Step", "Time").row("Start, listen and exit", timing)


def main() -> bool:
    with shared_server() as lab:
        met = [beside_runs(lab.ada, lab.pid), given_up(lab), beside_loads(lab), growing_store(lab)]
    private_life()
    return all(met)
