"""emcee, with half of the walkers in each call."""

from pathlib import Path

import emcee
import numpy as np

import steelyard as sy

np.random.seed(1)
with sy.connect() as server:
    model = server.model(Path(__file__).with_name("hubble.toml"))
    start = model.prior_transform(np.random.uniform(size=(32, 3)))
    sampler = emcee.EnsembleSampler(32, 3, model.log_posterior, vectorize=True)
    sampler.run_mcmc(start, 1500)

draws = sampler.get_chain(discard=300, flat=True)
print(model.parameter_names, draws.mean(axis=0), draws.std(axis=0))
