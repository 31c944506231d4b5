"""The toy's bank likelihood beside NumPy, JAX and Numba; and how it scales."""

import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

import steelyard as sy
from bench import toy_peers as toy
from bench.bank_peers import Floats
from bench.harness import CORES, ROOT, SHARED, Table, Timing, cores, duration, time_together

SIZES = (70_000, 1_000_000)
# Rows evaluated in one call, so that the round trip is a small part of it.
ROWS_OF_A_CALL = 20_000_000


def batch_near(point: Floats, rows: int) -> Floats:
    count = max(4, min(ROWS_OF_A_CALL // rows, 2000))
    return point + 1e-3 * np.random.default_rng(0).normal(size=(count, len(point)))


def race(
    model: sy.Model,
    point: Floats,
    rows: int,
    jax_peer: Callable[[Any], Any],
    numba_peer: Callable[[Floats], float],
) -> dict[str, Timing]:
    """Seconds for one point. First checks that all three compute the same thing."""
    value, with_gradient = jax.jit(jax_peer), jax.jit(jax.value_and_grad(jax_peer))
    ours, gradient = model.log_likelihood_and_gradient(point)
    np.testing.assert_allclose([value(point), numba_peer(point)], ours, rtol=1e-4)
    np.testing.assert_allclose(
        with_gradient(point)[1], gradient, atol=2e-3 * np.abs(gradient).max()
    )
    batch = batch_near(point, rows)
    times = time_together(
        {
            "value": lambda: model.log_likelihood(batch),
            "jax": lambda: value(point).block_until_ready(),
            "numba": lambda: numba_peer(point),
            "gradient": lambda: model.log_likelihood_and_gradient(batch),
            "jax gradient": lambda: jax.block_until_ready(with_gradient(point)),
        },
        # A sampler calls one likelihood for long. Each turn begins with the last one's data cached.
        round_seconds=0.2,
    )
    return times | {name: times[name] / len(batch) for name in ("value", "gradient")}


def one_core() -> bool:
    table = Table(
        "The binned toy on one core",
        "Bank rows",
        "What",
        "Steelyard",
        "ns a row",
        "JAX",
        "Numba",
        "Plain NumPy",
        "Against the best peer",
    )
    data = toy.observed()
    with cores(1), sy.connect("", threads=1) as server:
        for rows in SIZES:
            bank = toy.flat_bank(rows)
            model = server.model(toy.model(data, bank))
            times = race(
                model, toy.TRUTH, rows, toy.jax_binned(data, bank), toy.numba_binned(data, bank)
            )
            plain = toy.plain_numpy(data, bank)
            np.testing.assert_allclose(plain(toy.TRUTH), model.log_likelihood(toy.TRUTH), rtol=1e-6)
            notebook = time_together({"": partial(plain, toy.TRUTH)}, rounds=3)[""]
            value, gradient = times["value"], times["gradient"]
            ratio = min(times["jax"].median, times["numba"].median) / value.median
            table.row(
                f"{rows:,}",
                "value",
                value,
                f"{value.median / rows * 1e9:.2f}",
                times["jax"],
                times["numba"],
                notebook,
                table.at_least(ratio, 8),
            )
            ratio = times["jax gradient"].median / gradient.median
            table.row(
                f"{rows:,}",
                "with gradient",
                gradient,
                f"{gradient.median / rows * 1e9:.2f}",
                times["jax gradient"],
                "",
                "",
                table.at_least(ratio, 6),
            )
    return table.met


def simulated_toy(rows: int, folder: Path) -> Path:
    """The binned example, with about `rows` rows kept in its bank."""
    text = (ROOT / "examples" / "toy_binned.toml").read_text()
    path = folder / "toy.toml"
    path.write_text(text.replace("400_000", str(int(rows / 0.685))))
    return path


def two_cores(folder: Path) -> bool:
    if len(CORES) < 2:
        return True
    table = Table("One point of 1e6 rows on two cores", "What", "One thread", "Two threads", "Gain")
    path = simulated_toy(SIZES[-1], folder)

    def seconds(threads: int) -> list[float]:
        command = ["time_evaluation", str(path), str(threads), *map(str, toy.TRUTH)]
        return [float(word) for word in subprocess.check_output(command).split()]

    with cores(2):
        one, two = np.median([[seconds(1), seconds(2)] for _ in range(5)], axis=0)
    for i, what in enumerate(("value", "with gradient")):
        table.row(what, duration(one[i]), duration(two[i]), table.at_least(one[i] / two[i], 1.8))
    return table.met


def megabytes(pid: int | None, field: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def scaling() -> bool:
    table = Table(
        "Memory and scaling",
        "Bank rows",
        "Load",
        "With gradient",
        "Columns read",
        "Model adds",
        "Of the columns",
        "Evaluating adds",
    )
    data = toy.observed()
    for rows in (1_000_000, 10_000_000):
        bank = toy.flat_bank(rows)
        with sy.connect("") as server:
            # Uploads the tables without reading the bank.
            server.model({"tables": {"observed": data, "bank": bank}})
            before, start = megabytes(server.pid, "VmRSS"), time.perf_counter()
            model = server.model(toy.model(data, bank))
            load, loaded = time.perf_counter() - start, megabytes(server.pid, "VmRSS")
            Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # Resets the peak.
            batch = batch_near(toy.TRUTH, rows)
            each = time_together({"": partial(model.log_likelihood_and_gradient, batch)})[""] / len(
                batch
            )
            read = sum(column.nbytes for column in bank.values()) / 1e6
            added = loaded - before
            table.row(
                f"{rows:,}",
                duration(load),
                each,
                f"{read:.0f} MB",
                f"{added:.0f} MB",
                table.at_most(added / read, 1.5),
                f"{megabytes(server.pid, 'VmHWM') - loaded:.1f} MB",
            )
    return table.met


def audit() -> bool:
    table = Table(
        "The bank audit, in CPU time", "Model", "Fit", "Audit", "With it, against without"
    )
    names = ("toy_binned", "pantheon_colour", "pantheon_forward")
    paths = [ROOT / "examples" / "toy.toml", *(SHARED / "models" / f"{n}.toml" for n in names)]
    for path in filter(Path.exists, paths):
        whole, part = map(float, subprocess.check_output(["time_audit", path]).split())
        table.row(
            path.stem,
            duration(whole - part),
            duration(part),
            table.at_most(whole / (whole - part), 1.2),
        )
    return table.met


def main() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        return all([one_core(), two_cores(Path(folder)), scaling(), audit()])
