"""The toy supernova survey's likelihood, as Steelyard's peers would have it.

A point is (om, MB, sigma_int, mean_c, sigma_c, beta).
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numba
import numpy as np
from astropy.cosmology import FlatLambdaCDM
from scipy import special, stats

from bench.bank_peers import (
    Columns,
    Distances,
    Histogram,
    beside_peers,
    effective_compiled,
    interpolate,
)
from bench.contenders import Floats, Problem

NAMES = ["om", "MB", "sigma_int", "mean_c", "sigma_c", "beta"]
TRUTH = np.array([0.3, -19.3, 0.1, 0.0, 0.1, 3.1])
AXES = {"mb": (13, 26, 30), "z": (0.05, 1.05, 30), "c": (-0.5, 0.5, 10)}


def draw_survey(
    rng: np.random.Generator, magnitude: Floats, c: Floats, beta: Floats | float
) -> Columns:
    """Places supernovae at random redshifts, and keeps those that the survey would see."""
    z = rng.uniform(0.05, 1.05, len(c))
    mb = Distances(z).modulus(np, 0.3) + magnitude + beta * c
    seen = mb + rng.normal(0, 0.3, len(c)) < 24
    return {"mb": mb[seen], "z": z[seen], "c": c[seen]}


def observed(seed: int = 1) -> Columns:
    rng = np.random.default_rng(seed)
    return draw_survey(rng, rng.normal(-19.3, 0.1, 5000), rng.normal(0, 0.1, 5000), 3.1)


def flat_bank(rows: int, seed: int = 2) -> Columns:
    """A bank that is flat in magnitude and colour, with exactly `rows` rows kept."""
    rng, drawn = np.random.default_rng(seed), 2 * rows
    magnitude, c = rng.uniform(-21.3, -17.3, drawn), rng.uniform(-0.5, 0.5, drawn)
    bank = draw_survey(rng, magnitude, c, rng.uniform(2, 6.5, drawn))
    return {name: values[:rows] for name, values in bank.items()}


def model(data: Columns, bank: Columns, statistic: str = "effective") -> dict[str, Any]:
    """The binned likelihood as Steelyard takes it."""
    return {
        "tables": {"observed": data, "bank": bank},
        "parameters": {
            "om": "uniform(0.05, 0.5)",
            "MB": {"prior": "normal(-19.3, 1)", "min": -21.3, "max": -17.3},
            "sigma_int": "uniform(0, 1)",
            "mean_c": "uniform(-0.3, 0.3)",
            "sigma_c": "uniform(0, 0.5)",
            "beta": "uniform(2, 4.5)",
        },
        "define": {"M": "mb - distmod(z, om) - beta * c"},
        "terms": {
            "supernovae": {
                "kind": "binned",
                "data": "observed",
                "bank": "bank",
                "log_density": "normal_lpdf(M, MB, sigma_int) + normal_lpdf(c, mean_c, sigma_c)",
                "log_proposal": "0",
                "statistic": statistic,
                "axes": [
                    {"on": on, "min": a, "max": b, "bins": n} for on, (a, b, n) in AXES.items()
                ],
            }
        },
    }


def plain_numpy(
    data: Columns, bank: Columns, statistic: str = "effective"
) -> Callable[[Floats], float]:
    """As a notebook has it. `statistic` is "effective" or "chi2"."""
    edges = [np.linspace(low, high, bins + 1) for low, high, bins in AXES.values()]
    sample = np.column_stack([bank[name] for name in AXES])
    k = np.histogramdd(np.column_stack([data[name] for name in AXES]), edges)[0]
    n = np.histogramdd(sample, edges)[0]

    def log_likelihood(point: Floats) -> float:
        om, MB, sigma_int, mean_c, sigma_c, beta = point
        M = bank["mb"] - FlatLambdaCDM(70, om).distmod(bank["z"]).value - beta * bank["c"]
        w = stats.norm.pdf(M, MB, sigma_int) * stats.norm.pdf(bank["c"], mean_c, sigma_c)
        total = np.histogramdd(sample, edges, weights=w)[0]
        if statistic == "chi2":
            used = (k >= 4) & (n >= 4)
            mu = total[used] * k.sum() / total.sum()
            return float(-0.5 * np.sum((mu - k[used]) ** 2 / (k[used] + mu**2 / n[used])))
        squares = np.histogramdd(sample, edges, weights=w**2)[0]
        used = squares > 1e-290
        f = k[used].sum() / total.sum()
        mu, s2, seen = f * total[used], f**2 * squares[used], k[used]
        a, b = mu**2 / s2 + 1, mu / s2
        gammas = special.gammaln(seen + a) - special.gammaln(a) - special.gammaln(seen + 1)
        return float(np.sum(gammas - a * np.log1p(1 / b) - seen * np.log1p(b)))

    return log_likelihood


def _jax_log_density(rows: Columns) -> Callable[[Any], Any]:
    """Without the normalisation, which is the same in every row."""
    distances = Distances(rows["z"])

    def log_density(point: Any) -> Any:
        om, MB, sigma_int, mean_c, sigma_c, beta = point
        M = rows["mb"] - distances.modulus(jnp, om) - beta * rows["c"]
        return -0.5 * (((M - MB) / sigma_int) ** 2 + ((rows["c"] - mean_c) / sigma_c) ** 2)

    return log_density


def jax_binned(data: Columns, bank: Columns) -> Callable[[Any], Any]:
    """Not yet jitted."""
    histogram = Histogram(data, bank, AXES)
    log_density = _jax_log_density(histogram.bank)
    return lambda point: histogram.jax_effective(jnp.exp(log_density(point)))


def jax_unbinned(data: Columns, bank: Columns, log_proposal: Floats) -> Callable[[Any], Any]:
    """Not yet jitted."""
    of_data, of_bank = _jax_log_density(data), _jax_log_density(bank)
    return lambda point: (
        of_data(point).sum()
        - len(data["z"]) * jnp.log(jnp.exp(of_bank(point) - log_proposal).mean())
    )


@numba.njit(fastmath=True)
def _numba_binned(
    point: Floats, table: Floats, rows: tuple[Any, ...], starts: Any, counts: Floats
) -> float:
    _, MB, sigma_int, mean_c, sigma_c, beta = point
    reduced_mb, c, cell, fraction = rows
    a, b = -0.5 / sigma_int**2, -0.5 / sigma_c**2
    totals, squares = np.empty(len(counts)), np.empty(len(counts))
    for j in range(len(counts)):
        total = square = 0.0
        for i in range(starts[j], starts[j + 1]):
            residual = reduced_mb[i] - interpolate(table, cell[i], fraction[i]) - beta * c[i] - MB
            w = np.exp(a * residual**2 + b * (c[i] - mean_c) ** 2)
            total += w
            square += w * w
        totals[j], squares[j] = total, square
    return float(effective_compiled(totals, squares, counts, True))


def numba_binned(data: Columns, bank: Columns) -> Callable[[Floats], float]:
    histogram = Histogram(data, bank, AXES)
    distances = Distances(histogram.bank["z"])
    rows = (
        histogram.bank["mb"] - distances.fixed_part,
        histogram.bank["c"],
        distances.cell,
        distances.fraction,
    )
    return lambda point: _numba_binned(
        point, distances.compiled_table(point[0]), rows, histogram.starts, histogram.counts
    )


def problem(rows: int) -> Problem:
    data, bank = observed(), flat_bank(rows)
    point = dict(zip(NAMES, TRUTH, strict=True))
    return beside_peers(model(data, bank), point, jax_binned(data, bank), numba_binned(data, bank))
