"""Larger and more varied models than the toy, each beside its JAX and Numba forms."""

from typing import Any

import jax.numpy as jnp
import numba
import numpy as np

from bench.bank_peers import (
    Columns,
    Distances,
    Histogram,
    beside_peers,
    effective_compiled,
    interpolate,
)
from bench.contenders import Floats, Likelihood, Problem

HALF_LOG_TAU = 0.5 * np.log(2 * np.pi)


def one_term(
    tables: dict[str, Columns],
    point: dict[str, float],
    term: dict[str, Any],
    in_jax: Likelihood,
    in_numba: Likelihood,
    family: tuple[str, str] | None = None,
) -> Problem:
    """`family` is a parameter with a value for each level of a column. It ends the point."""
    parameters: dict[str, Any] = {name: "flat()" for name in point if "[" not in name}
    if family:
        parameters[family[0]] = {"prior": "flat()", "by": family[1]}
    model = {"tables": tables, "parameters": parameters, "terms": {"only": term}}
    return beside_peers(model, point, in_jax, in_numba)


def binned(
    log_density: str, log_proposal: str, axes: dict[str, tuple[float, float, int]]
) -> dict[str, Any]:
    return {
        "kind": "binned",
        "data": "data",
        "bank": "bank",
        "log_density": log_density,
        "log_proposal": log_proposal,
        "axes": [
            {"on": on, "min": low, "max": high, "bins": bins}
            for on, (low, high, bins) in axes.items()
        ],
    }


def numba_binned(weight: Any, histogram: Histogram, normalize: bool) -> Any:
    """A loop over a sorted bank, with `weight(state, rows, i)` inlined."""

    @numba.njit(fastmath=True)
    def loop(state: Any, rows: Any, starts: Any, counts: Floats) -> float:
        totals, squares = np.zeros(len(counts)), np.zeros(len(counts))
        for j in range(len(counts)):
            total = square = 0.0
            for i in range(starts[j], starts[j + 1]):
                w = weight(state, rows, i)
                total += w
                square += w * w
            totals[j], squares[j] = total, square
        return float(effective_compiled(totals, squares, counts, normalize))

    return lambda state, rows: loop(state, rows, histogram.starts, histogram.counts)


def supernovae(rows: int) -> Problem:
    """Stretch, skewed colour, a host-mass step, w0-wa, and an offset for each of four surveys."""
    rng = np.random.default_rng(1)

    def draw(count: int, width: float) -> Columns:
        z = rng.uniform(0.02, 1.2, count)
        x1, c, scatter = rng.normal(0, width, (3, count)) * [[1.0], [0.08], [0.11]]
        mb = Distances(z).modulus(np, 0.3) - 19.3 - 0.15 * x1 + 3.1 * c + scatter
        proposal = -0.5 * (x1**2 + (c / 0.08) ** 2 + (scatter / 0.11) ** 2) / width**2
        survey = rng.integers(4, size=count).astype(float)
        return {
            "z": z,
            "x1": x1,
            "c": c,
            "mb": mb,
            "scatter": scatter,
            "mass": rng.normal(10, 0.7, count),
            "survey": survey,
            "proposal": proposal,
        }

    data, bank = draw(1500, 1.0), draw(rows, 1.4)
    axes = {
        "z": (0.0, 1.2, 12),
        "scatter": (-0.4, 0.4, 6),
        "c": (-0.3, 0.3, 5),
        "x1": (-3.0, 3.0, 3),
    }
    point = {
        "om": 0.31,
        "w0": -0.95,
        "wa": 0.1,
        "MB": -19.3,
        "sigma": 0.11,
        "alpha": 0.15,
        "beta": 3.1,
        "step": 0.02,
        "peak": -0.02,
        "blue": 0.06,
        "red": 0.1,
        "mean_x1": 0.1,
        "sigma_x1": 0.95,
    } | {f"offset[{i}]": 0.004 * i for i in range(4)}
    density = """normal_lpdf(mb - distmod(z, om, w0, wa) + alpha * x1 - beta * c
                             - step * (mass > 10) - offset[survey], MB, sigma)
                 + split_normal_lpdf(c, peak, blue, red) + normal_lpdf(x1, mean_x1, sigma_x1)"""
    histogram = Histogram(data, bank, axes)
    b, distances = histogram.bank, Distances(histogram.bank["z"])
    heavy, survey = (b["mass"] > 10).astype(float), b["survey"].astype(np.uint32)

    def jax_peer(p: Any) -> Any:
        om, w0, wa, MB, sigma, alpha, beta, step, peak, blue, red, mean_x1, sigma_x1 = p[:13]
        r = (
            b["mb"]
            - distances.modulus(jnp, om, w0, wa)
            + alpha * b["x1"]
            - beta * b["c"]
            - step * heavy
            - p[13:][survey]
            - MB
        )
        colour = (b["c"] - peak) * jnp.where(b["c"] < peak, 1 / blue, 1 / red)
        chi2 = (r / sigma) ** 2 + colour**2 + ((b["x1"] - mean_x1) / sigma_x1) ** 2
        return histogram.jax_effective(jnp.exp(-0.5 * chi2 - b["proposal"]))

    @numba.njit(fastmath=True, inline="always")
    def weight(state: Any, rows: Any, i: int) -> Any:
        (
            table,
            offsets,
            (MB, precision, alpha, beta, step, peak, blue, red, mean_x1, precision_x1),
        ) = state
        mb, x1, c, heavy, survey, cell, fraction, proposal = rows
        r = (
            mb[i]
            - interpolate(table, cell[i], fraction[i])
            + alpha * x1[i]
            - beta * c[i]
            - step * heavy[i]
            - offsets[survey[i]]
            - MB
        )
        colour = (c[i] - peak) * (blue if c[i] < peak else red)
        return np.exp(
            -0.5 * ((r * precision) ** 2 + colour**2 + ((x1[i] - mean_x1) * precision_x1) ** 2)
            - proposal[i]
        )

    loop = numba_binned(weight, histogram, True)
    columns = (
        b["mb"] - distances.fixed_part,
        b["x1"],
        b["c"],
        heavy,
        survey,
        distances.cell,
        distances.fraction,
        b["proposal"],
    )

    def numba_peer(p: Floats) -> float:
        scalars = (p[3], 1 / p[4], p[5], p[6], p[7], p[8], 1 / p[9], 1 / p[10], p[11], 1 / p[12])
        return float(loop((distances.compiled_table(*p[:3]), p[13:], scalars), columns))

    return one_term(
        {"data": data, "bank": bank},
        point,
        binned(density, "proposal", axes),
        jax_peer,
        numba_peer,
        ("offset", "survey"),
    )


def neutrinos(rows: int) -> Problem:
    """Three fluxes, 25 systematic gradients and an efficiency spline, at absolute rates."""
    rng = np.random.default_rng(1)
    flux, ice, knots = (
        [f"flux{i}" for i in range(16)],
        [f"ice{i}" for i in range(9)],
        np.linspace(0, 7, 8),
    )
    log_e, rate = rng.uniform(0, 7, rows), 2e5 / rows
    bank = {
        "log_e": log_e,
        "energy": log_e + rng.normal(0, 0.3, rows),
        "zenith": rng.uniform(-1, 0, rows),
    }
    bank |= {
        name: rate * share * np.exp(-slope * log_e)
        for name, share, slope in (("conv", 1, 0.9), ("prompt", 0.02, 0.6), ("astro", 0.01, 0.3))
    }
    bank |= {name: bank["conv"] * rng.normal(0, 0.03, rows) for name in flux} | {
        name: rng.normal(0, 0.02, rows) for name in ice
    }
    seen = np.repeat(np.arange(rows), rng.poisson(bank["conv"] + bank["prompt"] + bank["astro"]))
    data = {name: bank[name][seen] for name in ("energy", "zenith")}
    axes = {"energy": (0.0, 7.0, 40), "zenith": (-1.0, 0.0, 25)}
    point = {"n_conv": 1.02, "tilt": 0.01, "n_prompt": 1.0, "n_astro": 0.9, "astro_tilt": -0.02}
    point |= {f"p_{name}": 0.1 for name in flux + ice} | {f"eff{i}": 0.01 * i for i in range(8)}
    by_flux, by_ice = (" + ".join(f"p_{name} * {name}" for name in names) for names in (flux, ice))
    density = f"""log((n_conv * (conv + {by_flux}) * exp(tilt * log_e) + n_prompt * prompt
                       + n_astro * astro * exp(astro_tilt * log_e)) * (1 + {by_ice}))
                  + interp(log_e, {knots.tolist()}, [{", ".join(f"eff{i}" for i in range(8))}])"""
    histogram = Histogram(data, bank, axes)
    b = histogram.bank
    of_flux, of_ice = (np.column_stack([b[name] for name in names]) for names in (flux, ice))
    cell, fraction = b["log_e"].astype(np.uint32), b["log_e"] % 1

    def jax_peer(p: Any) -> Any:
        total = (
            p[0] * (b["conv"] + of_flux @ p[5:21]) * jnp.exp(p[1] * b["log_e"])
            + p[2] * b["prompt"]
            + p[3] * b["astro"] * jnp.exp(p[4] * b["log_e"])
        )
        efficiency = jnp.exp(p[30:][cell] + fraction * jnp.diff(p[30:])[cell])
        return histogram.jax_effective(
            total * (1 + of_ice @ p[21:30]) * efficiency, normalize=False
        )

    @numba.njit(fastmath=True, inline="always")
    def weight(state: Any, rows: Any, i: int) -> Any:
        p, spline = state
        log_e, conv, prompt, astro, of_flux, of_ice, cell, fraction = rows
        conventional, detector = conv[i], 1.0
        for k in range(16):
            conventional += p[5 + k] * of_flux[i, k]
        for k in range(9):
            detector += p[21 + k] * of_ice[i, k]
        total = (
            p[0] * conventional * np.exp(p[1] * log_e[i])
            + p[2] * prompt[i]
            + p[3] * astro[i] * np.exp(p[4] * log_e[i])
        )
        return total * detector * np.exp(interpolate(spline, cell[i], fraction[i]))

    loop = numba_binned(weight, histogram, False)
    columns = (b["log_e"], b["conv"], b["prompt"], b["astro"], of_flux, of_ice, cell, fraction)
    term = binned(density, "0", axes) | {"normalize": "none"}
    return one_term(
        {"data": data, "bank": bank},
        point,
        term,
        jax_peer,
        lambda p: float(loop((p, p[30:]), columns)),
    )


def black_holes(rows: int) -> Problem:
    """A power law plus a peak in mass, and a power law in 1 + z, with a selection bank."""
    rng = np.random.default_rng(1)

    def draw(count: int, scale: float) -> Columns:
        mass, z = 5 * 20 ** rng.beta(1, scale, count), rng.uniform(0.01, 1.5, count)
        return {
            "mass": mass,
            "z": z,
            "log_mass": np.log(mass),
            "log_1pz": np.log1p(z),
            "proposal": -np.log(mass),
        }

    data, bank = draw(300, 2), draw(rows, 1)
    point = {"index": -2.6, "share": 0.06, "peak": 34.0, "width": 4.0, "edge": 6.0, "kappa": 2.0}
    density = """logaddexp(log1p(-share) + power_law_lpdf(mass, index, 5, 100),
                           log(share) + normal_lpdf(mass, peak, width))
                 + log(logistic(mass - edge)) + kappa * log1p(z)"""

    def rate(xp: Any, p: Any, mass: Any, log_mass: Any, log_1pz: Any, proposal: Any) -> Any:
        index, share, peak, width, edge, kappa = p[0], p[1], p[2], p[3], p[4], p[5]
        rest = kappa * log_1pz - proposal
        power = (
            (1 - share)
            * (index + 1)
            / (100 ** (index + 1) - 5 ** (index + 1))
            * xp.exp(index * log_mass + rest)
        )
        bump = share / width * xp.exp(rest - 0.5 * ((mass - peak) / width) ** 2 - HALF_LOG_TAU)
        return (power + bump) / (1 + xp.exp(edge - mass))

    of_data = (data["mass"], data["log_mass"], data["log_1pz"], np.zeros(300))
    of_bank = (bank["mass"], bank["log_mass"], bank["log_1pz"], bank["proposal"])
    compiled_rate = numba.njit(fastmath=True, inline="always")(rate)

    @numba.njit(fastmath=True)
    def loop(p: Any, data: Any, bank: Any) -> float:
        events = selected = 0.0
        for i in range(len(data[0])):
            events += np.log(compiled_rate(np, p, data[0][i], data[1][i], data[2][i], 0.0))
        for i in range(len(bank[0])):
            selected += compiled_rate(np, p, bank[0][i], bank[1][i], bank[2][i], bank[3][i])
        return float(events - len(data[0]) * np.log(selected / len(bank[0])))

    term = {
        "kind": "unbinned",
        "data": "data",
        "bank": "bank",
        "log_density": density,
        "log_proposal": "proposal",
    }
    return one_term(
        {"data": data, "bank": bank},
        point,
        term,
        lambda p: (
            jnp.log(rate(jnp, p, *of_data)).sum() - 300 * jnp.log(rate(jnp, p, *of_bank).mean())
        ),
        lambda p: loop(tuple(p), of_data, of_bank),
    )


def mixture(rows: int) -> Problem:
    """A straight line with intrinsic scatter, among outliers."""
    rng = np.random.default_rng(1)
    x, error = rng.uniform(-2, 2, rows), rng.uniform(0.1, 0.4, rows)
    y = np.where(
        rng.random(rows) < 0.1,
        rng.normal(0, 4, rows),
        1 + 2 * x + rng.normal(0, np.hypot(error, 0.2)),
    )
    point = {"a": 1.0, "b": 2.02, "scatter": 0.2, "share": 0.1, "centre": 0.1, "spread": 4.0}
    density = """logaddexp(log1p(-share) + normal_lpdf(y, a + b * x, sqrt(error^2 + scatter^2)),
                           log(share) + normal_lpdf(y, centre, spread))"""

    def log_density(xp: Any, p: Any, x: Any, y: Any, error2: Any) -> Any:
        a, b, scatter, share, centre, spread = p[0], p[1], p[2], p[3], p[4], p[5]
        precision = 1 / (error2 + scatter**2)
        line = (1 - share) * xp.sqrt(precision) * xp.exp(-0.5 * (y - a - b * x) ** 2 * precision)
        return (
            xp.log(line + share / spread * xp.exp(-0.5 * ((y - centre) / spread) ** 2))
            - HALF_LOG_TAU
        )

    compiled, error2 = numba.njit(fastmath=True, inline="always")(log_density), error**2

    @numba.njit(fastmath=True)
    def loop(p: Any, x: Floats, y: Floats, error2: Floats) -> float:
        total = 0.0
        for i in range(len(x)):
            total += compiled(np, p, x[i], y[i], error2[i])
        return total

    return one_term(
        {"data": {"x": x, "y": y, "error": error}},
        point,
        {"kind": "rows", "data": "data", "log_density": density},
        lambda p: log_density(jnp, p, x, y, error2).sum(),
        lambda p: loop(tuple(p), x, y, error2),
    )
