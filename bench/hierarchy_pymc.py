"""The hierarchies in PyMC, for nutpie. Each function fills the model that is open."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt


def slopes(data: pd.DataFrame) -> None:
    g, x, y = (data[name].to_numpy() for name in "gxy")
    a, b = (
        pm.Normal(
            name, pm.Normal(f"mean_{name}", 0, 5), pm.HalfNormal(f"sd_{name}", 2), shape=len(set(g))
        )
        for name in "ab"
    )
    pm.Normal("y", a[g] + b[g] * x, pm.HalfNormal("sigma", 2), observed=y)


def latent(data: pd.DataFrame) -> None:
    mean = pm.Normal("level", 0, 5)
    for name, seen in ("ux", "vz"):
        centre, sd = pm.Normal(f"mean_{name}", 0, 5), pm.HalfNormal(f"sd_{name}", 2)
        true = pm.Normal(name, centre, sd, shape=len(data))
        pm.Normal(seen, true, data[f"{seen}_err"].to_numpy(), observed=data[seen].to_numpy())
        mean += pm.Normal(f"slope_{name}", 0, 5) * true
    spread = pt.sqrt(data["y_err"].to_numpy() ** 2 + pm.HalfNormal("scatter", 2) ** 2)
    pm.Normal("y", mean, spread, observed=data["y"].to_numpy())


def crossed(data: pd.DataFrame) -> None:
    mean = pm.Normal("level", 0, 5)
    for name in "xw":
        mean += pm.Normal(f"slope_{name}", 0, 5) * data[name].to_numpy()
    for name in ("subject", "item"):
        index = data[name].to_numpy()
        z = pm.Normal(f"z_{name}", 0, 1, shape=len(set(index)))
        mean += (pm.HalfNormal(f"sd_{name}", 2) * z)[index]
    pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=data["y"].to_numpy())


def pantheon_latent(data: pd.DataFrame) -> None:
    """The distance is a 12-point Gauss-Legendre sum at 16 Chebyshev nodes, then interpolated."""
    d = {name: data[name].to_numpy() for name in data.columns}
    z, survey = d["zHD"], np.select([d["IDSURVEY"] == n for n in (1, 4, 15)], [1, 2, 3], 0)
    om = pm.Uniform("om", 0.05, 0.6)
    alpha, beta = pm.Uniform("alpha", 0, 0.3), pm.Uniform("beta", 1.5, 4.5)
    sigma = pm.Uniform("sigma", 0.03, 0.3, shape=4)[survey]
    mean_x, mean_c = pm.Normal("mean_x", 0, 1, shape=4), pm.Normal("mean_c", 0, 0.1, shape=4)
    sd_x, sd_c = pm.LogNormal("sd_x", 0, 0.5, shape=4), pm.LogNormal("sd_c", -2.5, 0.5, shape=4)
    x = pm.Normal("true_x", mean_x[survey], sd_x[survey])
    c = pm.Normal("true_c", mean_c[survey], sd_c[survey])

    chebyshev = np.polynomial.chebyshev
    nodes = chebyshev.chebpts1(16)
    from_nodes = chebyshev.chebvander(2 * z / z.max() - 1, 15) @ np.linalg.inv(
        chebyshev.chebvander(nodes, 15)
    )
    places, weights = np.polynomial.legendre.leggauss(12)
    growth = (1 + np.outer((nodes + 1) / 2 * z.max(), (places + 1) / 2)) ** 3 - 1
    log_ratio = pt.log10((weights / 2 / pt.sqrt(1 + om * growth)).sum(axis=1))
    modulus = 25 + 5 * np.log10(299792.458 / 70 * z * (1 + z)) + 5 * pt.dot(from_nodes, log_ratio)
    host = (d["HOST_LOGMASS"] > 10) - 0.5
    mu = pm.Normal("M", -19.3, 0.3) + modulus - pm.Normal("step", 0, 0.1) * host
    var_m = d["mBERR"] ** 2 + (0.055 * z) ** 2 + (5 / np.log(10) * 0.00083 / z) ** 2 + sigma**2

    # The three measurements, each given those before it.
    k = -2.5 / (np.log(10) * d["x0"])
    c_on_x, m_on_x = d["COV_x1_c"] / d["x1ERR"] ** 2, k * d["COV_x1_x0"] / d["x1ERR"] ** 2
    var_c = d["cERR"] ** 2 - c_on_x * d["COV_x1_c"]
    m_on_c = (k * d["COV_c_x0"] - m_on_x * d["COV_x1_c"]) / var_c
    pm.Normal("x1", x, d["x1ERR"], observed=d["x1"])
    mean_of_c = c + c_on_x * (d["x1"] - x)
    pm.Normal("c", mean_of_c, np.sqrt(var_c), observed=d["c"])
    mean = mu - alpha * x + beta * c + m_on_x * (d["x1"] - x) + m_on_c * (d["c"] - mean_of_c)
    explained = (m_on_x * d["x1ERR"]) ** 2 + m_on_c**2 * var_c
    pm.Normal("mB", mean, pt.sqrt(var_m - explained), observed=d["mB"])

    width = np.array([0.7, 0.35, 0.35, 0.35]) ** 2 + (alpha * sd_x) ** 2 + (beta * sd_c) ** 2
    seen = mu + (beta * mean_c - alpha * mean_x)[survey]
    excess = (seen - np.array([18.5, 22.1, 24.5, 22.4])[survey]) / pt.sqrt(
        2 * (width[survey] + var_m)
    )
    # PyMC's own logcdf takes erfcx, which JAX lacks.
    pm.Potential("selection", -pt.log(pt.erfc(excess) / 2).sum())


def answers(data: pd.DataFrame) -> None:
    """Everyone answers every item, so the answers are a matrix, and need no gather."""
    right = data.pivot(index="person", columns="item", values="right").to_numpy()
    people, items = right.shape
    ability = pm.Normal("ability", 0, 1, shape=people)
    centre, spread = pm.Normal("centre", 0, 2), pm.HalfNormal("spread", 2)
    difficulty = pm.Normal("difficulty", centre, spread, shape=items)
    log_odds = pm.LogNormal("sharpness", 0, 0.5, shape=items) * (ability[:, None] - difficulty)
    pm.Potential("right", -pt.log(1 + pt.exp((1.0 - 2 * right) * log_odds)).sum())


def cases(data: pd.DataFrame) -> None:
    areas = data.drop_duplicates("area")
    region, poverty = areas["region"].to_numpy(), areas["poverty"].to_numpy()
    level, sd_region = pm.Normal("level", 0, 2), pm.HalfNormal("sd_region", 1)
    of_region = pm.Normal("of_region", level, sd_region, shape=len(set(region)))
    mean = of_region[region] + pm.Normal("slope", 0, 1) * poverty
    risk = pm.Normal("risk", mean, pm.HalfNormal("sd_area", 1))
    log_rate = risk[data["area"].to_numpy()] + pm.Normal("trend", 0, 1) * data["year"].to_numpy()
    expected = data["expected"].to_numpy() * pt.exp(log_rate)
    pm.Poisson("count", expected, observed=data["count"].to_numpy())


def volatility(data: pd.DataFrame) -> None:
    level, memory = pm.Normal("level", 0, 5), pm.Uniform("memory", 0, 1)
    shock, h = pm.HalfNormal("shock", 1), pm.Flat("h", shape=len(data))
    first = pm.logp(pm.Normal.dist(level, shock / pt.sqrt(1 - memory**2)), h[0])
    rest = pm.logp(pm.Normal.dist(level + memory * (h[:-1] - level), shock), h[1:])
    pm.Potential("path", first + rest.sum())
    pm.Normal("gain", 0, pt.exp(h / 2), observed=data["gain"].to_numpy())


def kinetics(data: pd.DataFrame) -> None:
    patient, t = data["patient"].to_numpy(), data["t"].to_numpy()

    def log_of(name: str, centre: float) -> pt.TensorVariable:
        mean, sd = pm.Normal(f"mean_{name}", centre, 0.5), pm.HalfNormal(f"sd_{name}", 0.5)
        return pm.Normal(f"log_{name}", mean, sd, shape=len(set(patient)))

    ka, ke = (pt.exp(log_of(name, centre))[patient] for name, centre in (("ka", 0.0), ("ke", -2.5)))
    level = pt.log(300 * ka / (ka - ke) * (pt.exp(-ke * t) - pt.exp(-ka * t)))
    mean = level - log_of("v", 3.5)[patient]
    pm.LogNormal("seen", mean, pm.HalfNormal("noise", 0.5), observed=data["seen"].to_numpy())


def frailty(data: pd.DataFrame) -> None:
    plant, failed, log_t = data["plant"].to_numpy(), data["failed"].to_numpy(), np.log(data["t"])
    level, spread = pm.Normal("level", 0, 3), pm.HalfNormal("spread", 1)
    log_hazard = pm.Normal("of_plant", level, spread, shape=len(set(plant)))[plant]
    for name in ("load", "heat"):
        log_hazard += pm.Normal(f"by_{name}", 0, 1) * data[name].to_numpy()
    shape = pm.LogNormal("shape", 0, 0.5)
    log_total = log_hazard + shape * log_t.to_numpy()
    pm.Potential("lives", (failed * (log_total + pt.log(shape)) - pt.exp(log_total)).sum())
