"""One likelihood in Steelyard and in its peers, each in the form that is quickest for it."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

import steelyard as sy
from bench.harness import Timing, time_together

jax.config.update("jax_enable_x64", True)

Floats = NDArray[np.float64]
Likelihood = Callable[[Any], Any]

# A batch takes about this long, which hides the cost of a call on either side.
BATCH_SECONDS = 0.02
# Steelyard and `vmap` can both share a pass over the rows among the points of a batch.
FEWEST_POINTS = 8


@dataclass
class Problem:
    """A peer is a function of a point. Whatever does not depend on that is done beforehand."""

    model: dict[str, Any]
    point: dict[str, float]
    # For JAX to compile, batch and differentiate.
    traced: dict[str, Likelihood]
    values: dict[str, Likelihood] = field(default_factory=dict)
    # Each returns the value first.
    gradients: dict[str, Likelihood] = field(default_factory=dict)
    # How closely every peer's value, and the first traced peer's gradient, must match Steelyard's.
    tolerances: tuple[float, float] = (1e-8, 1e-6)

    @property
    def at(self) -> Floats:
        return np.array(list(self.point.values()), dtype=float)


@dataclass
class Contender:
    call: Callable[[], Any]
    # One point, or a batch.
    at: Floats

    @property
    def points(self) -> int:
        return len(np.atleast_2d(self.at))

    def seconds_a_point(self) -> float:
        """A rough figure, for choosing a batch or a form."""
        return min(self._once() for _ in range(3)) / self.points

    def _once(self) -> float:
        start = time.perf_counter()
        self.call()
        return time.perf_counter() - start


def batch_around(point: Floats, seconds_a_point: float, seconds: float = BATCH_SECONDS) -> Floats:
    count = max(FEWEST_POINTS, round(seconds / seconds_a_point))
    return point * np.random.default_rng(0).uniform(0.999, 1.001, (count, point.size))


def method_of(model: sy.Model, gradient: bool) -> Likelihood:
    return model.log_likelihood_and_gradient if gradient else model.log_likelihood


def steelyard_batch(model: sy.Model, point: Floats, gradient: bool) -> Contender:
    method, batch = method_of(model, gradient), point[None]
    for _ in range(2):
        batch = batch_around(point, Contender(partial(method, batch), batch).seconds_a_point())
    return Contender(partial(method, batch), batch)


def _compiled(function: Likelihood, at: Floats) -> Contender:
    jitted, on_device = jax.jit(function), jax.device_put(at)
    return Contender(lambda: jax.block_until_ready(jitted(on_device)), at)


def _jax_forms(function: Likelihood, point: Floats) -> list[Contender]:
    """Of a point a call, `lax.map` over a batch and `vmap` over it, those that may be quickest."""
    forms = [_compiled(function, point)]
    batch = batch_around(point, forms[0].seconds_a_point())
    if len(batch) >= 30:  # Beside a longer call, its dispatch is nothing.
        forms.append(_compiled(partial(jax.lax.map, function), batch))
    # celerite2 has no rule for vmap.
    with suppress(NotImplementedError):
        vectorised = _compiled(jax.vmap(function), batch)
        vectorised.call()
        forms.append(vectorised)
    seconds = [form.seconds_a_point() for form in forms]
    return [form for form, rough in zip(forms, seconds, strict=True) if rough < 3 * min(seconds)]


def peers_of(problem: Problem, model: sy.Model, gradient: bool) -> dict[str, list[Contender]]:
    """Each peer's forms. First checks that they compute what `model` does."""
    peers = {
        name: _jax_forms(jax.value_and_grad(function) if gradient else function, problem.at)
        for name, function in problem.traced.items()
    }
    for name, function in (problem.gradients if gradient else problem.values).items():
        peers[name] = [Contender(partial(function, problem.at), problem.at)]
    for place, (name, (peer, *_)) in enumerate(peers.items()):
        found = jax.tree.leaves(peer.call())
        wanted = jax.tree.leaves(method_of(model, gradient)(peer.at))
        np.testing.assert_allclose(found[0], wanted[0], rtol=problem.tolerances[0], err_msg=name)
        if gradient and place == 0:
            allowed = problem.tolerances[1] * np.abs(wanted[1]).max()
            np.testing.assert_allclose(found[1], wanted[1], rtol=0, atol=allowed, err_msg=name)
    return peers


def race(
    ours: Mapping[str, Contender], peers: Mapping[str, list[Contender]], rounds: int = 5
) -> dict[str, Timing]:
    """Seconds for one point: for a peer, in its quickest form."""
    forms = {name: [one] for name, one in ours.items()} | dict(peers)
    calls = {f"{name} {i}": one.call for name in forms for i, one in enumerate(forms[name])}
    # A sampler calls one likelihood for long. Each turn begins with the last one's data cached.
    times = time_together(calls, rounds, round_seconds=0.2)
    return {
        name: min(
            (times[f"{name} {i}"] / one.points for i, one in enumerate(forms[name])),
            key=lambda timing: timing.median,
        )
        for name in forms
    }
