"""A model's log-likelihood in a PyMC model, with its gradient."""

from collections.abc import Mapping
from typing import Any

import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op

from steelyard.adapters._batches import at_any_points
from steelyard.errors import BadInput
from steelyard.likelihood import Likelihood


def log_likelihood(model: Likelihood, parameters: Mapping[str, Any]) -> Any:
    """A scalar for `pymc.Potential`, from a scalar variable for each of the model's parameters."""
    if parameters.keys() != set(model.parameter_names):
        raise BadInput(f"expected a variable for each of {', '.join(model.parameter_names)}")
    theta = pt.stack([parameters[name] for name in model.parameter_names])
    return _ValueAndGradient(model)(theta.astype("float64"))[0]


class _ValueAndGradient(Op):  # type: ignore[misc]
    """Both outputs come from one node, so that a leapfrog step is one call."""

    def __init__(self, model: Likelihood) -> None:
        self.model = model

    def make_node(self, theta: Any) -> Any:
        return Apply(self, [theta], [pt.dscalar(), theta.type()])

    def perform(self, node: Any, inputs: list[Any], outputs: list[list[Any]]) -> None:
        function = self.model.log_likelihood_and_gradient
        outputs[0][0], outputs[1][0] = at_any_points(function, inputs[0])

    def pullback(self, inputs: list[Any], outputs: list[Any], seeds: list[Any]) -> list[Any]:
        if not isinstance(seeds[1].type, DisconnectedType):
            raise NotImplementedError("a Steelyard model has no second derivatives")
        return [seeds[0] * outputs[1]]

    # PyTensor 2 knows it by this name, and PyTensor 3 warns of any class that has it.
    if not hasattr(Op, "pullback"):
        L_op = pullback
