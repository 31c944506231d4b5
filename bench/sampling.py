"""Whole fits beside other samplers, by the lesser of bulk and tail ESS for each CPU second.

A score is of five seeds or more, on one core. Warm-up and all of Steelyard's default checks are
counted, and peers' compiling is not. Each peer is tried with each of its metrics and several
warm-ups, and its best is scored. `python -m bench.sampling CASE...` runs some of the cases alone.

CmdStan is found through $CMDSTAN: install conda-forge's `cmdstan`, and activate its environment.
"""

import statistics
import sys
import time
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import steelyard as sy
from bench import sampling_peers as peers
from bench.effective_draws import (
    Sampler,
    Yield,
    least_ess,
    measure,
    measure_best,
    steelyard_sampler,
)
from bench.harness import ROOT, SHARED, Table, cores, duration, time_together

# The model in bench/posteriors, and its data.
POSTERIORS = {
    "eight_schools": "eight_schools",
    "gp_regr": "gp_pois_regr",
    "kidiq": "kidiq",
    "earnings": "earnings",
    "sblrc": "sblrc",
    "kilpisjarvi": "kilpisjarvi_mod",
    "gauss_mix": "low_dim_gauss_mix",
    "diamonds": "diamonds",
}


def compare(
    server: sy.Server,
    table: Table,
    ours: Yield,
    peer: str,
    forms: dict[str, Sampler],
    target: float,
    clock: Callable[[], float] | None = None,
) -> float:
    """Prints one row, and returns Steelyard's rate over that of the peer's best form."""
    form, theirs = measure_best(server, forms, clock)
    ratio = ours.rate / theirs.rate
    shown = f"{theirs} ({form})"
    table.row(peer, f"{ours} in {duration(ours.seconds)}", shown, table.at_least(ratio, target))
    return ratio


def new_table(title: str, first: str = "Peer") -> Table:
    return Table(f"{title}: ESS a CPU second", first, "Steelyard", "The peer", "Ratio")


def feature(server: sy.Server) -> bool:
    table = new_table("feature.toml")
    data = pd.read_csv(SHARED / "data/feature/feature.csv")
    ours = measure(server, steelyard_sampler(server.model(SHARED / "models/feature.toml")))
    if peers.have_cmdstan():
        stan = peers.cmdstan_feature(data, ROOT / "build/stan")
        compare(server, table, ours, "CmdStan", stan, 10)
    else:
        table.row("CmdStan", ours, "not run: $CMDSTAN is not set", "")
    compare(server, table, ours, "NumPyro", peers.numpyro_feature(data), 10)
    compare(server, table, ours, "nutpie", peers.nutpie_samplers("feature", data), 5)
    return table.met


def unbinned(server: sy.Server) -> bool:
    """nutpie's time is extrapolated: it samples Steelyard's form of the same posterior, and each
    gradient is charged what one costs in JAX. It starts at the truth, and Steelyard from the prior.
    """
    import jax
    from scipy import special, stats

    from bench import toy_peers

    table = new_table("toy_unbinned.toml")
    path = SHARED / "models/toy_unbinned.toml"
    bank = server.simulate(path, "simulated")
    data = pd.read_csv(SHARED / "data/toy/observed.csv")
    log_likelihood = toy_peers.jax_unbinned(
        {name: data[name].to_numpy() for name in toy_peers.AXES},
        {name: np.asarray(bank[name]) for name in toy_peers.AXES},
        stats.norm.logpdf(bank["M0"], -19.3, 0.16) + stats.norm.logpdf(bank["c"], 0, 0.13),
    )
    compiled = jax.jit(jax.value_and_grad(log_likelihood))
    call = {"JAX": lambda: jax.block_until_ready(compiled(toy_peers.TRUTH))}
    seconds, calls = time_together(call)["JAX"].median, []
    model = server.model(path)
    low, high = np.array([(p.min, p.max) for p in model.info.parameters]).T

    def log_density(position: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        calls.append(seconds)
        return model.log_posterior_and_gradient(position, space="unconstrained")

    forms = peers.nutpie_on_function(
        log_density, special.logit((toy_peers.TRUTH - low) / (high - low))
    )
    ours = measure(server, steelyard_sampler(model))
    compare(server, table, ours, "nutpie on JAX, extrapolated", forms, 10, lambda: sum(calls))
    return table.met


def chi2(server: sy.Server) -> bool:
    """emcee's time is extrapolated: it samples Steelyard's form of the same posterior, and each
    evaluation is charged what a short run of the NumPy form costs."""
    import emcee

    from bench import toy_peers

    table = new_table("The toy with chi2")
    frames = [pd.read_csv(SHARED / "data/toy" / name) for name in ("observed.csv", "bank.csv.gz")]
    data, bank = ({name: frame[name].to_numpy() for name in toy_peers.AXES} for frame in frames)
    model = server.model(toy_peers.model(data, bank, "chi2"))
    ours = measure(server, steelyard_sampler(model))

    walkers, steps, burn_in = 24, 3000, 300
    start = toy_peers.TRUTH + np.random.default_rng(1).normal(0, 1e-3, (walkers, 6))
    sampler = emcee.EnsembleSampler(walkers, 6, model.log_posterior, vectorize=True)
    sampler.run_mcmc(emcee.State(start, random_state=np.random.RandomState(1).get_state()), steps)
    draws = sampler.get_chain(discard=burn_in).swapaxes(0, 1)
    plain = toy_peers.plain_numpy(data, bank, "chi2")
    before = time.process_time()
    for point in draws[:, -1]:
        plain(point)
    theirs = Yield(least_ess(draws), (time.process_time() - before) * steps, draws)
    table.row(
        "emcee on NumPy",
        f"{ours} in {duration(ours.seconds)}",
        f"{theirs} ({theirs.ess:.0f} in {theirs.seconds / 60:.0f} minutes, extrapolated)",
        table.at_least(ours.rate / theirs.rate, 1000),
    )
    return table.met


def posteriordb(server: sy.Server) -> bool:
    table = new_table("posteriordb, beside nutpie", "Posterior")
    ratios = []
    for name, file in POSTERIORS.items():
        data = pd.read_csv(SHARED / f"data/posteriordb/{file}.csv")
        # With the diagonal metric, one chain of diamonds takes as long as all the rest.
        metrics = ["low rank"] if name == "diamonds" else ["diagonal", "low rank"]
        forms = peers.nutpie_samplers(name, data, metrics=metrics)
        ours = measure(server, steelyard_sampler(server.model(peers.POSTERIORS / f"{name}.toml")))
        ratios.append(compare(server, table, ours, name, forms, 2))
    table.row("Median", "", "", table.at_least(statistics.median(ratios), 3))
    return table.met


CASES: dict[str, Callable[[sy.Server], bool]] = {
    case.__name__: case for case in (feature, unbinned, chi2, posteriordb)
}


def run_cases(cases: dict[str, Callable[[sy.Server], bool]], names: list[str] | None) -> bool:
    if not SHARED.exists():
        print("Skipped, since this needs the reference data in ../shared")
        return True
    warnings.simplefilter("ignore")
    with cores(1), sy.connect("", threads=1) as server:
        met = [cases[name](server) for name in names or cases]
    return all(met)


def main(names: list[str] | None = None) -> bool:
    return run_cases(CASES, names)


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else 1)
