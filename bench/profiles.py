"""A profile likelihood with its intervals on one core, beside iminuit on a tuned likelihood."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from iminuit import Minuit

import steelyard as sy
from bench.harness import Table, cores, time_together

ROWS = 20_000
BOUNDS = {"share": (0, 1), "centre": (3, 7), "width": (0.05, 2), "slope": (0.01, 2)}
START = {"share": 0.1, "centre": 5.1, "width": 0.4, "slope": 0.25}
# A peak on a falling background, between 0 and 10.
LOG_DENSITY = (
    "log(share * exp(-0.5 * ((x - centre) / width)^2) / (width * sqrt(2 * pi))"
    " + (1 - share) * slope * exp(-slope * x) / (1 - exp(-10 * slope)))"
)


@numba.njit(fastmath=True, error_model="numpy")
def negative_log_likelihood(
    x: Any, share: float, centre: float, width: float, slope: float
) -> float:
    peak = share / (width * np.sqrt(2 * np.pi))
    background = (1 - share) * slope / (1 - np.exp(-10 * slope))
    curvature = -0.5 / width**2
    total = 0.0
    for value in x:
        total -= np.log(
            peak * np.exp(curvature * (value - centre) ** 2) + background * np.exp(-slope * value)
        )
    return total


def events() -> Any:
    random = np.random.default_rng(1)
    background = -np.log1p(-random.random(ROWS) * (1 - np.exp(-3))) / 0.3
    return np.where(random.random(ROWS) < 0.05, random.normal(5, 0.3, ROWS), background)


def with_iminuit(cost: Callable[..., float], grid: Any) -> list[float]:
    minuit = Minuit(cost, name=list(START), **START)
    minuit.errordef = Minuit.LIKELIHOOD
    minuit.limits = list(BOUNDS.values())
    minuit.strategy = 0
    minuit.migrad()
    minuit.mnprofile("share", grid=grid)
    ends = []
    for sigmas in (1, 2):
        errors = minuit.minos("share", cl=sigmas).merrors["share"]
        ends += [minuit.values["share"] + error for error in (errors.lower, errors.upper)]
    return ends


def main() -> bool:
    x = events()
    axis = (0.04, 0.06, 31)
    parameters = {
        name: {"prior": f"uniform{ends}", "start": START[name]} for name, ends in BOUNDS.items()
    }
    term = {"kind": "rows", "data": "events", "log_density": LOG_DENSITY}
    table = Table(
        f"A profile of 31 points and two intervals, over {ROWS:,} events",
        "Best fit",
        "Steelyard",
        "iminuit and Numba",
        "Ratio",
    )
    with cores(1), sy.connect("", threads=1) as server:
        model = server.model(
            {"tables": {"events": {"x": x}}, "parameters": parameters, "terms": {"t": term}}
        )

        def theirs() -> list[float]:
            return with_iminuit(lambda *at: negative_log_likelihood(x, *at), np.linspace(*axis))

        for name, starts in (("from the same start", 1), ("with a search of the prior", None)):

            def ours(starts: int | None = starts) -> list[float]:
                intervals = model.profile({"share": axis}, "ml", starts=starts).intervals
                return [end for one in intervals for end in (one.low, one.high)]

            np.testing.assert_allclose(ours(), theirs(), atol=5e-5)
            fast, slow = time_together({"ours": ours, "theirs": theirs}, rounds=5).values()
            ratio = slow.median / fast.median
            table.row(name, fast, slow, table.at_least(ratio, 10) if starts else f"{ratio:.3g}x")
    return table.met
