"""Draws as ArviZ wants them."""

from typing import Any

import arviz
import numpy as np

from steelyard._columns import Columns, Floats
from steelyard.errors import BadInput

_STATISTICS: dict[str, tuple[str, type]] = {
    "lp__": ("lp", float),
    "accept_stat__": ("acceptance_rate", float),
    "stepsize__": ("step_size", float),
    "treedepth__": ("tree_depth", int),
    "n_leapfrog__": ("n_steps", int),
    "divergent__": ("diverging", bool),
    "energy__": ("energy", float),
    "walker__": ("walker", int),
}


def to_arviz(
    draws: dict[str, Floats],
    statistics: dict[str, Floats],
    attributes: dict[str, str],
    pointwise: Columns,
) -> Any:
    # Walker after walker: interleaved, they would look like independent draws.
    walkers = statistics.get("walker__")
    order = slice(None) if walkers is None else np.argsort(walkers[0], kind="stable")

    posterior: dict[str, Any] = {}
    groups: dict[str, dict[str, Floats]] = {}
    for name, values in draws.items():
        stem, bracket, label = name.partition("[")
        if stem in ("chain", "draw"):
            raise BadInput(f"ArviZ keeps the name '{stem}' for itself: rename the parameter")
        posterior[stem] = values[:, order]
        if bracket:
            groups.setdefault(stem, {})[label.removesuffix("]")] = values[:, order]
    for stem, members in groups.items():
        posterior[stem] = np.stack(list(members.values()), axis=-1)

    sample_stats: dict[str, Any] = {}
    for column, values in statistics.items():
        name, kind = _STATISTICS.get(column, (column.removesuffix("__"), float))
        sample_stats[name] = values[:, order].astype(kind)

    data = {"posterior": posterior, "sample_stats": sample_stats}
    coords: dict[str, Any] = {f"{stem}_group": list(members) for stem, members in groups.items()}
    dims = {stem: [f"{stem}_group"] for stem in groups}
    if len(terms := pointwise.get("term", ())):
        # One variable, since arviz.loo takes no more.
        values = pointwise["log_likelihood"].reshape(*statistics["lp__"].shape, len(terms))
        data["log_likelihood"] = {"observations": values[:, order]}
        dims["observations"] = ["observation"]
        data["observed_data"] = {}
        for key in (key for key in pointwise if "/" in key):
            term, _, column = key.partition("/")
            name = (column if len(set(terms)) == 1 else f"{term}_{column}").replace("/", "_")
            name += "_observed" * (name in dims or name in ("chain", "draw", "observation"))
            data["observed_data"][name] = pointwise[key]
            dims[name] = ["observation" if len(set(terms)) == 1 else f"{term}_observation"]
    layout = {"coords": coords, "dims": dims}
    # ArviZ 1 takes the groups as one argument.
    old = arviz.__version__.startswith("0.")
    result = arviz.from_dict(**data, **layout) if old else arviz.from_dict(data, **layout)
    if len(terms):
        result.log_likelihood.coords["term"] = ("observation", terms)
    result.posterior.attrs.update(inference_library="steelyard", **attributes)
    return result
