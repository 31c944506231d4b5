"""What an expert's JAX and Numba bank likelihoods share: tabulated distances and a sorted bank."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numba
import numpy as np
from jax.scipy.special import gammaln
from numpy.typing import NDArray

from bench.contenders import Floats, Likelihood, Problem

Columns = dict[str, Floats]
Axes = Mapping[str, tuple[float, float, int]]

# Linear interpolation on this many points is good to about 1e-6 mag.
GRID_POINTS = 512


def beside_peers(
    model: dict[str, Any], point: dict[str, float], in_jax: Likelihood, in_numba: Likelihood
) -> Problem:
    """The tolerances allow for the peers' tabulated distances."""
    return Problem(model, point, {"JAX": in_jax}, {"Numba": in_numba}, tolerances=(1e-4, 2e-3))


def _rate(xp: Any, z: Floats, om: Any, w0: Any, wa: Any) -> Any:
    dark = 1.0 if w0 is None else xp.exp(3 * ((1 + w0 + wa) * np.log1p(z) - wa * z / (1 + z)))
    return xp.sqrt(om * (1 + z) ** 3 + (1 - om) * dark)


@numba.njit(fastmath=True)
def _compiled_table(grid: Floats, om: float, w0: float, wa: float) -> Floats:
    table, integral = np.zeros(len(grid)), 0.0
    for i in range(1, len(grid)):
        z = (grid[i - 1] + grid[i]) / 2
        dark = (
            1.0
            if w0 == -1 and wa == 0
            else np.exp(3 * ((1 + w0 + wa) * np.log1p(z) - wa * z / (1 + z)))
        )
        integral += grid[1] / np.sqrt(om * (1 + z) ** 3 + (1 - om) * dark)
        table[i] = 5 * np.log10(integral / grid[i])
    return table


@numba.njit(fastmath=True, inline="always")
def interpolate(table: Floats, cell: int, fraction: float) -> float:
    return float(table[cell] + fraction * (table[cell + 1] - table[cell]))


class Distances:
    """distmod at fixed redshifts. log z is taken out once, and the rest comes from a table."""

    def __init__(self, z: Floats) -> None:
        self.grid = np.linspace(0, z.max() * 1.0001, GRID_POINTS)
        self.cell = (z / self.grid[1]).astype(np.uint32)
        self.fraction = z / self.grid[1] - self.cell
        self.fixed_part = 5 * np.log10((1 + z) * z * 299792.458 / 70) + 25

    def modulus(self, xp: Any, om: Any, w0: Any = None, wa: Any = None) -> Any:
        """`xp` is numpy or jax.numpy."""
        steps = self.grid[1] / _rate(xp, self.grid[1:] - self.grid[1] / 2, om, w0, wa)
        table = xp.concatenate([xp.zeros(1), 5 * xp.log10(xp.cumsum(steps) / self.grid[1:])])
        return self.fixed_part + table[self.cell] + self.fraction * xp.diff(table)[self.cell]

    def compiled_table(self, om: float, w0: float = -1.0, wa: float = 0.0) -> Floats:
        table: Floats = _compiled_table(self.grid, om, w0, wa)
        return table


def _cells(rows: Columns, axes: Axes) -> NDArray[np.int64]:
    """-1 outside the axes."""
    cells = np.zeros(len(next(iter(rows.values()))), dtype=np.int64)
    for name, (low, high, bins) in axes.items():
        place = np.searchsorted(np.linspace(low, high, bins + 1), rows[name], side="right") - 1
        cells = np.where((cells < 0) | (place < 0) | (place >= bins), -1, cells * bins + place)
    return cells


class Histogram:
    """The bank sorted by bin, and the data's counts in the bins that the bank fills."""

    def __init__(self, data: Columns, bank: Columns, axes: Axes) -> None:
        cells = _cells(bank, axes)
        order = np.argsort(cells, kind="stable")[np.sum(cells < 0) :]
        self.bank = {name: values[order] for name, values in bank.items()}
        filled, starts, bins = np.unique(cells[order], return_index=True, return_inverse=True)
        self.bins = bins.astype(np.int32)
        self.starts = np.append(starts, len(order)).astype(np.uint64)
        self.counts = np.bincount(_cells(data, axes) + 1, minlength=filled[-1] + 2)[
            filled + 1
        ].astype(float)

    def jax_effective(self, weights: Any, normalize: bool = True) -> Any:
        k = self.counts
        totals, squares = (
            jax.ops.segment_sum(w, self.bins, len(k), indices_are_sorted=True)
            for w in (weights, weights**2)
        )
        f = k.sum() / totals.sum() if normalize else 1.0
        # Keeps an empty bin whose weights underflow from making NaN.
        totals, squares = totals + 1e-75, squares + 1e-150
        a, t = totals**2 / squares + 1, f * squares / totals
        seen = np.flatnonzero(k)
        with_data = k[seen] * jnp.log(t[seen]) + gammaln(k[seen] + a[seen]) - gammaln(a[seen])
        return with_data.sum() - ((k + a) * jnp.log1p(t)).sum() - gammaln(k + 1).sum()


@numba.njit(fastmath=True)
def effective_compiled(totals: Floats, squares: Floats, counts: Floats, normalize: bool) -> float:
    f = counts.sum() / totals.sum() if normalize else 1.0
    value = 0.0
    for j, k in enumerate(counts):
        if squares[j] == 0:
            continue
        a, t = totals[j] ** 2 / squares[j] + 1, f * squares[j] / totals[j]
        value -= (k + a) * np.log1p(t)
        if k > 0:
            value += k * np.log(t) + math.lgamma(k + a) - math.lgamma(a) - math.lgamma(k + 1)
    return value
