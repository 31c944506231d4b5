"""Orbits, transits and a BAO and CMB likelihood on one core, beside the field's own libraries."""

from collections.abc import Callable
from functools import partial

import steelyard as sy
from bench.astronomy_peers import bao_and_cmb, light_curve, velocities
from bench.contenders import Problem, peers_of, race, steelyard_batch
from bench.harness import Table, cores, duration

CURVES: dict[str, Callable[[int], Problem]] = {
    "velocities": velocities,
    "light curve": partial(light_curve, days=27),
    "one transit": partial(light_curve, days=0.25),
}
# How many times faster than the best peer: for the value, and with the gradient.
PLANETS = (3, 5)
CASES: list[tuple[str, Callable[[], Problem], tuple[float, ...]]] = [
    *(
        (f"{name}, {rows:,} rows", partial(make, rows), PLANETS)
        for name, make in CURVES.items()
        for rows in (1000, 100_000)
    ),
    ("BAO and CMB", bao_and_cmb, (100,)),
]


def main() -> bool:
    table = Table("Astronomy", "Model", "", "Steelyard", "Best peer", "Ratio", "Other peers")
    with cores(1), sy.connect("", threads=1) as server:
        for name, make, targets in CASES:
            problem = make()
            model = server.model(problem.model)
            for gradient, target in zip((False, True), targets, strict=False):
                batch = steelyard_batch(model, problem.at, gradient)
                times = race({"steelyard": batch}, peers_of(problem, model, gradient))
                ours = times.pop("steelyard")
                best, *others = sorted(times, key=lambda peer: times[peer].median)
                table.row(
                    name,
                    "with gradient" if gradient else "value",
                    ours,
                    f"{best} {times[best]}",
                    table.at_least(times[best].median / ours.median, target),
                    ", ".join(f"{peer} {duration(times[peer].median)}" for peer in others),
                )
    return table.met
