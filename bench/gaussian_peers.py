"""The Gaussian-process models, each in the other libraries too."""

from collections.abc import Callable
from typing import Any

import celerite2
import george
import jax
import jax.numpy as jnp
import numpy as np
import tinygp

from bench.contenders import Floats, Likelihood, Problem

# isort: split
# It warns unless float64 is already on.
import celerite2.jax


def gaussian(
    term: dict[str, Any], data: dict[str, Floats], point: dict[str, float], **peers: Any
) -> Problem:
    model = {
        "tables": {"data": data},
        "parameters": dict.fromkeys(point, "flat()"),
        "terms": {"gp": {"kind": "gaussian", "data": "data", "y": "y", **term}},
    }
    return Problem(model, point, **peers)


def with_george(
    kernel: Any, x: Floats, y_err: Floats, split: Callable[[Floats], tuple[list[float], Floats]]
) -> tuple[Likelihood, Likelihood]:
    """`split` turns a point into george's parameters and the residuals.

    The gradient leaves out the mean's parameters, which is in george's favour.
    """
    process = george.GP(kernel, white_noise=0.0, fit_white_noise=True)

    def prepare(point: Floats) -> Floats:
        parameters, residuals = split(point)
        process.set_parameter_vector(parameters)
        process.compute(x, y_err)
        return residuals

    def both(point: Floats) -> tuple[float, Floats]:
        residuals = prepare(point)
        return process.log_likelihood(residuals), process.grad_log_likelihood(residuals)

    return lambda point: process.log_likelihood(prepare(point)), both


def feature(rows: int) -> Problem:
    """The model of examples/feature.toml, at the same density of points for any size."""
    random = np.random.default_rng(1)
    x = np.sort(random.uniform(-rows / 10, rows / 10, rows))
    y_err = random.uniform(0.05, 0.1, rows)
    y = 0.2 * np.sin(x / 2) - np.exp(-(x**2)) + y_err * random.normal(size=rows)

    def residuals(p: Any, exp: Any) -> Any:
        return y - p[0] - p[1] * exp(-0.5 * ((x - p[2]) / p[3]) ** 2)

    def tiny(p: Any) -> Any:
        kernel = p[4] ** 2 * tinygp.kernels.ExpSquared(p[5])
        process = tinygp.GaussianProcess(kernel, x, diag=y_err**2 + p[6] ** 2)
        return process.log_probability(residuals(p, jnp.exp))

    value, both = with_george(
        1.0 * george.kernels.ExpSquaredKernel(1.0),
        x,
        y_err,
        lambda p: (list(2 * np.log(p[[6, 4, 5]])), residuals(p, np.exp)),
    )
    return gaussian(
        term={
            "x": ["x"],
            "mean": "offset + depth * exp(-0.5 * ((x - location) / sigma)^2)",
            "variance": "y_err^2 + jitter^2",
            "kernel": "amplitude^2 * exp_squared(scale)",
        },
        data={"x": x, "y": y, "y_err": y_err},
        point=dict(
            offset=0.1, depth=-1, location=0.1, sigma=0.6, amplitude=0.3, scale=3, jitter=0.03
        ),
        traced={"tinygp": tiny},
        values={"george": value},
        gradients={"george": both},
    )


def surface(rows: int) -> Problem:
    """A plane plus a Matern 3/2 field, at points scattered over a square."""
    random = np.random.default_rng(2)
    x = random.uniform(0, 10, (rows, 2))
    y_err = random.uniform(0.05, 0.1, rows)
    y = np.sin(x[:, 0]) * np.cos(x[:, 1]) + y_err * random.normal(size=rows)

    def residuals(p: Any) -> Any:
        return y - p[0] - p[1] * x[:, 0] - p[2] * x[:, 1]

    def tiny(p: Any) -> Any:
        kernel = p[3] ** 2 * tinygp.kernels.Matern32(p[4], distance=tinygp.kernels.L2Distance())
        process = tinygp.GaussianProcess(kernel, x, diag=y_err**2 + p[5] ** 2)
        return process.log_probability(residuals(p))

    # george shares a constant factor out among the dimensions.
    value, both = with_george(
        1.0 * george.kernels.Matern32Kernel(1.0, ndim=2),
        x,
        y_err,
        lambda p: (list(np.log(p[[5, 3, 4]] ** 2 / [1, 2, 1])), residuals(p)),
    )
    return gaussian(
        term={
            "x": ["u", "v"],
            "mean": "level + slope_u * u + slope_v * v",
            "variance": "y_err^2 + jitter^2",
            "kernel": "amplitude^2 * matern32(scale)",
        },
        data={"u": x[:, 0], "v": x[:, 1], "y": y, "y_err": y_err},
        point=dict(level=0.1, slope_u=0.01, slope_v=-0.02, amplitude=0.7, scale=2, jitter=0.03),
        traced={"tinygp": tiny},
        values={"george": value},
        gradients={"george": both},
    )


def oscillators(rows: int, count: int = 1) -> Problem:
    """A constant plus `count` damped oscillators, at irregular times.

    celerite2's gradient is wrong for three oscillators in version 0.3.3, and is timed all the same.
    """
    random = np.random.default_rng(3)
    t = np.sort(random.uniform(0, rows / 10, rows))
    y_err = random.uniform(0.05, 0.1, rows)
    y = 0.2 * np.sin(1.6 * t) + y_err * random.normal(size=rows)
    point = dict(level=0.01, jitter=0.03)
    for i in range(count):
        point |= {f"a{i}": 0.2 / (i + 1), f"period{i}": 3.8 / (i + 1), f"q{i}": 2.0 + 3 * i}

    def total(p: Any, oscillator: Callable[[Any, Any, Any], Any]) -> Any:
        first, *rest = (oscillator(*p[2 + 3 * i : 5 + 3 * i]) for i in range(count))
        return sum(rest, first)

    def tiny(p: Any) -> Any:
        kernel = total(
            p, lambda a, period, q: tinygp.kernels.quasisep.SHO(2 * np.pi / period, q, a)
        )
        process = tinygp.GaussianProcess(kernel, t, diag=y_err**2 + p[1] ** 2, assume_sorted=True)
        return process.log_probability(y - p[0])

    def underdamped(sigma: Any, rho: Any, Q: Any) -> Any:
        """SHOTerm for Q > 1/2. The JAX form of SHOTerm would compute both kinds of damping."""
        decay, ratio = np.pi / (rho * Q), jnp.sqrt(4 * Q**2 - 1)
        return celerite2.jax.terms.ComplexTerm(
            a=sigma**2, b=sigma**2 / ratio, c=decay, d=decay * ratio
        )

    def celerite(module: Any, term: Any) -> Likelihood:
        def likelihood(p: Any) -> Any:
            kernel = total(p, lambda a, period, q: term(sigma=a, rho=period, Q=q))
            process = module.GaussianProcess(kernel)
            process.compute(t, diag=y_err**2 + p[1] ** 2, check_sorted=False)
            return process.log_likelihood(y - p[0])

        return likelihood

    return gaussian(
        term={
            "x": ["t"],
            "mean": "level",
            "variance": "y_err^2 + jitter^2",
            "kernel": " + ".join(f"a{i}^2 * sho(period{i}, q{i})" for i in range(count)),
        },
        data={"t": t, "y": y, "y_err": y_err},
        point=point,
        traced={
            "tinygp": tiny,
            "celerite2.jax": celerite(celerite2.jax, underdamped),
        },
        values={"celerite2": celerite(celerite2, celerite2.terms.SHOTerm)},
    )


def many_series(groups: int, shape: str, points: int = 30) -> Problem:
    """Independent light curves that share their parameters. tinygp maps over them with `vmap`."""
    random = np.random.default_rng(4)
    t = np.sort(random.uniform(0, points, (groups, points)))
    y_err = random.uniform(0.05, 0.1, t.shape)
    y = 0.2 * np.sin(t + random.uniform(0, 6, (groups, 1))) + y_err * random.normal(size=t.shape)
    kernels: dict[str, Callable[[Any, Any], Any]] = {
        "matern12": lambda a, scale: tinygp.kernels.quasisep.Exp(scale, a),
        "matern32": lambda a, scale: tinygp.kernels.quasisep.Matern32(scale, a),
        "exp_squared": lambda a, scale: a**2 * tinygp.kernels.ExpSquared(scale),
    }
    options = {} if shape == "exp_squared" else {"assume_sorted": True}

    def tiny(p: Any) -> Any:
        def one(t: Any, y: Any, y_err: Any) -> Any:
            kernel, variance = kernels[shape](p[2], p[3]), y_err**2 + p[1] ** 2
            process = tinygp.GaussianProcess(kernel, t, diag=variance, **options)
            return process.log_probability(y - p[0])

        return jax.vmap(one)(t, y, y_err).sum()

    star = np.repeat(np.arange(groups, dtype=float), points)
    return gaussian(
        term={
            "x": ["t"],
            "mean": "level",
            "variance": "y_err^2 + jitter^2",
            "kernel": f"amplitude^2 * {shape}(scale)",
            "groups": "star",
        },
        data={"t": t.ravel(), "y": y.ravel(), "y_err": y_err.ravel(), "star": star},
        point=dict(level=0.01, jitter=0.03, amplitude=0.2, scale=2),
        traced={"tinygp": tiny},
    )
