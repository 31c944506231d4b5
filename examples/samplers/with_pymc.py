"""The likelihood under PyMC's priors and NUTS, with a process for each chain."""

from pathlib import Path

import numpy as np
import pymc

import steelyard as sy
from steelyard.adapters.pymc import log_likelihood

if __name__ == "__main__":
    with sy.connect() as server, pymc.Model():
        model = server.model(Path(__file__).with_name("hubble.toml"))
        parameters = {
            "om": pymc.Uniform("om", 0.05, 0.65),
            "M": pymc.Normal("M", -19.3, 0.03),
            "scatter": pymc.HalfNormal("scatter", 0.3),
        }
        pymc.Potential("supernovae", log_likelihood(model, parameters))
        trace = pymc.sample(1500, tune=500, chains=2, cores=2, random_seed=1, progressbar=False)

    draws = np.column_stack([trace.posterior[name].values.ravel() for name in parameters])
    print(model.parameter_names, draws.mean(axis=0), draws.std(axis=0))
