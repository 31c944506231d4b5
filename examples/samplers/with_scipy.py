"""SciPy's minimize with exact gradients, and Laplace errors from their differences."""

from pathlib import Path

import numpy as np
from scipy.optimize import approx_fprime, minimize

import steelyard as sy


def cost(theta: np.ndarray) -> tuple[float, np.ndarray]:
    value, gradient = model.log_posterior_and_gradient(theta)
    return -value, -gradient


with sy.connect() as server:
    model = server.model(Path(__file__).with_name("hubble.toml"))
    bounds = model.prior_transform([[0.001] * 3, [0.999] * 3]).T
    best = minimize(cost, model.prior_transform([0.5] * 3), jac=True, bounds=bounds)
    covariance = np.linalg.inv(approx_fprime(best.x, lambda theta: cost(theta)[1]))

print(model.parameter_names, best.x, np.sqrt(np.diag(covariance)))
