"""Gaussian-process likelihoods on one core, beside tinygp, george and celerite2.

Times are for one point. Steelyard is called from Python, through its server, with a batch of
points. Each JAX peer is timed in the quickest of three forms: a point a call, `lax.map` over a
batch, and `vmap` over it. Every peer's value must match Steelyard's, and so must tinygp's
gradient. celerite2's is wrong for three oscillators in version 0.3.3, and is timed all the same.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

import steelyard as sy
from bench.gaussian_peers import Floats, Likelihood, Problem, feature, oscillators, surface
from bench.harness import Table, cores, duration, time_together

# A batch takes about this long, which hides the cost of a call on either side.
BATCH_SECONDS = 0.02


@dataclass
class Case:
    name: str
    make: Callable[[int], Problem]
    rows: int
    # How many times faster than the best peer.
    value_target: float = 2
    gradient_target: float = 2


CASES = [
    Case("dense", feature, 50, 4, 4),
    Case("dense", feature, 200, 2, 3),
    Case("dense", feature, 1000, 1.5, 3),
    Case("sho", oscillators, 1000),
    Case("sho", oscillators, 100_000),
    Case("2-D matern32", surface, 150),
    Case("2-D matern32", surface, 1500),
    Case("three sho", partial(oscillators, count=3), 3000),
    Case("three sho", partial(oscillators, count=3), 30_000),
]


@dataclass
class Contender:
    call: Callable[[], Any]
    # One point, or a batch.
    at: Floats

    @property
    def points(self) -> int:
        return len(np.atleast_2d(self.at))

    def seconds_a_point(self) -> float:
        """A rough figure, for choosing a batch or a form."""
        return min(self._once() for _ in range(3)) / self.points

    def _once(self) -> float:
        start = time.perf_counter()
        self.call()
        return time.perf_counter() - start


def batch_around(point: Floats, seconds_a_point: float) -> Floats:
    count = max(1, round(BATCH_SECONDS / seconds_a_point))
    return point * np.random.default_rng(0).uniform(0.99, 1.01, (count, point.size))


def steelyard_batch(method: Likelihood, point: Floats) -> Contender:
    batch = point[None]
    for _ in range(2):
        batch = batch_around(point, Contender(partial(method, batch), batch).seconds_a_point())
    return Contender(partial(method, batch), batch)


def compiled(function: Likelihood, at: Floats) -> Contender:
    jitted, on_device = jax.jit(function), jax.device_put(at)
    return Contender(lambda: jax.block_until_ready(jitted(on_device)), at)


def best_jax_form(function: Likelihood, point: Floats) -> Contender:
    forms = [compiled(function, point)]
    batch = batch_around(point, forms[0].seconds_a_point())
    if len(batch) < 30:
        return forms[0]  # Beside so long a call, its dispatch is nothing.
    forms.append(compiled(partial(jax.lax.map, function), batch))
    # celerite2 has no rule for vmap.
    with suppress(NotImplementedError):
        vectorised = compiled(jax.vmap(function), batch)
        vectorised.call()
        forms.append(vectorised)
    return min(forms, key=Contender.seconds_a_point)


def contenders(problem: Problem, model: sy.Model, gradient: bool) -> dict[str, Contender]:
    point = np.array(list(problem.point.values()), dtype=float)
    method: Likelihood = model.log_likelihood_and_gradient if gradient else model.log_likelihood
    peers: dict[str, Contender] = {}
    for name, function in problem.traced.items():
        peers[name] = best_jax_form(jax.value_and_grad(function) if gradient else function, point)
    for name, function in (problem.gradients if gradient else problem.values).items():
        peers[name] = Contender(partial(function, point), point)
    for name, peer in peers.items():
        found, wanted = (jax.tree.leaves(answer) for answer in (peer.call(), method(peer.at)))
        np.testing.assert_allclose(found[0], wanted[0], rtol=1e-8, err_msg=name)
        if gradient and name == "tinygp":
            np.testing.assert_allclose(found[1], wanted[1], rtol=1e-6, atol=1e-6)
    return {"steelyard": steelyard_batch(method, point), **peers}


def compare(server: sy.Server, cases: Sequence[Case]) -> bool:
    table = Table(
        "Gaussian processes", "Model", "Rows", "", "Steelyard", "Best peer", "Ratio", "Other peers"
    )
    for case in cases:
        problem = case.make(case.rows)
        model = server.model(problem.model())
        for gradient, target in ((False, case.value_target), (True, case.gradient_target)):
            entries = contenders(problem, model, gradient)
            calls = time_together({name: entry.call for name, entry in entries.items()}, rounds=5)
            times = {name: calls[name] / entry.points for name, entry in entries.items()}
            ours = times.pop("steelyard")
            best, *others = sorted(times, key=lambda name: times[name].median)
            table.row(
                case.name,
                f"{case.rows:,}",
                "with gradient" if gradient else "value",
                ours,
                f"{best} {times[best]}",
                table.at_least(times[best].median / ours.median, target),
                ", ".join(f"{name} {duration(times[name].median)}" for name in others),
            )
    return table.met


def scale(server: sy.Server) -> bool:
    """Ten times the rows of a series may cost twelve times as much."""
    table = Table("A long series with one sho", "", "100,000 rows", "1,000,000 rows", "Ratio")
    problems = [oscillators(rows) for rows in (100_000, 1_000_000)]
    models = [server.model(problem.model()) for problem in problems]
    at = problems[0].point
    point = np.array(list(at.values()))
    jobs: dict[str, Callable[[sy.Model], object]] = {
        "value": lambda model: model.log_likelihood(point),
        "with gradient": lambda model: model.log_likelihood_and_gradient(point),
        "prediction at every row": lambda model: model.predict(at=at),
    }
    for name, job in jobs.items():
        calls = {str(i): partial(job, model) for i, model in enumerate(models)}
        short, long = time_together(calls).values()
        table.row(name, short, long, table.at_most(long.median / short.median, 12))
    sizes = [model.info.bytes + model.info.evaluation_bytes for model in models]
    shown = (f"{size / 1e6:.1f} MB" for size in sizes)
    table.row("model and one evaluation", *shown, table.at_most(sizes[1] / sizes[0], 12))
    return table.met


def main() -> bool:
    with cores(1), sy.connect("", threads=1) as server:
        return compare(server, CASES) & scale(server)
