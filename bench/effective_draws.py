"""How many effective draws a sampler gives for each second of CPU."""

import ctypes
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import arviz
import numpy as np
from numpy.typing import NDArray

import steelyard as sy

# Takes a seed, and gives draws of shape (chains, draws, parameters).
Sampler = Callable[[int], NDArray[np.float64]]


def cpu_seconds(server: sy.Server) -> float:
    """Of this process, the programs that it has waited for, and the server."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(server.pid, ctypes.byref(clock)) != 0:
        raise OSError("the server's CPU clock cannot be read")
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    ours = time.process_time() + children.ru_utime + children.ru_stime
    return ours + time.clock_gettime(clock.value)


def least_ess(draws: NDArray[np.float64]) -> float:
    """By ArviZ, for every sampler alike."""
    return min(float(arviz.ess(draws[:, :, i], method="bulk")) for i in range(draws.shape[2]))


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


def measure(server: sy.Server, sampler: Sampler) -> Yield:
    """Runs up to eight seeds, and stops sooner once they have taken two seconds."""
    sizes: list[float] = []
    seconds = 0.0
    while True:
        before = cpu_seconds(server)
        draws = sampler(len(sizes) + 1)
        seconds += cpu_seconds(server) - before
        sizes.append(least_ess(draws))
        if len(sizes) == 8 or seconds > 2:
            return Yield(float(np.mean(sizes)), seconds / len(sizes), draws)


def steelyard_sampler(model: sy.Model, **options: Any) -> Sampler:
    """A whole fit through the server: its starts, its checks and any bank audit are counted."""

    def sample(seed: int) -> NDArray[np.float64]:
        fit = model.fit(seed=seed, progress=False, **options)
        return np.stack([fit.draws[name] for name in model.parameter_names], axis=-1)

    return sample
