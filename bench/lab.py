"""A shared server: Evaluate beside runs, a call that is given up, and a private server's life."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np

import steelyard as sy
from bench.harness import CORES, ROOT, Table, duration, time_together
from steelyard.v1.service_pb2 import EvaluateRequest

TOY = ROOT / "examples/toy.toml"
TRUTH = np.array([0.3, -19.3, 0.1, 0.0, 0.1, 3.1])
TRIVIAL = {
    "parameters": {"a": "normal(0, 1)"},
    "terms": {"t": {"kind": "rows", "log_density": "-a^2"}},
}


@contextmanager
def shared_server() -> Iterator[tuple[sy.Server, int]]:
    """A client of a server with a store, and the server's process."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--listen", "127.0.0.1:0", "--data-dir", folder, "--log-level", "error"]
        with subprocess.Popen(["steelyard-server", *flags], stdout=subprocess.PIPE) as process:
            assert process.stdout
            try:
                with sy.connect(process.stdout.readline().decode().strip()) as server:
                    yield server, process.pid
            finally:
                process.terminate()


def busy_cores(pid: int, work: Callable[[], object]) -> float:
    """How many cores the server uses during `work`."""

    def cpu_seconds() -> float:
        tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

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


def given_up(server: sy.Server, pid: int) -> bool:
    table = Table("A batch of 16,000 toy points", "The call", "Cores free after", "Part of 1 s")
    model = server.model(TOY)
    request = EvaluateRequest(model_id=model.info.id, points=np.tile(TRUTH, 16_000), gradient=True)
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        evaluate = channel.unary_unary("/steelyard.v1.Steelyard/Evaluate")  # type: ignore[var-annotated]
        for how, timeout in (("is cancelled", None), ("expires", 0.3)):
            call = evaluate.future(request.SerializeToString(), timeout=timeout)
            start = time.perf_counter() + 0.3
            assert busy_cores(pid, lambda: time.sleep(0.3)) > 0.5, "the batch is not running"
            if timeout is None:
                call.cancel()
            while busy_cores(pid, lambda: time.sleep(0.01)) > 0.2:
                pass
            seconds = time.perf_counter() - start
            table.row(how, f"at most {duration(seconds)}", table.at_most(seconds, 1))
    return table.met


def private_life() -> None:
    def start_and_stop() -> None:
        command = ["steelyard-server", "--private"]
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)

    timing = time_together({"life": start_and_stop}, round_seconds=0.1)["life"]
    Table("A private server", "Step", "Time").row("Start, listen and exit", timing)


def main() -> bool:
    with shared_server() as (server, pid):
        met = [beside_runs(server, pid), given_up(server, pid)]
    private_life()
    return all(met)
