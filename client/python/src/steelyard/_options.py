"""From keyword arguments to the API's options."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from steelyard.errors import BadInput
from steelyard.v1.fit_pb2 import FitOptions


class SamplerOptions(TypedDict, total=False):
    """The fields of FitOptions. Those left out take defaults that suit the sampler and model."""

    sampler: Literal["nuts", "ensemble"]
    chains: int
    warmup: int
    draws: int
    max_draws: int
    walkers: int
    moves: Literal["mixed", "stretch", "differential_evolution"]
    stand_in: bool
    seed: int
    evidence: float


def choice(enum: Any, argument: str, word: str) -> str:
    """The enum's name for a word in lower case."""
    words = [name.lower() for name in enum.DESCRIPTOR.values_by_name]
    if word.lower() not in words:
        raise BadInput(f"{argument} must be one of {', '.join(words)}, not {word!r}")
    return word.upper()


def fit_options(options: Mapping[str, Any]) -> FitOptions:
    known = SamplerOptions.__annotations__
    if unknown := options.keys() - known.keys():
        raise TypeError(f"unknown option '{min(unknown)}': the sampler takes {', '.join(known)}")
    fields = dict(options)
    for name, enum in (("sampler", FitOptions.Sampler), ("moves", FitOptions.Moves)):
        if name in fields:
            fields[name] = choice(enum, name, fields[name])
    return FitOptions(**fields)
