"""The astronomical models, each in the other libraries too."""

from collections.abc import Callable
from typing import Any

import batman
import camb
import jax.numpy as jnp
import numpy as np
import radvel
import tomllib
from jaxoplanet.core import kepler, limb_dark

from bench.contenders import Floats, Likelihood, Problem
from bench.harness import ROOT

Curve = Callable[[Any], Any]


def least_squares(
    formula: str,
    t: Floats,
    point: dict[str, float],
    noise: float,
    plain: dict[str, Curve],
    traced: Curve,
) -> Problem:
    """The sum of squares of a curve against noisy data, which is the least that a fit asks."""
    truth = np.asarray(traced(np.array(list(point.values()))))
    y = truth + noise * np.random.default_rng(1).normal(size=t.size)

    def likelihood(curve: Curve) -> Likelihood:
        def of(p: Any) -> Any:
            residuals = y - curve(p)
            return -0.5 / noise**2 * (residuals @ residuals)

        return of

    term = {"kind": "rows", "data": "data", "log_density": f"-0.5 * ((y - {formula}) / {noise})^2"}
    model = {
        "tables": {"data": {"t": t, "y": y}},
        "parameters": dict.fromkeys(point, "flat()"),
        "terms": {"star": term},
    }
    values = {name: likelihood(curve) for name, curve in plain.items()}
    # The peers' light curves are approximate, and residuals near the best fit magnify that.
    return Problem(
        model, point, {"jaxoplanet": likelihood(traced)}, values, tolerances=(1e-4, 1e-2)
    )


def velocities(rows: int) -> Problem:
    t = np.sort(np.random.default_rng(0).uniform(0, 1000, rows))

    def with_radvel(p: Floats) -> Any:
        period, tc, k, e, w = p
        periastron = radvel.orbit.timetrans_to_timeperi(tc, period, e, w)
        return radvel.kepler.rv_drive(t, [period, periastron, e, w, k], use_c_kepler_solver=True)

    def with_jaxoplanet(p: Any) -> Any:
        period, tc, k, e, w = p
        anomaly = jnp.arctan2(jnp.sqrt(1 - e * e) * jnp.cos(w), e + jnp.sin(w))
        mean = (t - tc) * (2 * np.pi / period) + (anomaly - e * jnp.sin(anomaly))
        sin_f, cos_f = kepler(mean, e)
        return k * ((cos_f + e) * jnp.cos(w) - sin_f * jnp.sin(w))

    point = {"period": 11.0, "tc": 3.0, "k": 5.0, "e": 0.3, "w": 2.0}
    formula = "kepler_rv(t, period, tc, k, e, w)"
    return least_squares(formula, t, point, 1.0, {"RadVel": with_radvel}, with_jaxoplanet)


def light_curve(rows: int, days: float) -> Problem:
    """A hot Jupiter whose transits last 0.13 days, watched for `days` about one of them."""
    t = 1 + np.linspace(-days / 2, days / 2, rows)
    planet = batman.TransitParams()
    planet.ecc, planet.w, planet.limb_dark = 0.0, 90.0, "quadratic"

    def planet_at(p: Any) -> Any:
        planet.per, planet.t0, planet.rp, planet.a, b, *planet.u = p
        planet.inc = np.degrees(np.arccos(b / planet.a))
        return planet

    point = {"period": 3.5, "tc": 1.0, "radius": 0.1, "a": 9.0, "b": 0.3, "u1": 0.4, "u2": 0.25}
    prepared = batman.TransitModel(planet_at(list(point.values())), t)

    def with_batman(p: Floats) -> Any:
        # It keeps the orbit of an unchanged point, which a sampler never repeats.
        prepared.t0 = None
        return prepared.light_curve(planet_at(p))

    def with_jaxoplanet(p: Any) -> Any:
        period, tc, radius, a, b = p[:5]
        cosine = jnp.cos((t - tc) * (2 * np.pi / period))
        z = jnp.sqrt(a * a - (a * a - b * b) * cosine**2)
        # A quarter of its default order, which is quicker and as accurate as batman.
        return 1 + jnp.where(cosine > 0, limb_dark.light_curve(p[5:], z, radius, order=10), 0)

    formula = "transit(t, period, tc, radius, a, b, u1, u2)"
    return least_squares(formula, t, point, 1e-3, {"batman": with_batman}, with_jaxoplanet)


def bao_and_cmb() -> Problem:
    folder = ROOT / "examples/dark_energy"
    z, measured = np.loadtxt(folder / "desi_dr2.txt", usecols=(0, 1), unpack=True)
    quantity = np.genfromtxt(folder / "desi_dr2.txt", usecols=[2], dtype=str)
    covariance = np.zeros((16, 16))
    covariance[:13, :13] = np.loadtxt(folder / "desi_dr2_covariance.txt")
    covariance[13:, 13:] = [
        [6.6209942e-12, 1.24442058e-10, -1.19287532e-09],
        [1.24442058e-10, 2.13441666e-08, -9.40008323e-08],
        [-1.19287532e-09, -9.40008323e-08, 1.48841714e-06],
    ]
    measured = np.append(measured, [0.01041027, 0.02223208, 0.14207901])
    precision, constant = np.linalg.inv(covariance), np.linalg.slogdet(2 * np.pi * covariance)[1]
    settings = camb.set_params(H0=67, mnu=0.06, nnu=3.044, dark_energy_model="ppf")
    settings.WantCls = False

    def with_camb(p: Floats) -> Any:
        h0, omega_b, omega_bc, w0, wa = p
        settings.set_cosmology(H0=h0, ombh2=omega_b, omch2=omega_bc - omega_b, mnu=0.06, nnu=3.044)
        settings.DarkEnergy.set_params(w0, wa)
        background = camb.get_background(settings)
        derived = background.get_derived_params()
        across = background.comoving_radial_distance(z) / derived["rdrag"]
        along = 299792.458 / background.hubble_parameter(z) / derived["rdrag"]
        kinds = [quantity == "DM_over_rs", quantity == "DH_over_rs"]
        bao = np.select(kinds, [across, along], np.cbrt(z * across**2 * along))
        residuals = measured - np.append(bao, [derived["thetastar"] / 100, omega_b, omega_bc])
        return -0.5 * (residuals @ precision @ residuals + constant)

    model = tomllib.loads((folder / "bao_cmb.toml").read_text())
    model["tables"]["bao"]["file"] = str(folder / "desi_dr2.txt")
    model["tables"]["bao_cov"]["matrix"] = str(folder / "desi_dr2_covariance.txt")
    point = {"h0": 63.7, "omega_b": 0.02223, "omega_bc": 0.1421, "w0": -0.43, "wa": -1.7}
    return Problem(model, point, {}, {"CAMB": with_camb}, tolerances=(3e-3, 0))
