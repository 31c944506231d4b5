"""The simulated table of each model in bench/hierarchy_files.

Seeds are fixed, so every run sees the same data.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray


def _groups(random: Generator, count: int, rows: int) -> NDArray[np.int64]:
    """Each group has at least one row."""
    return random.permutation(np.r_[np.arange(count), random.integers(count, size=rows - count)])


def slopes(random: Generator, members: int = 400) -> pd.DataFrame:
    g = _groups(random, members, 30 * members)
    x = random.normal(size=g.size)
    a, b = random.normal(1, 0.8, members), random.normal(-0.5, 0.4, members)
    return pd.DataFrame({"g": g, "x": x, "y": random.normal(a[g] + b[g] * x, 1)})


def latent(random: Generator, members: int = 1500) -> pd.DataFrame:
    u, v = random.normal(0.3, 1, members), random.normal(-0.2, 0.7, members)
    errors = {f"{name}_err": random.uniform(0.2, 0.5, members) for name in "xzy"}
    seen = {
        "x": random.normal(u, errors["x_err"]),
        "z": random.normal(v, errors["z_err"]),
        "y": random.normal(1 + 0.6 * u - 0.9 * v, np.hypot(errors["y_err"], 0.5)),
    }
    return pd.DataFrame({"id": np.arange(members), **seen, **errors})


def crossed(random: Generator) -> pd.DataFrame:
    subject, item = _groups(random, 1000, 12_000), _groups(random, 200, 12_000)
    x, w = random.normal(size=(2, subject.size))
    effects = random.normal(0, 0.5, 1000)[subject] + random.normal(0, 0.7, 200)[item]
    y = random.normal(2 + 0.3 * x - 0.2 * w + effects, 1)
    return pd.DataFrame({"subject": subject, "item": item, "x": x, "w": w, "y": y})


def answers(random: Generator) -> pd.DataFrame:
    person, item = (index.ravel() for index in np.indices((500, 30)))
    ability, difficulty = random.normal(size=500), random.normal(0.2, 1, 30)
    odds = np.exp(random.lognormal(0, 0.3, 30)[item] * (ability[person] - difficulty[item]))
    right = random.binomial(1, odds / (1 + odds))
    return pd.DataFrame({"person": person, "item": item, "right": right})


def cases(random: Generator) -> pd.DataFrame:
    area, year = (index.ravel() for index in np.indices((800, 8)))
    region, poverty = _groups(random, 40, 800), random.normal(size=800)
    risk = random.normal(random.normal(0.1, 0.3, 40)[region] + 0.2 * poverty, 0.25)
    expected = random.lognormal(2, 0.6, 800)[area]
    count = random.poisson(expected * np.exp(risk[area] - 0.03 * (year - 3.5)))
    of_area = {"region": region[area], "poverty": poverty[area], "expected": expected}
    return pd.DataFrame({"area": area, "year": year - 3.5, "count": count, **of_area})


def volatility(random: Generator) -> pd.DataFrame:
    h = np.full(500, -1.0)
    for t in range(1, h.size):
        h[t] = random.normal(-1 + 0.9 * (h[t - 1] + 1), 0.6)
    return pd.DataFrame({"t": np.arange(h.size), "gain": random.normal(0, np.exp(h / 2))})


def kinetics(random: Generator) -> pd.DataFrame:
    patient, sample = (index.ravel() for index in np.indices((120, 10)))
    t = np.array([0.25, 0.5, 1, 1.5, 2, 4, 6, 9, 12, 24])[sample]
    ka, ke, volume = np.exp(random.normal([0.4, -2.4, 3.4], [0.4, 0.25, 0.2], (120, 3)))[patient].T
    level = 300 / volume * ka / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t))
    return pd.DataFrame({"patient": patient, "t": t, "seen": random.lognormal(np.log(level), 0.12)})


def frailty(random: Generator) -> pd.DataFrame:
    plant = _groups(random, 150, 6000)
    load, heat = random.normal(size=(2, plant.size))
    hazard = np.exp(-1 + 0.5 * load + 0.25 * heat + random.normal(0, 0.5, 150)[plant])
    life, watched = (random.exponential(1 / hazard)) ** (1 / 1.4), random.uniform(1, 4, plant.size)
    seen = {"t": np.minimum(life, watched), "failed": 1 * (life < watched)}
    return pd.DataFrame({"plant": plant, "load": load, "heat": heat, **seen})


def table_of(simulate: Callable[[Generator], pd.DataFrame]) -> pd.DataFrame:
    return simulate(np.random.default_rng(1))
