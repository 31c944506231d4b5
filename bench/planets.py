"""Whole fits of two planets beside emcee and NumPyro, and an evidence beside nautilus.

Warm-up is counted and peers' compiling is not. The peers' chains start at the answer, and
Steelyard's from the prior. `python -m bench.planets CASE...` runs some of the cases alone.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import batman
import emcee
import jax
import jax.numpy as jnp
import nautilus
import numba
import numpy as np
import numpyro
import pandas as pd
import tinygp
from jaxoplanet.light_curves import limb_dark_light_curve, transforms
from jaxoplanet.orbits import keplerian
from numpyro import distributions as dist
from scipy.linalg import lapack

import steelyard as sy
from bench.contenders import Floats
from bench.effective_draws import Sampler, cpu_seconds, measure, steelyard_sampler
from bench.harness import SHARED, Table, duration
from bench.sampling import compare, new_table, run_cases
from bench.sampling_peers import numpyro_samplers

jax.config.update("jax_enable_x64", True)

WALKERS, STEPS = 32, 4000
EXPOSURE = 0.020434
# With this many, the peers' log-likelihoods are within 0.6 of Steelyard's.
SAMPLES_OF_AN_EXPOSURE = 15


@dataclass
class Prior:
    """Normal about `centre` if it has an `sd`, and otherwise uniform in the value or its log."""

    centre: float
    sd: float = 0
    low: float = -np.inf
    high: float = np.inf
    in_log: bool = False


def log_uniform(start: float, low: float, high: float) -> Prior:
    return Prior(start, 0, low, high, in_log=True)


@dataclass
class Planet:
    """In the order of the model file's parameters. Each likelihood takes one point."""

    priors: dict[str, Prior]
    with_numpy: Callable[[Floats], float]
    with_jax: Callable[[Any], Any]

    @property
    def start(self) -> dict[str, float]:
        return {name: prior.centre for name, prior in self.priors.items()}


def k2_131() -> Planet:
    data = pd.read_csv(SHARED / "data/planets/k2_131.txt", sep=r"\s+")
    t, y, error = (data[name].to_numpy() for name in ("time", "mnvel", "errvel"))
    tel = (data["tel"] == "pfs").to_numpy().astype(int)
    gaps = np.subtract.outer(t, t)

    # The orbit is circular, so no peer needs Kepler's equation.
    def residuals(p: Any, xp: Any) -> Any:
        return y - p[3:5][tel] + p[2] * xp.sin(2 * np.pi * (t - p[1]) / p[0])

    def with_numpy(p: Floats) -> float:
        # The sine of a difference, from two outer products.
        phase = np.pi * (t - t[0]) / p[10]
        sines = np.outer(np.sin(phase), np.cos(phase))
        scales = p[7:9][tel]
        k = np.exp(-((gaps / p[9]) ** 2) - (sines - sines.T) ** 2 / (2 * p[11] ** 2))
        k *= np.outer(scales, scales)
        k.flat[:: len(t) + 1] += error**2 + p[5:7][tel] ** 2
        factor, _ = lapack.dpotrf(k.T, lower=True, overwrite_a=True, clean=False)
        white, _ = lapack.dtrtrs(factor, residuals(p, np), lower=True)
        return float(
            -0.5 * (white @ white + len(t) * np.log(2 * np.pi)) - np.log(factor.diagonal()).sum()
        )

    def with_jax(p: Any) -> Any:
        # Dividing each row by its scale leaves a stationary kernel.
        scales = p[7:9][tel]
        kernel = tinygp.kernels.ExpSquared(p[9] / np.sqrt(2))
        kernel *= tinygp.kernels.ExpSineSquared(p[10], gamma=1 / (2 * p[11] ** 2))
        process = tinygp.GaussianProcess(kernel, t, diag=(error**2 + p[5:7][tel] ** 2) / scales**2)
        return process.log_probability(residuals(p, jnp) / scales) - jnp.log(scales).sum()

    priors = {
        "period": Prior(0.3693038, 0.0000091),
        "tc": Prior(2457582.9360, 0.0011),
        "k": log_uniform(6.5, 0.01, 10),
        "offset[harps-n]": Prior(-6695, 0, -8000, 1000),
        "offset[pfs]": Prior(-10, 0, -8000, 1000),
        "jitter[harps-n]": log_uniform(2, 0.01, 10),
        "jitter[pfs]": log_uniform(5, 0.01, 10),
        "amplitude[harps-n]": log_uniform(25, 0.01, 100),
        "amplitude[pfs]": log_uniform(30, 0.01, 100),
        "lifetime": Prior(13.435, 1.414),
        "rotation": Prior(9.64, 0.12),
        "smooth": Prior(0.388, 0.04),
    }
    return Planet(priors, with_numpy, with_jax)


def k2_140() -> Planet:
    """The peers compute the light curve only near the transits, as a careful user would."""
    names = ["t", "flux", "error", "camera"]
    data = pd.read_csv(SHARED / "data/planets/k2_140.txt", sep=r"\s+", names=names)
    t, flux, error = (data[name][data["camera"] == "K2"].to_numpy() for name in names[:3])
    near = np.flatnonzero(np.abs((t - 2457588.284 + 3) % 6.5693 - 3) < 0.15)

    def limb(p: Any) -> list[Any]:
        return [2 * p[5] ** 0.5 * p[6], p[5] ** 0.5 * (1 - 2 * p[6])]

    def log_density(p: Any, curve: Any, xp: Any) -> Any:
        variance = error**2 + p[8] ** 2
        return -0.5 * ((flux - p[7] * curve) ** 2 / variance + xp.log(2 * np.pi * variance)).sum()

    def for_batman(p: Floats) -> Any:
        body = batman.TransitParams()
        body.per, body.t0, body.rp, body.a = p[:4]
        body.inc, body.ecc, body.w = np.degrees(np.arccos(p[4] / p[3])), 0.0, 90.0
        body.limb_dark, body.u = "quadratic", limb(p)
        return body

    priors = {
        "period": Prior(6.5693, 0.0001),
        "tc": Prior(2457588.284, 0.001),
        "radius": Prior(0.1143, 0, 0.01, 0.3),
        "a": Prior(14.9, 0, 3, 30),
        "b": Prior(0.19, 0, 0, 1),
        "q1": Prior(0.3, 0, 0, 1),
        "q2": Prior(0.4, 0, 0, 1),
        "level": Prior(1, 0.001),
        "jitter": log_uniform(0.000382, 1e-6, 1e-3),
    }
    start = for_batman(np.array([prior.centre for prior in priors.values()]))
    transits = batman.TransitModel(
        start, t[near], supersample_factor=SAMPLES_OF_AN_EXPOSURE, exp_time=EXPOSURE
    )

    def with_numpy(p: Floats) -> float:
        curve = np.ones(len(t))
        curve[near] = transits.light_curve(for_batman(p))
        return float(log_density(p, curve, np))

    def with_jax(p: Any) -> Any:
        star = keplerian.Central.from_orbital_properties(period=p[0], semimajor=p[3], radius=1.0)
        system = keplerian.System(star).add_body(
            period=p[0], time_transit=p[1], radius=p[2], impact_param=p[4]
        )
        dips = transforms.integrate(
            limb_dark_light_curve(system, jnp.array(limb(p))),
            EXPOSURE,
            num_samples=SAMPLES_OF_AN_EXPOSURE,
        )
        return log_density(p, jnp.ones(len(t)).at[near].add(dips(t[near])[:, 0]), jnp)

    return Planet(priors, with_numpy, with_jax)


def emcee_samplers(planet: Planet, answer: Floats) -> dict[str, Sampler]:
    """With two kinds of move. Its walkers start at draws of the `answer`, and need no burn-in."""
    centre, sd, low, high, in_log = np.array(
        [list(vars(p).values()) for p in planet.priors.values()]
    ).T
    in_log = in_log.astype(bool)
    precision = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)

    def natural(u: Floats) -> Floats:
        point = u.copy()
        point[..., in_log] = np.exp(u[..., in_log])
        return point

    def log_posterior(u: Floats) -> float:
        point = natural(u)
        if ((point < low) | (point > high)).any():
            return -np.inf
        pulls = (point - centre) * precision
        return planet.with_numpy(point) - 0.5 * float(pulls @ pulls)

    def sampler(moves: Any) -> Sampler:
        def sample(seed: int) -> Floats:
            start = np.random.default_rng(seed).choice(answer, WALKERS, replace=False)
            start[:, in_log] = np.log(start[:, in_log])
            ensemble = emcee.EnsembleSampler(WALKERS, len(sd), log_posterior, moves=moves)
            ensemble.random_state = np.random.RandomState(seed).get_state()
            ensemble.run_mcmc(start, STEPS)
            return natural(ensemble.get_chain().swapaxes(0, 1))

        return sample

    return {"emcee, stretch": sampler(None), "emcee, differential": sampler(emcee.moves.DEMove())}


def nuts_samplers(planet: Planet) -> dict[str, Sampler]:
    """Normal parameters are sampled in units of their priors, without which NUTS adapts slowly."""

    def draw(name: str, prior: Prior) -> Any:
        if not prior.sd:
            uniform = dist.LogUniform if prior.in_log else dist.Uniform
            return numpyro.sample(name, uniform(prior.low, prior.high))
        return prior.centre + prior.sd * numpyro.sample(name, dist.Normal())

    def model() -> None:
        point = jnp.stack([draw(name, prior) for name, prior in planet.priors.items()])
        numpyro.factor("data", planet.with_jax(point))

    start = {
        name: 0.0 if prior.sd else float(prior.centre) for name, prior in planet.priors.items()
    }
    # One chain, since it is slow.
    forms = numpyro_samplers(model, start, chains=1, warmups=(200, 400))
    return {f"NumPyro, {name}": sampler for name, sampler in forms.items()}


def race(server: sy.Server, make: Callable[[], Planet]) -> bool:
    planet = make()
    model = server.model(SHARED / f"models/{make.__name__}.toml")
    assert model.parameter_names == list(planet.priors)
    start = np.array(list(planet.start.values()))
    for likelihood in (planet.with_numpy, jax.jit(planet.with_jax)):
        np.testing.assert_allclose(likelihood(start), model.log_likelihood(start), rtol=1e-4)
    table = new_table(f"{make.__name__}.toml")
    ours = measure(server, steelyard_sampler(model))
    forms = emcee_samplers(planet, np.concatenate(ours.draws)) | nuts_samplers(planet)
    compare(server, table, ours, "The best", forms, 10)
    return table.met


def eprv3_likelihood() -> Callable[[Floats], float]:
    """Compiled by Numba, with the fixed part of the covariance diagonalised once."""
    t, v, error = np.loadtxt(SHARED / "data/planets/eprv3_1.txt", unpack=True)
    gaps = np.subtract.outer(t, t)
    kernel = 3 * np.exp(-0.5 * (gaps / 50) ** 2 - 2 * np.sin(np.pi * gaps / 20) ** 2)
    variances, axes = np.linalg.eigh(kernel + np.diag(error**2))
    rotation = np.ascontiguousarray(axes.T)

    def log_likelihood(p: Floats) -> float:
        period, phase, k_plus_1, e_cdf, w, j_plus_1, offset = p
        e = 0.2 * np.sqrt(-2 * np.log1p(-e_cdf * (1 - np.exp(-12.5))))
        aspect = np.sqrt(1 - e * e)
        conjunction = np.arctan2(aspect * np.cos(w), e + np.sin(w))
        residuals = np.empty_like(t)
        for i in range(len(t)):
            mean = (
                2 * np.pi * ((t[i] - 300) / period - phase) + conjunction - e * np.sin(conjunction)
            )
            anomaly = mean + 0.85 * e * np.sign(np.sin(mean))
            # Halley's method, whose next step would be under 1e-12.
            for _ in range(20):
                sine, cosine = np.sin(anomaly), np.cos(anomaly)
                miss, slope = anomaly - e * sine - mean, 1 - e * cosine
                step = miss / (slope - miss * e * sine / slope / 2)
                anomaly -= step
                if abs(step) < 1e-4:
                    break
            sine, cosine = np.sin(anomaly), np.cos(anomaly)
            shape = aspect * (aspect * cosine * np.cos(w) - sine * np.sin(w)) / (1 - e * cosine)
            residuals[i] = v[i] - offset - (k_plus_1 - 1) * shape
        spread = variances + (j_plus_1 - 1) ** 2
        return float(
            -0.5 * ((rotation @ residuals) ** 2 / spread + np.log(2 * np.pi * spread)).sum()
        )

    compiled: Callable[[Floats], float] = numba.njit(log_likelihood, fastmath=True)
    return compiled


def evidence(server: sy.Server) -> bool:
    """To an error of 0.01, which takes nautilus 10,000 effective points."""
    model = server.model(SHARED / "models/eprv3.toml")
    likelihood = eprv3_likelihood()
    point = np.array([42, 0.25, 3, 0.5, 1, 2, 0.0])
    np.testing.assert_allclose(likelihood(point), model.log_likelihood(point), rtol=1e-9)

    before = cpu_seconds(server)
    fits = [model.fit(seed=seed, evidence=0.01, progress=False) for seed in range(1, 6)]
    ours = (cpu_seconds(server) - before) / len(fits)
    assert all(fit.ok and (fit.log_evidence_error or 1) <= 0.01 for fit in fits)
    found = np.array([fit.log_evidence for fit in fits], dtype=float)

    low = np.array([np.log(39.8107), 0, 0, 0, 0, 0, -1000])
    high = np.array([np.log(44.6684), 1, np.log(1000), 1, 2 * np.pi, np.log(100), 1000])

    def prior(cube: Floats) -> Floats:
        points: Floats = low + (high - low) * cube
        points[:, [0, 2, 5]] = np.exp(points[:, [0, 2, 5]])
        return points

    table = Table(
        "The evidence of eprv3.toml, in CPU time",
        "nautilus's form",
        "Steelyard",
        "nautilus",
        "Ratio",
    )
    # Its networks cost far more than this likelihood, so its default of four is its slowest form.
    for live, networks in ((1000, 0), (1000, 1)):
        start = time.process_time()
        sampler = nautilus.Sampler(
            prior,
            lambda points: np.array([likelihood(point) for point in points]),
            n_dim=7,
            n_live=live,
            n_networks=networks,
            periodic=np.array([1, 4]),
            vectorized=True,
            seed=1,
        )
        sampler.run(n_eff=10_000, discard_exploration=True)
        theirs = time.process_time() - start
        assert abs(sampler.log_z - found.mean()) < 0.1
        table.row(
            f"{live} live points, {networks} networks",
            f"{found.mean():.3f} +- {found.std(ddof=1):.3f} in {duration(ours)}",
            f"{sampler.log_z:.3f} in {duration(theirs)}",
            table.at_least(theirs / ours, 20),
        )
    return table.met and bool(np.abs(found + 441.596).max() < 0.04)


CASES: dict[str, Callable[[sy.Server], bool]] = {
    "k2_131": lambda server: race(server, k2_131),
    "k2_140": lambda server: race(server, k2_140),
    "evidence": evidence,
}


def main(names: list[str] | None = None) -> bool:
    return run_cases(CASES, names)


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else 1)
