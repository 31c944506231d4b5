"""Hierarchies of hundreds to thousands of parameters beside nutpie, and how a gradient scales.

The score is the lesser of bulk and tail ESS of the worst parameter, for each CPU second on one
core. Steelyard runs with its defaults, and its search, summary and checks are counted. nutpie gets
the best of its backends, metrics and warm-ups. Its compiling is not counted, nor is a summary.
`python -m bench.hierarchies CASE...` runs some of the cases alone.
"""

import shutil
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import steelyard as sy
from bench import hierarchy_models
from bench.effective_draws import Yield, cpu_seconds, least_ess
from bench.harness import SHARED, Table, cores, duration, resident_bytes
from bench.sampling_peers import CHAINS, finish_compiling, run_nutpie

MODELS = Path(__file__).parent / "hierarchy_files"
PANTHEON = "pantheon_latent"
CASES = ["slopes", "latent", "crossed", PANTHEON]
CASES += ["answers", "cases", "volatility", "kinetics", "frailty"]
SEEDS = (1, 2, 3, 4, 5)
WARMUPS = (150, 300)

# Seconds. A form that fails to adapt takes minutes, and scores nothing.
LONGEST_TRIAL = 25
# ArviZ takes longer over thousands of parameters than the fits do, so it scores only the worst.
SCORED = 10

# Gives draws of shape (chains, draws, parameters), once the clock has stopped.
Draws = Callable[[], NDArray[np.float64]]


def data_of(server: sy.Server, name: str) -> pd.DataFrame:
    if name == PANTHEON:
        return pd.DataFrame(dict(server.simulate(SHARED / f"models/{name}.toml", "sn")))
    return hierarchy_models.table_of(getattr(hierarchy_models, name))


def model_of(server: sy.Server, name: str, data: pd.DataFrame) -> sy.Model:
    if name == PANTHEON:
        return server.model(SHARED / f"models/{name}.toml")
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder) / f"{name}.csv", index=False)
        return server.model(Path(shutil.copy(MODELS / f"{name}.toml", folder)))


def worst_ess(server: sy.Server, draws: NDArray[np.float64]) -> float:
    """Steelyard's diagnostics find the worst parameters, for either sampler."""
    chains = [{str(i): values for i, values in enumerate(chain.T)} for chain in draws]
    before = {table.id for table in server.tables()}
    entries = server.diagnose(chains).parameters
    for table in server.tables():
        if table.id not in before:
            server.delete_table(table.id)
    sizes = np.nan_to_num([min(entry.ess_bulk, entry.ess_tail) for entry in entries])
    return float(np.nan_to_num(least_ess(draws[:, :, np.argsort(sizes)[:SCORED]])))


def score(server: sy.Server, sampler: Callable[[int], Draws], seeds: Sequence[int]) -> Yield:
    sizes, seconds = [], []
    for seed in seeds:
        before = cpu_seconds(server)
        stacked = sampler(seed)
        seconds.append(cpu_seconds(server) - before)
        draws = stacked()
        sizes.append(worst_ess(server, draws))
    return Yield(statistics.mean(sizes), statistics.mean(seconds), draws)


def ours(server: sy.Server, name: str, seeds: Sequence[int] = SEEDS) -> tuple[int, Yield]:
    """With the number of parameters. Those that are not saved are checked, but not scored."""
    model = model_of(server, name, data_of(server, name))

    def sample(seed: int) -> Draws:
        run = model.start_fit(seed=seed)
        fit = run.wait(progress=False)
        run.delete()
        if not fit.ok:
            print(f"{name}, seed {seed}: {fit.problems}")
        return lambda: np.stack(list(fit.draws.values()), axis=-1)

    return len(model.parameter_names), score(server, sample, seeds)


def theirs(server: sy.Server, name: str, seeds: Sequence[int] = SEEDS) -> tuple[str, Yield]:
    """With the form that won a trial of one chain."""
    import nutpie
    import pymc

    from bench import hierarchy_pymc

    with pymc.Model() as model:
        getattr(hierarchy_pymc, name)(data_of(server, name))
    unsaved = ("true_x", "true_c") if name == PANTHEON else ()
    names = [variable.name for variable in model.free_RVs if variable.name not in unsaved]
    # JAX has vector exponentials, and Numba the cheaper calls.
    compiled = {name: nutpie.compile_pymc_model(model, backend=name) for name in ("numba", "jax")}
    for one in compiled.values():
        finish_compiling(one)

    @cache
    def trial(backend: str, metric: str, warmup: int) -> float:
        run = partial(
            run_nutpie, compiled[backend], names, 1, metric, warmup, timeout=LONGEST_TRIAL
        )
        return score(server, run, [101]).rate

    forms = [(metric, warmup) for metric in ("diagonal", "low rank") for warmup in WARMUPS]
    backend = max(compiled, key=lambda backend: trial(backend, *forms[0]))
    metric, warmup = max(forms, key=lambda form: trial(backend, *form))
    run = partial(run_nutpie, compiled[backend], names, CHAINS, metric, warmup)
    return f"{backend}, {metric}, warm-up {warmup}", score(server, run, seeds)


def whole_fits(names: Sequence[str]) -> bool:
    table = Table("Hierarchies: ESS a CPU second", "Model", "Size", "Steelyard", "nutpie", "Ratio")
    with sy.connect("", threads=1) as server:
        for name in names:
            if name == PANTHEON and not SHARED.exists():
                table.row(name, "", "not run: it needs ../shared", "", "")
                continue
            size, own = ours(server, name)
            form, peer = theirs(server, name)
            shown = [f"{own} in {duration(own.seconds)}", f"{peer} ({form})"]
            table.row(name, f"{size:,}", *shown, table.at_least(own.rate / peer.rate, 2))
    return table.met


def cost_of_a_gradient(name: str, simulate: Callable[..., pd.DataFrame]) -> tuple[float, int]:
    """The server's seconds for each gradient of a chain, and its peak memory for the model and one
    gradient, beyond that of an idle server."""
    with sy.connect("", threads=1) as server:
        idle = resident_bytes(server.pid, "VmHWM")
        model = model_of(server, name, hierarchy_models.table_of(simulate))
        point = np.full(len(model.parameter_names), 0.5)
        model.log_posterior_and_gradient(point)
        memory = resident_bytes(server.pid, "VmHWM") - idle
        before = cpu_seconds(server) - time.process_time()
        summary = model.fit(chains=1, warmup=40, draws=6, progress=False).summary
        seconds = cpu_seconds(server) - time.process_time() - before
        return seconds / (summary.gradient_evaluations + summary.value_evaluations), memory


def scaling() -> bool:
    table = Table("From 1e4 to 1e5 parameters", "Model", "A gradient", "Growth", "Memory", "Growth")
    for name in ("slopes", "latent"):
        simulate = getattr(hierarchy_models, name)
        (short, small), (long, large) = (
            cost_of_a_gradient(name, partial(simulate, members=size // 2))
            for size in (10_000, 100_000)
        )
        table.row(
            name,
            f"{duration(short)} to {duration(long)}",
            table.at_most(long / short, 12),
            f"{small / 1e6:.0f} to {large / 1e6:.0f} MB",
            table.at_most(large / small, 12),
        )
    return table.met


def main(names: Sequence[str] = ()) -> bool:
    warnings.simplefilter("ignore")
    fits = [name for name in names if name != "scaling"] if names else CASES
    with cores(1):
        met = [whole_fits(fits)] if fits else []
        met += [scaling()] if not names or "scaling" in names else []
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else 1)
