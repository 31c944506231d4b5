"""A model's densities, called like local functions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from google.protobuf.wrappers_pb2 import BytesValue
from numpy.typing import ArrayLike

from steelyard._columns import Floats
from steelyard._connection import Connection
from steelyard._recipe import Recipe, Result, restoring
from steelyard.errors import BadInput
from steelyard.v1.model_pb2 import BankHealth, ModelInfo
from steelyard.v1.service_pb2 import EvaluateRequest, EvaluateResponse

# Of shape (d,) or (n, d), in the order of `parameter_names`; or values by name.
Points = ArrayLike | Mapping[str, ArrayLike]
Space = Literal["natural", "unconstrained", "unit_cube"]

# The server's limits on one batch.
_BATCH_POINTS = 65_536
_BATCH_POINTS_WITH_HEALTH = 1_000
_BATCH_VALUES = 100_000
_POINTS_TAG = bytes([EvaluateRequest.POINTS_FIELD_NUMBER << 3 | 2])
_SPACES: dict[str, Any] = {name.lower(): number for name, number in EvaluateRequest.Space.items()}


@dataclass(frozen=True)
class Evaluation:
    """Values have the shape () or (n,), and the rest that of the points. See EvaluateResponse."""

    log_likelihood: Floats
    log_prior: Floats
    natural: Floats
    likelihood_gradient: Floats | None
    prior_gradient: Floats | None
    # For each point, one for each term with a bank.
    bank_health: list[BankHealth]


def _set_points(request: EvaluateRequest, points: Floats) -> None:
    """Thirty times as fast as a list: on the wire, repeated doubles are a field of raw bytes."""
    if points.size:
        field = BytesValue(value=points.astype("<f8", copy=False).tobytes()).SerializeToString()
        request.MergeFromString(_POINTS_TAG + field[1:])


def _values(repeated: Any, points: Floats) -> Any:
    return repeated[0] if points.ndim == 1 else np.array(repeated, dtype=float)


def _vectors(repeated: Any, points: Floats) -> Floats:
    return np.array(repeated, dtype=float).reshape(points.shape)


class Likelihood:
    """The part of a Model that samplers call.

    One point gives a float, and n points an array. A batch of any size is split to fit the server's
    limits. Where a density vanishes it is -inf, and its gradient 0.

    In the "unconstrained" space each parameter runs over the whole real line, and the log-prior
    includes the Jacobian.
    """

    def __init__(self, connection: Connection, recipe: Recipe, info: ModelInfo) -> None:
        self._connection = connection
        self._recipe = recipe
        self.info = info
        self.id = info.id
        self.parameter_names = [parameter.name for parameter in info.parameters]

    def __reduce__(self) -> tuple[type["Likelihood"], tuple[Connection, Recipe, ModelInfo]]:
        return type(self), (self._connection, self._recipe.light(), self.info)

    def log_likelihood(self, theta: Points) -> Any:
        points = self._points(theta)
        return _values(self._evaluate(points).log_likelihood, points)

    def log_prior(self, theta: Points, *, space: Space = "natural") -> Any:
        points = self._points(theta)
        return _values(self._evaluate(points, space, prior_only=True).log_prior, points)

    def log_posterior(self, theta: Points, *, space: Space = "natural") -> Any:
        points = self._points(theta)
        reply = self._evaluate(points, space)
        return _values(reply.log_likelihood, points) + _values(reply.log_prior, points)

    def log_likelihood_and_gradient(self, theta: Points) -> tuple[Any, Floats]:
        points = self._points(theta)
        reply = self._evaluate(points, gradient=True)
        return _values(reply.log_likelihood, points), _vectors(reply.likelihood_gradient, points)

    def log_posterior_and_gradient(
        self, theta: Points, *, space: Space = "natural"
    ) -> tuple[Any, Floats]:
        points = self._points(theta)
        reply = self._evaluate(points, space, gradient=True)
        value = _values(reply.log_likelihood, points) + _values(reply.log_prior, points)
        slope = _vectors(reply.likelihood_gradient, points) + _vectors(reply.prior_gradient, points)
        slope[np.asarray(value) == -np.inf] = 0
        return value, slope

    def prior_transform(self, cube: Points) -> Floats:
        """From each parameter's quantile in its prior to its value, as nested samplers need."""
        return self.evaluate(cube, space="unit_cube", prior_only=True).natural

    def constrain(self, unconstrained: Points) -> Floats:
        """From the unconstrained space to the model's own parameters."""
        return self.evaluate(unconstrained, space="unconstrained", prior_only=True).natural

    def evaluate(
        self,
        theta: Points,
        *,
        space: Space = "natural",
        gradient: bool = False,
        prior_only: bool = False,
        bank_health: bool = False,
    ) -> Evaluation:
        """All that one call can give."""
        points = self._points(theta)
        reply = self._evaluate(points, space, gradient, prior_only, bank_health)

        def values(repeated: Any) -> Floats:
            return np.array(repeated or np.zeros(points.shape[:-1])).reshape(points.shape[:-1])

        def gradients(repeated: Any) -> Floats | None:
            return _vectors(repeated or np.zeros(points.shape), points) if gradient else None

        return Evaluation(
            log_likelihood=values(reply.log_likelihood),
            log_prior=values(reply.log_prior),
            natural=points if space == "natural" else _vectors(reply.natural, points),
            likelihood_gradient=gradients(reply.likelihood_gradient),
            prior_gradient=gradients(reply.prior_gradient),
            bank_health=list(reply.bank_health),
        )

    def _points(self, theta: Points) -> Floats:
        names = self.parameter_names
        if type(theta) is not np.ndarray and hasattr(theta, "keys"):
            theta = self._by_name(theta)
        points = np.asarray(theta, dtype=float)
        if points.ndim not in (1, 2) or points.shape[-1] != len(names):
            raise BadInput(
                f"expected the shape ({len(names)},) or (n, {len(names)}) for "
                f"{', '.join(names)}, not {points.shape}"
            )
        return points

    def _by_name(self, theta: Any) -> Floats:
        """From a dict, a data frame or one of its rows, whatever their order."""
        given = set(theta.keys())
        if given != set(self.parameter_names):
            raise BadInput(
                f"expected values for {', '.join(self.parameter_names)}, "
                f"not for {', '.join(map(str, theta.keys()))}"
            )
        columns = np.broadcast_arrays(*(theta[name] for name in self.parameter_names))
        return np.stack(columns, axis=-1) if given else np.empty(0)

    def _evaluate(
        self,
        points: Floats,
        space: Space = "natural",
        gradient: bool = False,
        prior_only: bool = False,
        bank_health: bool = False,
    ) -> EvaluateResponse:
        if space not in _SPACES:
            raise BadInput(f"space must be one of {', '.join(_SPACES)}, not {space!r}")

        def send(batch: Floats, count: int) -> EvaluateResponse:
            request = EvaluateRequest(
                model_id=self.id,
                count=count,
                space=_SPACES[space],
                gradient=gradient,
                prior_only=prior_only,
                bank_health=bank_health,
            )
            _set_points(request, batch)
            call = self._connection.call
            return self._restoring(lambda: call("Evaluate", request, EvaluateResponse))

        if points.ndim == 1:
            return send(points, 1)
        most = _BATCH_POINTS_WITH_HEALTH if bank_health else _BATCH_POINTS
        size = min(most, max(_BATCH_VALUES // max(points.shape[1], 1), 1))
        whole = EvaluateResponse()
        for first in range(0, len(points), size):
            batch = points[first : first + size]
            whole.MergeFrom(send(batch, len(batch)))
        return whole

    def _restoring(self, call: Callable[[], Result]) -> Result:
        return restoring(self._restore, call)

    def _restore(self, copies: int) -> None:
        self._recipe.create(self._connection, copies)
