"""Seven models at two sizes, through every interface, beside the best peer of each."""

import os
from collections.abc import Callable
from functools import partial

import numpy as np

from bench import bank_models, interfaces, toy_peers
from bench.contenders import Problem, peers_of, race
from bench.gaussian_peers import oscillators, surface
from bench.harness import Table, cores

# The rows of the smaller size, and whether it counts in the mean over the bank models.
MODELS: dict[str, tuple[Callable[[int], Problem], int, bool]] = {
    "toy": (toy_peers.problem, 100_000, False),
    "supernovae": (bank_models.supernovae, 100_000, True),
    "neutrinos": (bank_models.neutrinos, 30_000, True),
    "black holes": (bank_models.black_holes, 100_000, True),
    "mixture": (bank_models.mixture, 10_000, False),
    "2-D matern32": (surface, 150, False),
    "three sho": (partial(oscillators, count=3), 3000, False),
}
# For a cell, and for the geometric mean.
LEAST_RATIO, LEAST_MEAN = (1.5, 4) if "STEELYARD_NO_AVX512" in os.environ else (2, 8)


def add_rows(table: Table, name: str, rows: int, problem: Problem) -> list[float]:
    """Returns the ratios from Python."""
    ratios = []
    with interfaces.served(problem.model) as served:
        for gradient in (False, True):
            peers = peers_of(problem, served.model, gradient)
            times = race(served.contenders(problem.at, gradient), peers, rounds=3)
            best = min(peers, key=lambda peer: times[peer].median)
            gains = {way: times[best].median / times[way].median for way in interfaces.NAMES}
            table.row(
                name,
                f"{rows:,}",
                "gradient" if gradient else "value",
                f"{best} {times[best]}",
                *(f"{times[way]}, {table.briefly(gains[way], LEAST_RATIO)}" for way in gains),
            )
            ratios.append(gains["Python"])
    return ratios


def main(names: list[str] | None = None) -> bool:
    with cores(1):
        with interfaces.served(bank_models.mixture(10).model) as probe:
            title = f"Models on one core, with {probe.model.info.simd}"
        table = Table(title, "Model", "Rows", "", "Best peer", *interfaces.NAMES)
        of_banks = []
        for name in names or MODELS:
            make, fewest, counts = MODELS[name]
            for rows in (fewest, 10 * fewest):
                ratios = add_rows(table, name, rows, make(rows))
                of_banks += ratios if counts else []
    mean = table.at_least(float(np.exp(np.mean(np.log(of_banks)))), LEAST_MEAN)
    print("\nThe geometric mean over the new bank models, from Python:", mean)
    return table.met
