from collections.abc import Callable
from typing import Any

import numpy as np

from steelyard._columns import Floats

ValueAndGradient = Callable[[Floats], tuple[Any, Floats]]


def at_any_points(function: ValueAndGradient, theta: Any) -> tuple[Floats, Floats]:
    """Takes the shape (..., d). Where a diverging trajectory is not finite, gives -inf."""
    points = np.asarray(theta, dtype=float)
    finite = np.isfinite(points).all(axis=-1)
    values = np.full(points.shape[:-1], -np.inf)
    gradients = np.zeros(points.shape)
    values[finite], gradients[finite] = function(points[finite])
    return values, gradients
