"""The likelihood as a JAX function, under NumPyro's priors and NUTS."""

from pathlib import Path

import jax
import numpy as np
import numpyro
from numpyro import distributions
from numpyro.infer import MCMC, NUTS

import steelyard as sy
from steelyard.adapters.jax import log_likelihood

numpyro.enable_x64()


def hubble() -> None:
    om = numpyro.sample("om", distributions.Uniform(0.05, 0.65))
    magnitude = numpyro.sample("M", distributions.Normal(-19.3, 0.03))
    scatter = numpyro.sample("scatter", distributions.HalfNormal(0.3))
    numpyro.factor("supernovae", likelihood([om, magnitude, scatter]))


with sy.connect() as server:
    model = server.model(Path(__file__).with_name("hubble.toml"))
    likelihood = log_likelihood(model)
    kernel = NUTS(hubble, dense_mass=True, init_strategy=numpyro.infer.init_to_median)
    mcmc = MCMC(kernel, num_warmup=500, num_samples=2000, progress_bar=False)
    mcmc.run(jax.random.key(1))
    draws = np.column_stack([mcmc.get_samples()[name] for name in model.parameter_names])

print(model.parameter_names, draws.mean(axis=0), draws.std(axis=0))
