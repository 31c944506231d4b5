"""Other samplers, on the same posteriors as Steelyard.

Each function compiles its model and returns a Sampler, so that compiling is never timed. All run
chains of 1,000 draws, one after another, with their own default warm-up.
"""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.effective_draws import Sampler

CHAINS = 4
DRAWS = 1000
POSTERIORS = Path(__file__).parent / "posteriors"
FEATURE_START = {"level": 0.0, "amplitude": -1.0, "location": 0.1, "log_sigma": np.log(0.63)}


def cmdstan_feature(data: pd.DataFrame, metric: str, cache: Path) -> Sampler:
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

    def sample(seed: int) -> NDArray[np.float64]:
        with tempfile.TemporaryDirectory() as folder:
            fit = model.sample(
                {"n": len(data), **columns},
                chains=CHAINS,
                parallel_chains=1,
                inits=FEATURE_START,
                metric=metric,
                seed=seed,
                output_dir=folder,
                show_progress=False,
            )
            return np.asarray(fit.draws()[:, :, 7:]).swapaxes(0, 1)

    return sample


def have_cmdstan() -> bool:
    return "CMDSTAN" in os.environ


def numpyro_sampler(
    model: Callable[[], None], start: dict[str, float], dense: bool, chains: int
) -> Sampler:
    import jax
    from numpyro import infer

    def chain(key: Any) -> Any:
        kernel = infer.NUTS(
            model, dense_mass=dense, init_strategy=infer.init_to_value(values=start)
        )
        mcmc = infer.MCMC(kernel, num_warmup=DRAWS, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key)
        return jax.numpy.stack(list(mcmc.get_samples().values()), axis=-1)

    compiled = jax.jit(chain).lower(jax.random.key(0)).compile()
    return lambda seed: np.stack(
        [np.asarray(compiled(key)) for key in jax.random.split(jax.random.key(seed), chains)]
    )


def numpyro_feature(data: pd.DataFrame, dense: bool) -> Sampler:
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

    return numpyro_sampler(model, FEATURE_START, dense, CHAINS)


def numpyro_toy(
    log_likelihood: Callable[[Any], Any], start: dict[str, float], dense: bool
) -> Sampler:
    """One chain, since it is slow. It starts at the truth, and Steelyard from the prior."""
    import numpyro
    from numpyro import distributions as dist

    def model() -> None:
        priors = [
            dist.Uniform(0.05, 0.5),
            dist.TruncatedNormal(-19.3, 1, low=-21.3, high=-17.3),
            dist.Uniform(0, 1),
            dist.Uniform(-0.3, 0.3),
            dist.Uniform(0, 0.5),
            dist.Uniform(2, 4.5),
        ]
        point = [numpyro.sample(name, prior) for name, prior in zip(start, priors, strict=True)]
        numpyro.factor("supernovae", log_likelihood(point))

    return numpyro_sampler(model, start, dense, chains=1)


def nutpie_samplers(name: str, data: pd.DataFrame, chains: int = CHAINS) -> dict[str, Sampler]:
    """With its diagonal and its low-rank metric, on a PyMC model compiled by Numba."""
    import nutpie
    import pymc

    from bench import sampling_pymc

    with pymc.Model() as model:
        getattr(sampling_pymc, name)(data)
    names = [variable.name for variable in model.free_RVs]
    # From nutpie's own random starts, a chain can settle on the wrong dip.
    start = {"initial_points": FEATURE_START, "jitter_rvs": set()} if name == "feature" else {}
    compiled = nutpie.compile_pymc_model(model, **start)

    def sampler(low_rank: bool) -> Sampler:
        def sample(seed: int) -> NDArray[np.float64]:
            trace = nutpie.sample(
                compiled,
                chains=chains,
                draws=DRAWS,
                cores=1,
                seed=seed,
                save_warmup=False,
                progress_bar=False,
                low_rank_modified_mass_matrix=low_rank,
            )
            parts = [trace.posterior[name].to_numpy().reshape(chains, DRAWS, -1) for name in names]
            return np.concatenate(parts, axis=-1)

        return sample

    # Numba finishes compiling at the first call.
    nutpie.sample(compiled, chains=1, tune=20, draws=2, progress_bar=False)
    return {"diagonal": sampler(low_rank=False), "low rank": sampler(low_rank=True)}
