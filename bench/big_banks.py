"""A whole fit on a bank of ten million rows, with the stand-in and with plain NUTS.

The toy's fits are one chain, since chains are independent and each costs the same. The audit is
made once a fit, so it weighs four times as much here as in a default fit.
"""

import sys
import warnings
from typing import Any

import arviz
import numpy as np

import steelyard as sy
from bench import toy_peers
from bench.effective_draws import Yield, measure, steelyard_sampler
from bench.harness import Table, duration

KEPT_SHARE = 0.69


def survey(drawn: int, seed: int, magnitude_sd: float, colour_sd: float) -> dict[str, Any]:
    return {
        "simulate": drawn,
        "seed": seed,
        "columns": [
            "z ~ uniform(0.05, 1.05)",
            f"c ~ normal(0, {colour_sd})",
            f"M0 ~ normal(-19.3, {magnitude_sd})",
            "mb = M0 + distmod(z, 0.3) + 3.1 * c",
            "noise ~ normal(0, 0.3)",
        ],
        "where": "mb + noise < 24",
    }


def toy(supernovae: int, bank_rows: int) -> dict[str, Any]:
    return toy_peers.model({}, {}) | {
        "tables": {
            "observed": survey(supernovae, 2, 0.1, 0.1),
            "bank": survey(round(bank_rows / KEPT_SHARE), 1, 0.16, 0.13),
        },
        "terms": {
            "supernovae": {
                "kind": "unbinned",
                "data": "observed",
                "bank": "bank",
                "log_density": "normal_lpdf(M, MB, sigma_int) + normal_lpdf(c, mean_c, sigma_c)",
                "log_proposal": "normal_lpdf(M0, -19.3, 0.16) + normal_lpdf(c, 0, 0.13)",
            }
        },
    }


def largest_gap(first: Yield, second: Yield) -> float:
    """Between the means or the variances of any parameter, in combined Monte Carlo errors."""
    gaps = []
    for i in range(first.draws.shape[2]):
        a, b = first.draws[:, :, i], second.draws[:, :, i]
        for pair in ((a, b), ((a - a.mean()) ** 2, (b - b.mean()) ** 2)):
            error = np.sqrt(sum(x.var() / arviz.ess(x, method="mean") for x in pair))
            gaps.append(abs(pair[0].mean() - pair[1].mean()) / error)
    return float(max(gaps))


def largest_skewness(found: Yield) -> float:
    values = found.draws.reshape(-1, found.draws.shape[2])
    return float(np.abs((((values - values.mean(0)) / values.std(0)) ** 3).mean(0)).max())


def main(names: list[str] | None = None) -> bool:
    warnings.simplefilter("ignore")
    columns = ["Model", "Skewness", "Plain NUTS", "Stand-in", "Speed-up", "Gap, in errors"]
    table = Table("Big banks: least ESS and CPU time", *columns)
    # A handful of supernovae leave the posterior skewed. It is checked on more chains.
    cases = {"toy": (5000, 10_000_000, 1), "skewed": (100, 100_000, 4)}
    with sy.connect("") as server:
        for name in names or cases:
            supernovae, rows, chains = cases[name]
            model = server.model(toy(supernovae, rows))
            plain = measure(
                server, steelyard_sampler(model, chains=chains, draws=1000, stand_in=False)
            )
            default = measure(server, steelyard_sampler(model, chains=chains, draws=1000))
            ratio = default.rate / plain.rate
            table.row(
                f"{name}, {model.info.terms[0].bank_rows:,} bank rows",
                f"{largest_skewness(plain):.2f}",
                *(f"{found.ess:.0f} in {duration(found.seconds)}" for found in (plain, default)),
                table.at_least(ratio, 5) if name == "toy" else f"{ratio:.2g}x",
                table.at_most(largest_gap(plain, default), 4),
            )
    return table.met


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else 1)
