"""Fits sound simulated models of every kind of term, and counts failures and cautions."""

import math
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

import steelyard as sy

FITS = 1000
MOST_FAILED = 0.003
MOST_CAUTIONED = 0.05

Spec = dict[str, Any]
Rng = np.random.Generator


def drawn(rng: Rng, rows: int, *columns: str, **more: str) -> Spec:
    return {"simulate": rows, "seed": int(rng.integers(2**31)), "columns": list(columns), **more}


def size(rng: Rng, least: int, most: int) -> int:
    return round(math.pow(most / least, rng.uniform()) * least)


def model(tables: Spec, parameters: Spec, **term: Any) -> Spec:
    return {"tables": tables, "parameters": parameters, "terms": {"t": {"data": "d", **term}}}


LINE = {"a": "normal(0, 5)", "b": "normal(0, 5)"}
POPULATION = {"mu": "uniform(-2, 2)", "sg": "uniform(0.3, 3)"}
NORMAL = "normal_lpdf(x, mu, sg)"


def rows_normal(rng: Rng) -> Spec:
    data = drawn(rng, size(rng, 3, 5000), "x ~ uniform(-2, 2)", "y ~ normal(1 + x / 2, 0.3)")
    density = "normal_lpdf(y, a + b * x, 0.3)"
    return model({"d": data}, LINE, kind="rows", log_density=density)


def rows_robust(rng: Rng) -> Spec:
    data = drawn(rng, size(rng, 30, 1000), "x ~ uniform(-2, 2)", "y ~ student_t(4, 1 + x, 0.5)")
    density = "student_t_lpdf(y, 4, a + b * x, s)"
    return model({"d": data}, {**LINE, "s": "log_normal(0, 1)"}, kind="rows", log_density=density)


def rows_counts(rng: Rng) -> Spec:
    draw = f"k ~ poisson(exp({rng.uniform(-1, 4)} + x / 2))"
    data = drawn(rng, size(rng, 50, 1000), "x ~ uniform(-2, 2)", draw)
    return model({"d": data}, LINE, kind="rows", log_density="poisson_lpdf(k, exp(a + b * x))")


def rows_groups(rng: Rng) -> Spec:
    groups = size(rng, 3, 20)
    data = drawn(rng, 3 * groups, "g = floor(row / 3)", "y ~ normal(sin(7 * g), 0.5)")
    parameters = {"m": {"prior": "normal(0, 1)", "by": "g"}}
    return model({"d": data}, parameters, kind="rows", log_density="normal_lpdf(y, m[g], 0.5)")


def gaussian_diagonal(rng: Rng) -> Spec:
    columns = ["z ~ uniform(0.02, 1)", "e ~ uniform(0.1, 0.2)", "m ~ normal(distmod(z, 0.3), e)"]
    tables = {"d": drawn(rng, size(rng, 200, 2000), *columns)}
    parameters = {"om": "uniform(0, 1)", "M": "uniform(-1, 1)"}
    mean = "M + distmod(z, om)"
    return model(tables, parameters, kind="gaussian", y="m", mean=mean, variance="e^2")


def gaussian_process(rng: Rng) -> Spec:
    t = np.sort(rng.uniform(0, 100, size(rng, 40, 150)))
    lag = np.abs(t - t[:, None]) / 3
    kernel, values = [("matern12(3)", np.exp(-lag)), ("exp_squared(3)", np.exp(-(lag**2) / 2))][
        rng.integers(2)
    ]
    y = rng.multivariate_normal(1 + 0 * t, values + 0.09 * np.eye(len(t)))
    parameters = {"a": "normal(0, 5)", "s": "log_normal(0, 1)"}
    term = {"x": ["t"], "y": "y", "mean": "a", "variance": "0.09", "kernel": f"s^2 * {kernel}"}
    return model({"d": {"t": t, "y": y}}, parameters, kind="gaussian", **term)


def selected(rng: Rng, least: int) -> Spec:
    rows = size(rng, least, 500)
    rest = ["n ~ normal(0, 0.5)", "y ~ uniform(0, 1)"]
    return {
        "d": drawn(rng, rows, "x ~ normal(0, 1)", *rest, where="x + n < 1.5"),
        "b": drawn(rng, 50 * rows, "x ~ normal(0, 1.5)", *rest, where="x + n < 1.5"),
    }


BANK = {"bank": "b", "log_density": NORMAL, "log_proposal": "normal_lpdf(x, 0, 1.5)"}


def unbinned(rng: Rng) -> Spec:
    strata = [{"on": "y", "edges": [0, 0.3, 1]}] if rng.integers(2) else []
    # The second is of a value that was not itself drawn.
    density = str(rng.choice([NORMAL, "normal_lpdf(2 * x, 2 * mu, 2 * sg)"]))
    term = {**BANK, "log_density": density}
    return model(selected(rng, 80), POPULATION, kind="unbinned", strata=strata, **term)


def binned(rng: Rng) -> Spec:
    axes = [{"on": "x + n", "min": -4.5, "max": 1.5, "bins": size(rng, 6, 30)}]
    axes += [{"on": "y", "min": 0, "max": 1, "bins": 4}] * int(rng.integers(2))
    strata = [{"on": "floor(40 * y) - 10 * floor(4 * y)"}] * int(rng.integers(2))
    statistic = str(rng.choice(["effective", "poisson", "barlow_beeston"]))
    return model(
        selected(rng, 200),
        POPULATION,
        kind="binned",
        axes=axes,
        strata=strata,
        statistic=statistic,
        **BANK,
    )


def components(rng: Rng) -> Spec:
    rows = size(rng, 300, 1000)
    columns = ["peak ~ bernoulli(0.3)", "u ~ normal(5, 0.7)", "v ~ uniform(0, 10)"]
    tables = {
        "d": drawn(rng, int(rng.poisson(rows)), *columns, "x = if(peak, u, v)"),
        "signal": drawn(rng, 10_000, "x ~ normal(5, 1)"),
        "background": drawn(rng, 20_000, "x ~ uniform(0, 10)"),
    }
    parts = {
        "signal": {
            "bank": "signal",
            "log_density": "log(s) + normal_lpdf(x, 5, 0.7)",
            "log_proposal": "log(10000) + normal_lpdf(x, 5, 1)",
        },
        "background": {"bank": "background", "log_density": "log(b)", "log_proposal": "log(20000)"},
    }
    parameters = {"s": "uniform(0, 2000)", "b": "uniform(0, 2000)"}
    axes = [{"on": "x", "min": 0, "max": 10, "bins": 25}]
    return model(tables, parameters, kind="binned", normalize="none", axes=axes, components=parts)


def events(rng: Rng) -> Spec:
    count = size(rng, 40, 80)
    seen = rng.normal(0, np.hypot(1, 0.3), count)
    samples = {
        "event": np.repeat(np.arange(count), 100),
        "x": rng.normal(np.repeat(seen, 100), 0.3),
    }
    tables = {"d": samples, "b": drawn(rng, 3 * count**2, "x ~ normal(0, 1.5)")}
    return model(tables, POPULATION, kind="unbinned", event="event", log_sample_prior="0", **BANK)


KINDS: list[Callable[[Rng], Spec]] = [
    rows_normal,
    rows_robust,
    rows_counts,
    rows_groups,
    gaussian_diagonal,
    gaussian_process,
    unbinned,
    binned,
    components,
    events,
]


def main(fits: int = FITS) -> bool:
    warnings.simplefilter("ignore", sy.FailedChecksWarning)
    warnings.simplefilter("ignore", sy.CautionWarning)
    failed: Counter[str] = Counter()
    cautioned: Counter[str] = Counter()
    with sy.connect() as server:
        for number in range(fits):
            kind = KINDS[number % len(KINDS)]
            spec = kind(np.random.default_rng(number))
            summary = server.model(spec).fit(seed=number, progress=False).summary
            failed[kind.__name__] += not summary.ok
            cautioned[kind.__name__] += bool(summary.cautions)
            for remark in [*summary.problems, *summary.cautions]:
                print(f"{number}, {kind.__name__}: {remark}", file=sys.stderr)
    print("| Model | Failed | With a caution |\n|---|---|---|")
    for name in failed:
        print(f"| {name} | {failed[name]} | {cautioned[name]} |")
    print(f"| All {fits} | {failed.total()} | {cautioned.total()} |")
    return failed.total() <= MOST_FAILED * fits and cautioned.total() <= MOST_CAUTIONED * fits
