"""Whether "OK" can be believed: fits of random and real problems, beside answers found otherwise.

`python -m bench.verdicts NAME COUNT [FIRST]` runs one kind, on COUNT seeds from FIRST.
"""

import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import tomllib

import steelyard as sy
from bench.harness import SHARED

# Fits one problem, and returns the fit and what is wrong with it, if anything.
Case = Callable[[sy.Server, int], tuple[sy.Fit, str]]


def misses(**checks: tuple[float | None, float, float]) -> str:
    """Each check is (found, known, tolerance)."""
    return ", ".join(
        f"{name} {found} for {known:.5g}"
        for name, (found, known, tolerance) in checks.items()
        if found is None or not abs(found - known) <= tolerance
    )


def evidence(fit: sy.Fit, known: float, slack: float) -> dict[str, tuple[float, float, float]]:
    """An evidence that is left unset is not wrong."""
    if fit.log_evidence is None or fit.log_evidence_error is None:
        return {}
    return {"log_evidence": (fit.log_evidence, known, slack + 4 * fit.log_evidence_error)}


def sinusoid(server: sy.Server, seed: int) -> tuple[sy.Fit, str]:
    """The amplitudes are integrated out exactly, on a fine grid of frequencies."""
    rng = np.random.default_rng(seed)
    t = np.sort(rng.uniform(0, 100, rng.integers(20, 60)))
    angle = 2 * np.pi * t / np.exp(rng.uniform(np.log(1.05), np.log(60))) + rng.uniform(0, 7)
    y = rng.uniform(1, 4) * np.sin(angle) + rng.normal(size=len(t))
    frequency = np.linspace(0.01, 1, 30_000)
    s, c = (f(2 * np.pi * np.outer(frequency, t)) for f in (np.sin, np.cos))
    ss, cc, sc = (s * s).sum(1) + 0.01, (c * c).sum(1) + 0.01, (s * c).sum(1)
    sy_, cy, det = s @ y, c @ y, ss * cc - sc**2
    log_p = (cc * sy_**2 - 2 * sc * sy_ * cy + ss * cy**2) / det / 2 - np.log(det * 1e4) / 2
    log_p += np.log((frequency[1] - frequency[0]) / frequency**2 / 99)
    log_z = np.logaddexp.reduce(log_p)

    density = "normal_lpdf(y, A * sin(2*pi*t/P) + B * cos(2*pi*t/P), 1)"
    fit = server.model(
        {
            "tables": {"d": {"t": t, "y": y}},
            "parameters": {"P": "uniform(1, 100)", "A": "normal(0, 10)", "B": "normal(0, 10)"},
            "terms": {"t": {"kind": "rows", "data": "d", "log_density": density}},
        }
    ).fit(seed=seed, progress=False)
    drawn = np.sort(1 / fit.draws["P"].ravel())
    edges = frequency + (frequency[1] - frequency[0]) / 2
    gap = np.abs(np.searchsorted(drawn, edges) / len(drawn) - np.cumsum(np.exp(log_p - log_z)))
    known = log_z - (y @ y + len(y) * np.log(2 * np.pi)) / 2
    return fit, misses(distribution=(gap.max(), 0, 0.06), **evidence(fit, known, 0.02))


def mixture(server: sy.Server, seed: int) -> tuple[sy.Fit, str]:
    """Two to four normals in up to ten dimensions, whose widths differ up to threefold."""
    rng = np.random.default_rng(seed)
    size, count = rng.integers(1, 11), rng.integers(2, 5)
    shares = 0.05 + (1 - 0.05 * count) * rng.dirichlet(np.ones(count))
    means = rng.uniform(-7, 7, (count, size))
    sds = 0.2 * 3 ** rng.uniform(0, 1, (count, 1)) * rng.uniform(0.8, 1.25, (count, size))
    density = ""
    for share, mean, sd in zip(shares, means, sds, strict=True):
        factors = [f"normal_lpdf(x{i}, {mean[i]}, {sd[i]})" for i in range(size)]
        part = " + ".join([f"log({share})", *factors])
        density = f"logaddexp({density}, {part})" if density else part
    fit = server.model(
        {
            "parameters": {f"x{i}": "uniform(-10, 10)" for i in range(size)},
            "terms": {"t": {"kind": "rows", "log_density": density}},
        }
    ).fit(seed=seed, progress=False)
    draws = np.stack([fit.draws[f"x{i}"].ravel() for i in range(size)], axis=1)
    log_parts = np.log(shares) - (((draws[:, None] - means) / sds) ** 2 / 2 + np.log(sds)).sum(2)
    found = np.exp(log_parts - np.logaddexp.reduce(log_parts, axis=1)[:, None]).mean(0)
    gap = np.abs(found - shares).max()
    wrong = misses(share_gap=(gap, 0, 0.045), **evidence(fit, -size * np.log(20), 0.005))
    return fit, wrong and f"{wrong}; {size} dimensions, widths {sds.mean(1).round(2)}"


def shared_model(name: str, **changes: Any) -> dict[str, Any]:
    text = (SHARED / name).read_text().replace('"../data', f'"{SHARED}/data')
    return tomllib.loads(text) | changes


def dark_energy(om: tuple[float, float], tail: float, log_z: float, **changes: Any) -> Case:
    def case(server: sy.Server, seed: int) -> tuple[sy.Fit, str]:
        model = server.model(shared_model("models/desi_union3.toml", **changes))
        fit = model.fit(seed=seed, progress=False)
        found = fit.parameters
        return fit, misses(
            om=(found["om"].mean, om[0], 0.15 * om[1]),
            sd_om=(found["om"].sd, om[1], 0.1 * om[1]),
            w0=(found["w0"].mean, -0.696, 0.15 * 0.112),
            sd_w0=(found["w0"].sd, 0.112, 0.0112),
            tail=((fit.draws["om"] < 0.25).mean(), tail, min(0.004, tail / 2)),
            log_evidence=(fit.log_evidence, log_z, 0.07),
        )

    return case


def dark_energy_of_pantheon(server: sy.Server, seed: int) -> tuple[sy.Fit, str]:
    """Most of this posterior lies along the curve that is only a tail with Union3."""
    spec = shared_model("models/desi_union3.toml")
    spec["tables"]["supernovae"] = f"{SHARED}/data/pantheon/lcparam_DS17f.txt"
    spec["tables"]["sn_cov"] = {"matrix": f"{SHARED}/data/pantheon/sys_DS17f.txt"}
    spec["terms"]["supernovae"]["variance"] = "dmb^2"
    spec["parameters"]["M"] = "uniform(-21, -17)"
    return server.model(spec).fit(seed=seed, progress=False), ""


def thin_tail(server: sy.Server, seed: int) -> tuple[sy.Fit, str]:
    """Towards large x the other parameters bend and narrow, which leaves its marginal alone."""
    rng = np.random.default_rng(seed)
    share, thinning, others = rng.uniform(0.008, 0.04), rng.uniform(3, 30), rng.integers(1, 6)
    density = (
        f"logaddexp(log1p(-{share}) + normal_lpdf(x, 0, 1), log({share}) + normal_lpdf(x, 4, 3))"
    )
    for i, bend in enumerate(rng.normal(0, 0.4, others)):
        density += f" + normal_lpdf(y{i}, {bend} * out * x, {thinning if i == 0 else 1}^-out)"
    # Every other problem has a second mode, which holds a fifth.
    second = 0.2 * (seed % 2)
    if second:
        apart = ["normal_lpdf(x, -15, 1)", *(f"normal_lpdf(y{i}, 0, 1)" for i in range(others))]
        density = f"logaddexp(log1p(-{second}) + {density}, log({second}) + {' + '.join(apart)})"
    fit = server.model(
        {
            "parameters": dict.fromkeys(
                ["x", *(f"y{i}" for i in range(others))], "uniform(-30, 30)"
            ),
            "define": {"out": "1 / (1 + exp(-2 * (x - 3)))"},
            "terms": {"t": {"kind": "rows", "log_density": density}},
        }
    ).fit(seed=seed, progress=False)
    sd, x = np.sqrt(1 + 24 * share - 16 * share**2), fit.draws["x"][fit.draws["x"] > -10]
    return fit, misses(
        sd=(x.std(), sd, 0.1 * sd),
        tail=((x > 4).mean(), share / 2, share / 4),
        **evidence(fit, -(1 + others) * np.log(60), 0.005),
    )


def cosmological_constant(server: sy.Server, seed: int) -> tuple[sy.Fit, str]:
    model = server.model(SHARED / "models/desi_union3.toml", fixed={"w0": -1, "wa": 0})
    fit = model.fit(seed=seed, progress=False)
    return fit, misses(log_evidence=(fit.log_evidence, 27.515, 0.07))


def eggbox(server: sy.Server, seed: int) -> tuple[sy.Fit, str]:
    fit = server.model(
        {
            "parameters": {"x": "uniform(0, 10 * pi)", "y": "uniform(0, 10 * pi)"},
            "terms": {"t": {"kind": "rows", "log_density": "(2 + cos(x / 2) * cos(y / 2))^5"}},
        }
    ).fit(seed=seed, progress=False)
    return fit, misses(modes=(len(fit.modes), 18, 0), log_z=(fit.log_evidence, 235.856, 0.05))


def planet_evidence(server: sy.Server, seed: int) -> tuple[sy.Fit, str]:
    fit = server.model(SHARED / "models/eprv3.toml").fit(seed=seed, evidence=0.01, progress=False)
    return fit, misses(log_evidence=(fit.log_evidence, -441.596, 0.035))


def no_planet_evidence(server: sy.Server, seed: int) -> tuple[sy.Fit, str]:
    """Without its planet the model misfits, as it should."""
    spec = shared_model("models/eprv3.toml")
    spec["terms"]["star"]["accept"] = ["misfit"]
    model = server.model(spec, fixed={"k_plus_1": 1})
    fit = model.fit(seed=seed, evidence=0.01, progress=False)
    return fit, misses(log_evidence=(fit.log_evidence, -488.096, 0.035))


def planet_period(server: sy.Server, seed: int) -> tuple[sy.Fit, str]:
    model = server.model(SHARED / "models/hd164922.toml")
    fit = model.fit(seed=seed, progress=False)
    found = fit.parameters
    return fit, misses(
        optimum=(model.optimize(seed=seed).parameters["period_c"].value, 75.7, 0.1),
        period_c=(found["period_c"].median, 75.7, 0.1),
        amp_b=(found["amp_b"].mean, 7.22, 0.15 * 0.25),
        amp_c=(found["amp_c"].mean, 2.23, 0.15 * 0.33),
    )


# Each with its usual number of seeds.
CASES: dict[str, tuple[Case, int]] = {
    "sinusoid": (sinusoid, 200),
    "mixture": (mixture, 200),
    "eggbox": (eggbox, 20),
    "dark_energy": (dark_energy((0.327, 0.030), 0.0136, 27.76), 20),
    "dark_energy_cut": (dark_energy((0.329, 0.019), 0.0049, 28.0, require=["w0 + wa < 0"]), 20),
    "dark_energy_of_pantheon": (dark_energy_of_pantheon, 10),
    "thin_tail": (thin_tail, 100),
    "cosmological_constant": (cosmological_constant, 100),
    "planet_evidence": (planet_evidence, 10),
    "no_planet_evidence": (no_planet_evidence, 10),
    "planet_period": (planet_period, 10),
}


def run(server: sy.Server, name: str, seeds: range) -> bool:
    """Passes if none is OK and wrong, and 95% are OK and right."""
    outcomes: Counter[str] = Counter()
    evidences = []
    start = time.perf_counter()
    for seed in seeds:
        fit, wrong = CASES[name][0](server, seed)
        outcomes["failed" if not fit.ok else "wrong" if wrong else "right"] += 1
        outcomes["cautioned"] += bool(fit.cautions)
        outcomes["evaluations"] += fit.summary.gradient_evaluations + fit.summary.value_evaluations
        if wrong or not fit.ok:
            print(f"  seed {seed}: {wrong}", *fit.problems[:1], flush=True)
        if fit.log_evidence is not None:
            evidences.append((fit.log_evidence, fit.log_evidence_error))
    print(
        f"{name}: of {len(seeds)}, {outcomes['right']} OK and right, {outcomes['wrong']} OK and "
        f"wrong, {outcomes['failed']} failed; {outcomes['cautioned']} with a caution; "
        f"{outcomes['evaluations'] // len(seeds):,} evaluations and "
        f"{(time.perf_counter() - start) / len(seeds):.2f} s each"
    )
    if len(evidences) > 1 and name not in ("sinusoid", "mixture", "thin_tail"):
        values, errors = np.array(evidences).T
        print(
            f"  ln Z {values.mean():.3f}, with a scatter of {values.std(ddof=1):.4f} and a quoted "
            f"error of {np.sqrt((errors**2).mean()):.4f}, from {len(values)} fits"
        )
    return outcomes["wrong"] == 0 and outcomes["right"] >= 0.95 * len(seeds)


def main() -> bool:
    warnings.simplefilter("ignore", UserWarning)
    with sy.connect() as server:
        return all([run(server, name, range(count)) for name, (_, count) in CASES.items()])


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    first = int(sys.argv[3]) if len(sys.argv) > 3 else 0
    with sy.connect(threads=1) as private:
        sys.exit(not run(private, sys.argv[1], range(first, first + int(sys.argv[2]))))
