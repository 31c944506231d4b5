"""A model's densities as JAX functions. They work under jit, vmap and grad (first derivatives)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax

from steelyard.adapters._batches import ValueAndGradient, at_any_points
from steelyard.errors import Error
from steelyard.likelihood import Likelihood, Space


def log_likelihood(model: Likelihood) -> Callable[[Any], Any]:
    """A function of a vector in the order of `model.parameter_names`."""
    return _wrap(model.log_likelihood_and_gradient)


def log_posterior(model: Likelihood, *, space: Space = "natural") -> Callable[[Any], Any]:
    """Likewise, with the model's own priors."""
    return _wrap(partial(model.log_posterior_and_gradient, space=space))


def _wrap(function: ValueAndGradient) -> Callable[[Any], Any]:
    if not jax.config.jax_enable_x64:
        raise Error('a log-likelihood needs float64: jax.config.update("jax_enable_x64", True)')

    def value_and_gradient(theta: Any) -> Any:
        shapes = tuple(jax.ShapeDtypeStruct(s, float) for s in (theta.shape[:-1], theta.shape))
        # Under vmap the whole batch is one call.
        call = partial(at_any_points, function)
        return jax.pure_callback(call, shapes, theta, vmap_method="expand_dims")

    def derivative(primals: tuple[Any], tangents: tuple[Any]) -> tuple[Any, Any]:
        value, gradient = value_and_gradient(*primals)
        return value, (gradient * tangents[0]).sum(axis=-1)

    density = jax.custom_jvp(lambda theta: value_and_gradient(theta)[0])
    density.defjvp(derivative)
    return lambda theta: density(jax.numpy.asarray(theta, dtype=float))
