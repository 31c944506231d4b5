"""The posteriors in PyMC, for nutpie. Each function fills the model that is open."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt


def _squared_distance(data: pd.DataFrame) -> np.ndarray:
    x = data["x"].to_numpy(float)
    return np.asarray(np.subtract.outer(x, x) ** 2)


def _regress(data: pd.DataFrame, y: str, mean: pt.TensorVariable, sd: pt.TensorVariable) -> None:
    pm.Normal(y, mean, sd, observed=data[y].to_numpy(float))


def feature(data: pd.DataFrame) -> None:
    level = pm.Normal("level", 0, 1)
    amplitude = pm.Uniform("amplitude", -2, 0)
    location = pm.Normal("location", 0, 5)
    sigma = pt.exp(pm.Uniform("log_sigma", np.log(0.1), 0))
    height = pm.HalfNormal("gp_amplitude", 1)
    scale = pm.HalfNormal("gp_scale", 10)
    jitter = pm.HalfNormal("gp_jitter", 1)
    mean = level + amplitude * pt.exp(-0.5 * ((data["x"].to_numpy() - location) / sigma) ** 2)
    kernel = height**2 * pt.exp(-0.5 * _squared_distance(data) / scale**2)
    covariance = kernel + pt.diag(data["y_err"].to_numpy() ** 2 + jitter**2)
    pm.MvNormal("y", mean, cov=covariance, observed=data["y"].to_numpy())


def gp_regr(data: pd.DataFrame) -> None:
    rho = pm.Gamma("rho", 25, 4)
    alpha = pm.HalfNormal("alpha", 2)
    sigma = pm.HalfNormal("sigma", 1)
    kernel = alpha**2 * pt.exp(-0.5 * _squared_distance(data) / rho**2)
    covariance = kernel + sigma * np.eye(len(data))
    pm.MvNormal("y", np.zeros(len(data)), cov=covariance, observed=data["y"].to_numpy())


def eight_schools(data: pd.DataFrame) -> None:
    mu = pm.Normal("mu", 0, 5)
    tau = pm.HalfCauchy("tau", 5)
    z = pm.Normal("z", 0, 1, shape=len(data))
    _regress(data, "y", mu + tau * z, data["sigma"].to_numpy(float))


def kidiq(data: pd.DataFrame) -> None:
    school, iq = data["mom_hs"].to_numpy(float), data["mom_iq"].to_numpy(float)
    predictors = np.column_stack([np.ones(len(data)), school, iq, school * iq])
    _regress(data, "kid_score", predictors @ pm.Flat("beta", shape=4), pm.HalfCauchy("sigma", 2.5))


def earnings(data: pd.DataFrame) -> None:
    mean = pm.Flat("beta1") + pm.Flat("beta2") * data["height"].to_numpy(float)
    _regress(data, "earn", mean, pm.HalfFlat("sigma"))


def sblrc(data: pd.DataFrame) -> None:
    mean = data.drop(columns="y").to_numpy() @ pm.Normal("beta", 0, 10, shape=5)
    _regress(data, "y", mean, pm.HalfNormal("sigma", 10))


def kilpisjarvi(data: pd.DataFrame) -> None:
    alpha = pm.Normal("alpha", 9.31290322580645, 100)
    beta = pm.Normal("beta", 0, 0.0333333333333333)
    _regress(data, "y", alpha + beta * data["x"].to_numpy(float), pm.HalfFlat("sigma"))


def gauss_mix(data: pd.DataFrame) -> None:
    ordered = pm.distributions.transforms.ordered
    mu = pm.Normal("mu", 0, 2, shape=2, transform=ordered, initval=[-1, 1])
    sigma = pm.HalfNormal("sigma", 2, shape=2)
    theta = pm.Beta("theta", 5, 5)
    y = data["y"].to_numpy()
    first, second = (pm.logp(pm.Normal.dist(mu[k], sigma[k]), y) for k in range(2))
    pm.Potential("y", pt.logaddexp(pt.log(theta) + first, pt.log1p(-theta) + second).sum())


def diamonds(data: pd.DataFrame) -> None:
    predictors = data.drop(columns=["Y", "X1"]).to_numpy()
    slopes = pm.Normal("b", 0, 1, shape=predictors.shape[1])
    intercept = pm.StudentT("Intercept", nu=3, mu=8, sigma=10)
    mean = intercept + (predictors - predictors.mean(axis=0)) @ slopes
    _regress(data, "Y", mean, pm.HalfStudentT("sigma", nu=3, sigma=10))
