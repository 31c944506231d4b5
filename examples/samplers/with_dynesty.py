"""Nested sampling with dynesty. Priors are normalised, so the evidence is right too."""

from pathlib import Path

import dynesty
import numpy as np

import steelyard as sy

random = np.random.default_rng(1)
with sy.connect() as server:
    model = server.model(Path(__file__).with_name("hubble.toml"))
    sampler = dynesty.NestedSampler(model.log_likelihood, model.prior_transform, 3, rstate=random)
    sampler.run_nested(print_progress=False)

draws = sampler.results.samples_equal(random)
print(model.parameter_names, draws.mean(axis=0), draws.std(axis=0))
print("log evidence", sampler.results.logz[-1])
