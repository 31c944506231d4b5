"""Other samplers, on the same posteriors as Steelyard.

Each function compiles its model and returns its forms: a Sampler for each metric and each length
of warm-up. So compiling is never timed. All run chains of 1,000 draws, one after another.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.effective_draws import Sampler

CHAINS = 4
DRAWS = 1000
# The defaults are 400 for nutpie, and 1,000 for Stan and NumPyro.
WARMUPS = (100, 200, 400, 1000)
NUTPIE_WARMUPS = WARMUPS[:-1]
POSTERIORS = Path(__file__).parent / "posteriors"
FEATURE_START = {"level": 0.0, "amplitude": -1.0, "location": 0.1, "log_sigma": np.log(0.63)}


def _forms(
    sample: Callable[[str, int, int], NDArray[np.float64]],
    metrics: Sequence[str],
    warmups: Sequence[int],
) -> dict[str, Sampler]:
    return {
        f"{metric}, warm-up {warmup}": partial(sample, metric, warmup)
        for metric in metrics
        for warmup in warmups
    }


def cmdstan_feature(data: pd.DataFrame, cache: Path) -> dict[str, Sampler]:
    import cmdstanpy

    cmdstanpy.disable_logging()
    source = cache / "feature.stan"
    if not source.exists():
        cache.mkdir(parents=True, exist_ok=True)
        shutil.copy(POSTERIORS / source.name, source)
    model = cmdstanpy.CmdStanModel(
        stan_file=source,
        stanc_options={"O1": True},
        cpp_options={"STAN_NO_RANGE_CHECKS": True, "CXXFLAGS_OPTIM": "-march=native"},
    )
    columns = {name: data[name].to_numpy() for name in ("x", "y", "y_err")}

    def sample(metric: str, warmup: int, seed: int) -> NDArray[np.float64]:
        with tempfile.TemporaryDirectory() as folder:
            fit = model.sample(
                {"n": len(data), **columns},
                chains=CHAINS,
                parallel_chains=1,
                inits=FEATURE_START,
                metric=metric,
                iter_warmup=warmup,
                seed=seed,
                output_dir=folder,
                show_progress=False,
            )
            return np.asarray(fit.draws()[:, :, 7:]).swapaxes(0, 1)

    return _forms(sample, ("diag_e", "dense_e"), WARMUPS)


def have_cmdstan() -> bool:
    return "CMDSTAN" in os.environ


def numpyro_samplers(
    model: Callable[[], None],
    start: dict[str, float],
    chains: int = CHAINS,
    warmups: Sequence[int] = WARMUPS,
) -> dict[str, Sampler]:
    import jax
    from numpyro import infer

    def chain(dense: bool, warmup: int, key: Any) -> Any:
        kernel = infer.NUTS(
            model, dense_mass=dense, init_strategy=infer.init_to_value(values=start)
        )
        mcmc = infer.MCMC(kernel, num_warmup=warmup, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key)
        return jax.numpy.stack(list(mcmc.get_samples().values()), axis=-1)

    metrics = ("diagonal", "dense")
    compiled = {
        (metric, warmup): jax.jit(partial(chain, metric == "dense", warmup))
        .lower(jax.random.key(0))
        .compile()
        for metric in metrics
        for warmup in warmups
    }

    def sample(metric: str, warmup: int, seed: int) -> NDArray[np.float64]:
        keys = jax.random.split(jax.random.key(seed), chains)
        return np.stack([np.asarray(compiled[metric, warmup](key)) for key in keys])

    return _forms(sample, metrics, warmups)


def numpyro_feature(data: pd.DataFrame) -> dict[str, Sampler]:
    import jax
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions as dist

    jax.config.update("jax_enable_x64", True)
    x, y, y_err = (data[name].to_numpy() for name in ("x", "y", "y_err"))
    squared_distance = np.subtract.outer(x, x) ** 2

    def model() -> None:
        level = numpyro.sample("level", dist.Normal(0, 1))
        amplitude = numpyro.sample("amplitude", dist.Uniform(-2, 0))
        location = numpyro.sample("location", dist.Normal(0, 5))
        sigma = jnp.exp(numpyro.sample("log_sigma", dist.Uniform(np.log(0.1), 0)))
        height = numpyro.sample("gp_amplitude", dist.HalfNormal(1))
        scale = numpyro.sample("gp_scale", dist.HalfNormal(10))
        jitter = numpyro.sample("gp_jitter", dist.HalfNormal(1))
        mean = level + amplitude * jnp.exp(-0.5 * ((x - location) / sigma) ** 2)
        kernel = height**2 * jnp.exp(-0.5 * squared_distance / scale**2)
        covariance = kernel + jnp.diag(y_err**2 + jitter**2)
        numpyro.sample("y", dist.MultivariateNormal(mean, covariance), obs=y)

    return numpyro_samplers(model, FEATURE_START)


def run_nutpie(
    compiled: Any,
    names: Sequence[str],
    chains: int,
    metric: str,
    warmup: int,
    seed: int,
    timeout: float | None = None,
) -> Callable[[], NDArray[np.float64]]:
    """Samples, and returns what stacks the draws. A run that times out gives constant ones."""
    import nutpie

    running = nutpie.sample(
        compiled,
        chains=chains,
        tune=warmup,
        draws=DRAWS,
        cores=1,
        seed=seed,
        save_warmup=False,
        progress_bar=False,
        low_rank_modified_mass_matrix=metric == "low rank",
        blocking=False,
    )
    try:
        posterior = running.wait(timeout=timeout).posterior
    except TimeoutError:
        running.cancel()
        return lambda: np.zeros((chains, DRAWS, 1))
    parts = [posterior[name].to_numpy().reshape(chains, DRAWS, -1) for name in names]
    return lambda: np.concatenate(parts, axis=-1)


def finish_compiling(compiled: Any) -> None:
    """Numba does so at the first call."""
    import nutpie

    nutpie.sample(compiled, chains=1, tune=20, draws=2, progress_bar=False)


def _nutpie_forms(
    compiled: Any, names: Sequence[str], chains: int, metrics: Sequence[str]
) -> dict[str, Sampler]:
    finish_compiling(compiled)
    run = partial(run_nutpie, compiled, names, chains)
    return _forms(lambda metric, warmup, seed: run(metric, warmup, seed)(), metrics, NUTPIE_WARMUPS)


def nutpie_on_function(
    log_density: Callable[[NDArray[np.float64]], tuple[Any, Any]], start: NDArray[np.float64]
) -> dict[str, Sampler]:
    """For a costly density with its gradient, in the unconstrained space. That is one chain a seed,
    with the low-rank metric, which takes far fewer gradients there. The draws stay unconstrained,
    which changes no rank and so no ESS."""
    from nutpie.compiled_pyfunc import from_pyfunc

    def evaluate(position: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        value, gradient = log_density(position)
        return float(value), np.asarray(gradient)

    compiled = from_pyfunc(
        len(start),
        lambda: evaluate,
        lambda *seeds: lambda position: {"x": np.array(position)},
        [np.dtype(float)],
        [start.shape],
        ["x"],
        make_initial_point_fn=lambda seed: start,
    )
    return _nutpie_forms(compiled, ["x"], 1, ["low rank"])


def nutpie_samplers(
    name: str,
    data: pd.DataFrame,
    chains: int = CHAINS,
    metrics: Sequence[str] = ("diagonal", "low rank"),
) -> dict[str, Sampler]:
    """On a PyMC model compiled by Numba."""
    import nutpie
    import pymc

    from bench import sampling_pymc

    with pymc.Model() as model:
        getattr(sampling_pymc, name)(data)
    names = [variable.name for variable in model.free_RVs]
    # From nutpie's own random starts, a chain can settle on the wrong dip.
    start = {"initial_points": FEATURE_START, "jitter_rvs": set()} if name == "feature" else {}
    compiled = nutpie.compile_pymc_model(model, **start)
    return _nutpie_forms(compiled, names, chains, metrics)
