"""The toy's bank likelihood beside NumPy, JAX and Numba; and how it scales."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import steelyard as sy
from bench import toy_peers as toy
from bench.bank_peers import Floats
from bench.harness import CORES, Table, Timing, cores, time_together

SIZES = (70_000, 1_000_000)
# Rows evaluated in one call, so that the round trip is a small part of it.
ROWS_OF_A_CALL = 20_000_000


def batch_near(point: Floats, rows: int) -> Floats:
    count = max(4, min(ROWS_OF_A_CALL // rows, 2000))
    return point + 1e-3 * np.random.default_rng(0).normal(size=(count, len(point)))


def race(
    model: sy.Model, point: Floats, rows: int, jax_peer: Callable[[Any], Any], numba_peer: Callable[[Floats], float]
) -> dict[str, Timing]:
    """Seconds for one point. First checks that all three compute the same thing."""
    value, with_gradient = jax.jit(jax_peer), jax.jit(jax.value_and_grad(jax_peer))
    ours, gradient = model.log_likelihood_and_gradient(point)
    np.testing.assert_allclose([value(point), numba_peer(point)], ours, rtol=1e-4)
    np.testing.assert_allclose(with_gradient(point)[1], gradient, atol=2e-3 * np.abs(gradient).max())
    batch = batch_near(point, rows)
    times = time_together(
        {
            "value": lambda: model.log_likelihood(batch),
            "jax": lambda: value(point).block_until_ready(),
            "numba": lambda: numba_peer(point),
            "gradient": lambda: model.log_likelihood_and_gradient(batch),
            "jax gradient": lambda: jax.block_until_ready(with_gradient(point)),
        }
    )
    return times | {name: times[name] / len(batch) for name in ("value", "gradient")}


def one_core() -> bool:
    table = Table("The binned toy on one core", "Bank rows", "What", "Steelyard", "ns a row", "JAX", "Numba", "Plain NumPy", "Against the best peer")
    data = toy.observed()
    with cores(1), sy.connect("", threads=1) as server:
        for rows in SIZES:
            bank = toy.flat_bank(rows)
            model = server.model(toy.model(data, bank))
            times = race(model, toy.TRUTH, rows, toy.jax_binned(data, bank), toy.numba_binned(data, bank))
            plain = toy.plain_numpy(data, bank)
            np.testing.assert_allclose(plain(toy.TRUTH), model.log_likelihood(toy.TRUTH), rtol=1e-6)
            notebook = time_together({"numpy": lambda plain=plain: plain(toy.TRUTH)}, rounds=3)["numpy"]  # type: ignore[misc]
            value, gradient = times["value"], times["gradient"]
            ratio = min(times["jax"].median, times["numba"].median) / value.median
            table.row(f"{rows:,}", "value", value, f"{value.median / rows * 1e9:.2f}", times["jax"], times["numba"], notebook, table.at_least(ratio, 8))
            ratio = times["jax gradient"].median / gradient.median
            table.row(f"{rows:,}", "with gradient", gradient, f"{gradient.median / rows * 1e9:.2f}", times["jax gradient"], "", "", table.at_least(ratio, 6))
    return table.met


def two_cores() -> bool:
    if len(CORES) < 2:
        return True
    table = Table("One point on two cores", "Bank rows", "What", "One thread", "Two threads", "Gain")
    rows = SIZES[-1]
    spec = toy.model(toy.observed(), toy.flat_bank(rows))
    with cores(2), sy.connect("", threads=1) as one, sy.connect("", threads=2) as two:
        models = {"one": one.model(spec), "two": two.model(spec)}
        for what, method in (("value", "log_likelihood"), ("with gradient", "log_likelihood_and_gradient")):
            batch = batch_near(toy.TRUTH, rows)
            times = time_together({name: lambda m=model, method=method, batch=batch: getattr(m, method)(batch) for name, model in models.items()})  # type: ignore[misc]
            gain = times["one"].median / times["two"].median
            table.row(f"{rows:,}", what, times["one"] / len(batch), times["two"] / len(batch), table.at_least(gain, 1.8))
    return table.met


def main() -> bool:
    return all([one_core(), two_cores()])
