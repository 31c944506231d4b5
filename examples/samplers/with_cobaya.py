"""The likelihood under Cobaya's priors and Metropolis sampler. The same keys work in YAML."""

from pathlib import Path

import cobaya
import numpy as np

model_file = str(Path(__file__).with_name("hubble.toml"))
parameters = {
    "om": {"prior": {"min": 0.05, "max": 0.65}, "ref": 0.3, "proposal": 0.03},
    "M": {"prior": {"dist": "norm", "loc": -19.3, "scale": 0.03}, "proposal": 0.02},
    "scatter": {"prior": {"dist": "halfnorm", "scale": 0.3}, "ref": 0.15, "proposal": 0.01},
}
_, sampler = cobaya.run(
    {
        "likelihood": {"steelyard.adapters.cobaya.Steelyard": {"model_file": model_file}},
        "params": parameters,
        "sampler": {"mcmc": {"Rminus1_stop": 0.003, "seed": 1}},
    }
)

chain = sampler.samples(skip_samples=0.2)
draws = np.repeat(chain[list(parameters)].to_numpy(), chain["weight"].astype(int), axis=0)
print(list(parameters), draws.mean(axis=0), draws.std(axis=0))
