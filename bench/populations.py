"""GWTC-3's black holes beside gwpopulation and hand-written JAX, and with ten times the samples."""

from typing import Any

import gwpopulation
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import tomllib
from bilby.hyper.model import Model
from jax.scipy.special import ndtr
from scipy.integrate import cumulative_simpson

import steelyard as sy
from bench.contenders import Floats, Likelihood, Problem, peers_of, race, steelyard_batch
from bench.harness import SHARED, Table, cores

POINT = {
    "alpha": 3.4,
    "beta": 1.1,
    "mmin": 5.08,
    "mmax": 86.85,
    "lam": 0.04,
    "mpp": 33.73,
    "sigpp": 3.56,
    "delta": 4.83,
    "kappa": 2.9,
}
COLUMNS = ["mass_1", "mass_ratio", "redshift", "prior"]
# Cubic interpolation on this many cells gives the taper's integral to the benchmark's tolerance.
TAPER_CELLS = 128
# Below this the table is rough, and the tapers leave a row no weight.
LEAST_INTEGRAL = 1e-12


def catalogue() -> tuple[pd.DataFrame, pd.DataFrame]:
    folder = SHARED / "data" / "gwtc3"
    return pd.read_csv(folder / "samples.csv.gz"), pd.read_csv(folder / "injections.csv.gz")


def model_of(samples: pd.DataFrame, injections: pd.DataFrame) -> dict[str, Any]:
    model = tomllib.loads((SHARED / "models" / "gwtc3.toml").read_text())
    return model | {"tables": {"samples": samples, "injections": injections}}


def volume_element(redshift: Floats) -> Floats:
    grid = np.linspace(0, redshift.max(), 200_001)
    inverse_rate = (0.3075 * (1 + grid) ** 3 + 0.6925) ** -0.5
    distance = cumulative_simpson(inverse_rate, x=grid, initial=0)
    return np.asarray(np.interp(redshift, grid, distance**2 * inverse_rate))


def ramp(x: Any) -> Any:
    inner = jnp.clip(x, 1e-3, 1 - 1e-3)
    return jnp.where(x > 1e-3, jax.nn.sigmoid(1 / (1 - inner) - 1 / inner), 0)


def secondary_integral(m1: Any, m1_power: Any, beta: Any, mmin: Any, delta: Any) -> Any:
    """From a table inside the taper, and in closed form above it."""
    knots = jnp.linspace(0, 1, 2 * TAPER_CELLS + 1)
    slopes = (mmin + delta * knots) ** beta * ramp(knots) * delta / TAPER_CELLS
    cells = (slopes[:-1:2] + 4 * slopes[1::2] + slopes[2::2]) / 6
    table = jnp.concatenate([jnp.zeros(1), jnp.cumsum(cells)])
    place = jnp.clip((m1 - mmin) / delta, 0, 1) * TAPER_CELLS
    cell = jnp.minimum(place.astype(int), TAPER_CELLS - 1)
    t, left, right, rise = place - cell, slopes[::2][cell], slopes[::2][cell + 1], cells[cell]
    inside = table[cell] + t * (
        left + t * (3 * rise - 2 * left - right + t * (left + right - 2 * rise))
    )
    above = table[-1] + (m1_power - (mmin + delta) ** (beta + 1)) / (beta + 1)
    return jnp.where(m1 > mmin + delta, above, jnp.maximum(inside, LEAST_INTEGRAL))


def by_hand(samples: pd.DataFrame, injections: pd.DataFrame) -> Likelihood:
    """Plain weights, with every logarithm of a column taken beforehand."""
    events = samples["event"].nunique()
    rows = pd.concat([samples.sort_values("event"), injections])
    m1, ratio, z, prior = (rows[name].to_numpy() for name in COLUMNS)
    m2, log_m1, log_m2, log_z = m1 * ratio, np.log(m1), np.log(m1 * ratio), np.log1p(z)
    fixed = (m1 <= 100) * (z <= 2.3) * m1 * volume_element(z) / prior

    def log_likelihood(point: Any) -> Any:
        alpha, beta, mmin, mmax, lam, mpp, sigpp, delta, kappa = point
        power = (1 - lam) * (1 - alpha) / (mmax ** (1 - alpha) - mmin ** (1 - alpha))
        peak = lam / (ndtr((100 - mpp) / sigpp) - ndtr((mmin - mpp) / sigpp)) / sigpp
        primary = jnp.where(m1 <= mmax, power * jnp.exp(-alpha * log_m1), 0)
        primary += peak / np.sqrt(2 * np.pi) * jnp.exp(-0.5 * ((m1 - mpp) / sigpp) ** 2)
        tapers = ramp((m1 - mmin) / delta) * ramp((m2 - mmin) / delta)
        integral = secondary_integral(m1, jnp.exp((beta + 1) * log_m1), beta, mmin, delta)
        weights = fixed * primary * tapers * jnp.exp(beta * log_m2 + (kappa - 1) * log_z) / integral
        of_events = weights[: len(samples)].reshape(events, -1).mean(axis=1)
        return jnp.log(of_events).sum() - events * jnp.log(weights[len(samples) :].mean())

    return log_likelihood


def with_gwpopulation(samples: pd.DataFrame, injections: pd.DataFrame) -> Likelihood:
    gwpopulation.set_backend("jax")

    def population() -> Model:
        masses = gwpopulation.models.mass.SinglePeakSmoothedMassDistribution(mmin=2, mmax=100)
        return Model(
            [masses, gwpopulation.models.redshift.PowerLawRedshift(z_max=2.3)], cache=False
        )

    selection = gwpopulation.vt.ResamplingVT(
        population(),
        {name: jnp.asarray(injections[name]) for name in COLUMNS},
        enforce_convergence=False,
    )
    likelihood = gwpopulation.hyperpe.HyperparameterLikelihood(
        [event[COLUMNS] for _, event in samples.groupby("event")],
        population(),
        selection_function=selection,
        require_equal_samples=True,
    )
    names = [{"delta": "delta_m", "kappa": "lamb"}.get(name, name) for name in POINT]

    def log_likelihood(point: Any) -> Any:
        return likelihood.ln_likelihood_and_variance(dict(zip(names, point, strict=True)))[0]

    # It lays out its grids in the first call, which must not be traced.
    log_likelihood(list(POINT.values()))
    return log_likelihood


def beside_peers(server: sy.Server) -> bool:
    columns = ("Steelyard", "gwpopulation", "Ratio", "JAX by hand", "Ratio")
    table = Table("69 events of 1,000 samples and 40,969 injections, on one core", "What", *columns)
    tables = catalogue()
    peers = {"by hand": by_hand(*tables), "gwpopulation": with_gwpopulation(*tables)}
    # gwpopulation normalises on a grid, which moves log L by 0.001.
    problem = Problem(model_of(*tables), POINT, peers, tolerances=(2e-5, 1e-4))
    model = server.model(problem.model)
    for gradient in (False, True):
        ours = {"ours": steelyard_batch(model, problem.at, gradient)}
        times = race(ours, peers_of(problem, model, gradient))
        row: list[object] = ["with gradient" if gradient else "value", times["ours"]]
        for peer, target in (("gwpopulation", 20), ("by hand", 5)):
            row += [times[peer], table.at_least(times[peer].median / times["ours"].median, target)]
        table.row(*row)
    return table.met


def ten_times_the_samples(server: sy.Server) -> bool:
    table = Table("From 1,000 to 10,000 samples an event, without injections", "What", "Growth")
    samples, _ = catalogue()
    models = []
    for repeats in (1, 10):
        model = model_of(pd.concat([samples] * repeats), samples)
        del (
            model["tables"]["injections"],
            model["terms"]["mergers"]["bank"],
            model["terms"]["mergers"]["log_proposal"],
        )
        models.append(server.model(model))
    at = np.array(list(POINT.values()))
    for gradient in (False, True):
        batches = {str(i): steelyard_batch(model, at, gradient) for i, model in enumerate(models)}
        small, large = race(batches, {}).values()
        table.row(
            "with gradient" if gradient else "value", table.at_most(large.median / small.median, 12)
        )
    held = [model.info.bytes + model.info.evaluation_bytes for model in models]
    table.row("memory", table.at_most(held[1] / held[0], 12))
    return table.met


def main() -> bool:
    with cores(1), sy.connect("", threads=1) as server:
        return all([beside_peers(server), ten_times_the_samples(server)])
