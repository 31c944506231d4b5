"""What ten times the rows cost, for every kind of term but the dense Gaussian process."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import steelyard as sy
from bench import bank_models, toy_peers
from bench.contenders import Problem, method_of
from bench.gaussian_peers import oscillators
from bench.harness import Table, cores, duration, resident_bytes, time_together

SIZES = (1_000_000, 10_000_000)
MOST_GROWTH = 12


def without_kernel(rows: int) -> Problem:
    problem = oscillators(rows)
    del problem.model["terms"]["gp"]["kernel"], problem.model["terms"]["gp"]["x"]
    problem.point = {name: problem.point[name] for name in ("level", "jitter")}
    problem.model["parameters"] = dict.fromkeys(problem.point, "flat()")
    return problem


TERMS: dict[str, Callable[[int], Problem]] = {
    "rows": bank_models.mixture,
    "unbinned": bank_models.black_holes,
    "binned": toy_peers.problem,
    "gaussian, no kernel": without_kernel,
    "gaussian, one sho": oscillators,
}


def bytes_with_tables(server: sy.Server, problem: Problem) -> int:
    """Without what the upload freed, in which a small model could hide. Deleting returns that."""
    server.model({"tables": problem.model["tables"]})
    server.delete_table(server.upload({"x": [0.0]}).id)
    return resident_bytes(server.pid, "VmRSS")


def costs(problem: Problem) -> list[float]:
    """Seconds for the value and with the gradient, and the server's bytes beyond the tables."""
    with sy.connect("", threads=1) as server:
        before = bytes_with_tables(server, problem)
        model = server.model(problem.model)
        Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # Resets the peak.
        calls = {str(g): partial(method_of(model, g), [problem.at] * 4) for g in (False, True)}
        seconds = [timing.median / 4 for timing in time_together(calls, 5, 0.2).values()]
        return [*seconds, resident_bytes(server.pid, "VmHWM") - before]


def terms() -> bool:
    table = Table("From 1e6 rows to 1e7", "Term", "Value", "With gradient", "Memory")
    shown: list[Callable[[float], str]] = [duration, duration, lambda size: f"{size / 1e6:.0f} MB"]
    for name, make in TERMS.items():
        small, large = (costs(make(rows)) for rows in SIZES)
        table.row(
            name,
            *(
                f"{show(few)} to {show(many)}: {table.at_most(many / few, MOST_GROWTH)}"
                for show, few, many in zip(shown, small, large, strict=True)
            ),
        )
    return table.met


def bank_memory() -> bool:
    columns = ("Bank rows", "Load", "Columns read", "Model adds", "Of them", "Evaluating adds")
    table = Table("The toy's memory", *columns)
    for rows in SIZES:
        problem = toy_peers.problem(rows)
        with sy.connect("") as server:
            before, start = bytes_with_tables(server, problem), time.perf_counter()
            model = server.model(problem.model)
            load, loaded = time.perf_counter() - start, resident_bytes(server.pid, "VmRSS")
            Path(f"/proc/{server.pid}/clear_refs").write_text("5")
            model.log_likelihood_and_gradient([problem.at] * 4)
            read = sum(column.nbytes for column in problem.model["tables"]["bank"].values())
            table.row(
                f"{rows:,}",
                duration(load),
                f"{read / 1e6:.0f} MB",
                f"{(loaded - before) / 1e6:.0f} MB",
                table.at_most((loaded - before) / read, 1.5),
                f"{(resident_bytes(server.pid, 'VmHWM') - loaded) / 1e6:.1f} MB",
            )
    return table.met


def main() -> bool:
    with cores(1):
        met = terms()
    return bank_memory() and met
