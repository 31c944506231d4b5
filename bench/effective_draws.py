"""How many effective draws a sampler gives for each second of CPU."""

import ctypes
import resource
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import arviz
import numpy as np
from numpy.typing import NDArray

import steelyard as sy

# Takes a seed, and gives draws of shape (chains, draws, parameters).
Sampler = Callable[[int], NDArray[np.float64]]


# A score is of at least so many seeds, and of more while they are quick.
LEAST_SEEDS, MOST_SEEDS = 5, 10
QUICK_SECONDS = 2
# A peer's form is chosen on other seeds than it is scored on.
TRIAL_SEEDS = (101, 102)


def cpu_seconds(server: sy.Server) -> float:
    """Of this process, the programs that it has waited for, and the server."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(server.pid, ctypes.byref(clock)) != 0:
        raise OSError("the server's CPU clock cannot be read")
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    ours = time.process_time() + children.ru_utime + children.ru_stime
    return ours + time.clock_gettime(clock.value)


def least_ess(draws: NDArray[np.float64]) -> float:
    """The lesser of bulk and tail ESS, of the worst parameter. By ArviZ, for every sampler."""
    return min(
        float(arviz.ess(draws[:, :, i], method=method))
        for i in range(draws.shape[2])
        for method in ("bulk", "tail")
    )


@dataclass(frozen=True)
class Yield:
    """The means over some runs, and the last run's draws."""

    ess: float
    seconds: float
    draws: NDArray[np.float64]

    @property
    def rate(self) -> float:
        return self.ess / self.seconds

    def __str__(self) -> str:
        return f"{self.rate:,.0f}" if self.rate >= 100 else f"{self.rate:.3g}"


def _run(sampler: Sampler, seeds: Iterable[int], least: int, clock: Callable[[], float]) -> Yield:
    sizes: list[float] = []
    seconds = 0.0
    for seed in seeds:
        before = clock()
        draws = sampler(seed)
        seconds += clock() - before
        # A chain that never moved has no ESS.
        sizes.append(float(np.nan_to_num(least_ess(draws))))
        if len(sizes) >= least and seconds > QUICK_SECONDS:
            break
    return Yield(float(np.mean(sizes)), seconds / len(sizes), draws)


def measure(server: sy.Server, sampler: Sampler, clock: Callable[[], float] | None = None) -> Yield:
    """In CPU time, unless there is another clock."""
    return _run(
        sampler, range(1, MOST_SEEDS + 1), LEAST_SEEDS, clock or partial(cpu_seconds, server)
    )


def measure_best(
    server: sy.Server, forms: Mapping[str, Sampler], clock: Callable[[], float] | None = None
) -> tuple[str, Yield]:
    """Tries each form of a peer, such as its metrics and warm-ups, and scores the best."""
    clock = clock or partial(cpu_seconds, server)
    best = max(forms, key=lambda name: _run(forms[name], TRIAL_SEEDS, 1, clock).rate)
    return best, measure(server, forms[best], clock)


def steelyard_sampler(model: sy.Model, **options: Any) -> Sampler:
    """A whole fit through the server: its search, its checks and any bank audit are counted."""

    def sample(seed: int) -> NDArray[np.float64]:
        fit = model.fit(seed=seed, progress=False, **options)
        return np.stack([fit.draws[name] for name in model.parameter_names], axis=-1)

    return sample
