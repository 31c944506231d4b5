"""Fits the polynomials of core/astro/recombination.cc to CAMB, and prints them."""

import camb
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

OMEGA_B = (0.005, 0.04)
OMEGA_BC = (0.05, 1.0)
DEGREE = 7


def epochs(omega_b: float, omega_bc: float) -> tuple[float, float]:
    """The sound horizon at the drag epoch, and 1 + z at last scattering."""
    parameters = camb.set_params(
        H0=100 * np.sqrt(omega_bc / 0.3),
        ombh2=omega_b,
        omch2=omega_bc - omega_b,
        mnu=0.06,
        nnu=3.044,
    )
    derived = camb.get_background(parameters).get_derived_params()
    return derived["rdrag"], 1 + derived["zstar"]


def sample(places: Floats) -> tuple[Floats, Floats]:
    """The monomials and the logarithms to fit, at places in the unit square."""
    low, high = np.log([OMEGA_B, OMEGA_BC]).T
    densities = np.exp(low + places * (high - low))
    p, q = np.log(densities / [0.02, 0.15]).T
    monomials = [p**i * q**j for i in range(DEGREE + 1) for j in range(DEGREE + 1 - i)]
    return np.transpose(monomials), np.log([epochs(*pair) for pair in densities])


def main() -> None:
    nodes = (1 - np.cos(np.linspace(0, np.pi, 20))) / 2
    fits = np.linalg.lstsq(*sample(np.array([(a, b) for a in nodes for b in nodes])))[0]
    monomials, wanted = sample(np.random.default_rng(0).random((200, 2)))
    errors = np.abs(monomials @ fits - wanted).max(axis=0)
    for name, fit, error in zip(("kDragHorizon", "kLastScattering"), fits.T, errors, strict=True):
        print(f"// Within {error:.0e} of CAMB {camb.__version__}.")
        print(f"constexpr Fit {name} = {{{', '.join(f'{c:.9g}' for c in fit)}}};")


if __name__ == "__main__":
    main()
