"""What a call costs beyond its computation, from C++, Python and the command line."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import emcee
import grpc
import numpy as np
import umbridge

import steelyard as sy
from bench import toy_peers
from bench.harness import ROOT, Table, duration, time_together
from bench.interfaces import CPP_PROGRAM, write_model
from steelyard.v1.service_pb2 import EvaluateRequest, EvaluateResponse

BANK_ROWS = 67_218
TRIVIAL = """
parameters.x = "normal(0, 1)"
terms.t = { kind = "rows", log_density = "-x^2" }
"""
UMBRIDGE_SERVER = """
import sys, aiohttp.web, functools, umbridge
aiohttp.web.run_app = functools.partial(aiohttp.web.run_app, host="127.0.0.1")
class Trivial(umbridge.Model):
    def get_input_sizes(self, config): return [1]
    def get_output_sizes(self, config): return [1]
    def supports_evaluate(self): return True
    def __call__(self, parameters, config): return [[-parameters[0][0] ** 2]]
umbridge.serve_models([Trivial("trivial")], int(sys.argv[1]))
"""


@contextmanager
def serving(*command: object) -> Iterator[None]:
    """Runs a server, from the first line that it prints to the end of the block."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        process.stdout.readline()
        try:
            yield
        finally:
            process.kill()


def bare_echo(address: str, point: list[float]) -> Callable[[], object]:
    call: Any = grpc.insecure_channel(address).unary_unary(
        "/steelyard.v1.Steelyard/Evaluate",
        EvaluateRequest.SerializeToString,
        EvaluateResponse.FromString,
    )
    request = EvaluateRequest(points=point)
    return lambda: call(request)


def time_calls(
    table: Table, server: sy.Server, echo: str, path: Path, point: list[float], batches: bool
) -> None:
    command = [str(CPP_PROGRAM), "time", echo, server.address, str(path), *map(str, point)]
    cpp = json.loads(subprocess.check_output(command))
    model, theta = server.model(path), np.array(point)
    batch = np.tile(theta, (1000, 1))
    timings = time_together(
        {
            "echo": bare_echo(echo, point),
            "call": lambda: model.log_likelihood(theta),
            "batch": lambda: model.log_likelihood(batch),
        },
        rounds=15,
    )
    python = {name: timing.median for name, timing in timings.items()}
    for language, seconds in (("C++", cpp), ("Python", python)):
        floor = seconds["echo"] + cpp["computation"]
        table.row(
            f"One call on {path.stem}, from {language}",
            duration(seconds["call"]),
            f"echo {duration(seconds['echo'])} + computation {duration(cpp['computation'])}",
            table.at_most(seconds["call"] / floor, 1.3),
        )
        if batches:
            table.row(
                f"1,000 points on {path.stem}, from {language}",
                duration(seconds["batch"]),
                f"computation {duration(cpp['batch_computation'])}",
                table.at_most(seconds["batch"] / cpp["batch_computation"], 1.1),
            )


def time_umbridge(table: Table, model: sy.Model) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with serving(sys.executable, "-u", "-c", UMBRIDGE_SERVER, port):
        peer = umbridge.HTTPModel(f"http://127.0.0.1:{port}", "trivial")
        calls = {"ours": lambda: model.log_likelihood([0.5]), "peer": lambda: peer([[0.5]])}
        ours, theirs = time_together(calls, rounds=15).values()
    ratio = table.at_most(ours.median / theirs.median, 0.25)
    table.row("One call on trivial, from Python", ours, f"UM-Bridge {theirs}", ratio)


def time_emcee(table: Table, model: sy.Model, plain: Callable[[Any], float]) -> None:
    walkers = 32
    start = toy_peers.TRUTH + 1e-3 * np.random.default_rng(1).normal(size=(walkers, 6))

    def seconds_a_step(function: Any, steps: int, vectorize: bool) -> float:
        sampler = emcee.EnsembleSampler(walkers, 6, function, vectorize=vectorize)
        state = emcee.State(start, log_prob=model.log_posterior(start))
        began = time.perf_counter()
        sampler.run_mcmc(state, steps)
        return (time.perf_counter() - began) / steps

    np.testing.assert_allclose(plain(start[0]), model.log_likelihood(start[0]), rtol=1e-7)
    ours, theirs = seconds_a_step(model.log_posterior, 300, True), seconds_a_step(plain, 2, False)
    ratio = table.at_least(theirs / ours, 200)
    table.row("An emcee step on toy", duration(ours), f"plain NumPy {duration(theirs)}", ratio)


def time_uploads(table: Table, server: sy.Server) -> None:
    random, seconds = np.random.default_rng(1), []
    for _ in range(3):
        rows = random.random((10**7, 4))
        began = time.perf_counter()
        info = server.upload(rows, names=list("abcd"))
        seconds.append(time.perf_counter() - began)
        server.delete_table(info.id)
    median = float(np.median(seconds))
    table.row("Upload of 1e7 x 4 from NumPy", duration(median), "3 s", table.at_most(median / 3, 1))


def time_command(table: Table) -> None:
    at = "offset=0,amplitude=-1,location=0.1,sigma=0.6,gp_amplitude=0.3,gp_scale=3,gp_jitter=0.03"
    command = ["steelyard", "eval", f"{ROOT}/examples/feature.toml", "--at", at]
    timing = time_together({"eval": lambda: subprocess.check_output(command)}, rounds=21)["eval"]
    ratio = table.at_most(timing.median / 0.1, 1)
    table.row("`steelyard eval` with its private server", timing, "100 ms", ratio)


def main() -> bool:
    table = Table("The cost of a call", "Case", "Steelyard", "Against", "Ratio")
    data, bank = toy_peers.observed(), toy_peers.flat_bank(BANK_ROWS)
    with tempfile.TemporaryDirectory() as name, sy.connect("", threads=1) as server:
        toy = write_model(Path(name, "toy.toml"), toy_peers.model(data, bank, "chi2"))
        trivial = Path(name, "trivial.toml")
        trivial.write_text(TRIVIAL)
        # On a Unix socket, as the private server is.
        with serving(CPP_PROGRAM, "echo", echo := f"unix:{name}/echo"):
            time_calls(table, server, echo, trivial, [0.5], batches=False)
            time_calls(table, server, echo, toy, toy_peers.TRUTH.tolist(), batches=True)
        time_umbridge(table, server.model(trivial))
        time_emcee(table, server.model(toy), toy_peers.plain_numpy(data, bank, "chi2"))
        time_uploads(table, server)
    time_command(table)
    return table.met
