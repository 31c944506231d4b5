"""Gaussian-process likelihoods on one core, beside tinygp, george and celerite2."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import steelyard as sy
from bench.contenders import Problem, peers_of, race, steelyard_batch
from bench.gaussian_peers import feature, many_series, oscillators
from bench.harness import Table, cores, duration, time_together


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
]


def compare(server: sy.Server, cases: Sequence[Case]) -> bool:
    table = Table(
        "Gaussian processes", "Model", "Rows", "", "Steelyard", "Best peer", "Ratio", "Other peers"
    )
    for case in cases:
        problem = case.make(case.rows)
        model = server.model(problem.model)
        for gradient, target in ((False, case.value_target), (True, case.gradient_target)):
            batch = steelyard_batch(model, problem.at, gradient)
            times = race({"steelyard": batch}, peers_of(problem, model, gradient))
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


def groups(server: sy.Server) -> bool:
    table = Table(
        "1,500 groups of 30 points, with gradient", "Kernel", "Steelyard", "tinygp", "Ratio"
    )
    for shape in ("matern12", "matern32", "exp_squared"):
        problem = many_series(1500, shape)
        model = server.model(problem.model)
        batch = steelyard_batch(model, problem.at, gradient=True)
        times = race({"steelyard": batch}, peers_of(problem, model, gradient=True))
        ours, theirs = times["steelyard"], times["tinygp"]
        table.row(shape, ours, theirs, table.at_least(theirs.median / ours.median, 5))
    return table.met


def scale(server: sy.Server) -> bool:
    """Ten times the rows of a series may cost twelve times as much."""
    table = Table("A long series with one sho", "", "100,000 rows", "1,000,000 rows", "Ratio")
    problems = [oscillators(rows) for rows in (100_000, 1_000_000)]
    models = [server.model(problem.model) for problem in problems]
    at = problems[0].point
    point = problems[0].at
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
        return compare(server, CASES) & groups(server) & scale(server)
