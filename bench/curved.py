"""pantheon_full.toml, whose posterior is curved: its evaluations, its answer and its speed.

The peer is nutpie on a JAX likelihood, scored as in `sampling`. It runs one chain for each seed,
from the posterior's mean. `python -m bench.curved CASE...` runs some of the cases alone.
"""

import re
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from scipy import special, stats

import steelyard as sy
from bench.bank_peers import Columns, Distances
from bench.big_banks import largest_gap
from bench.contenders import Floats, Likelihood
from bench.effective_draws import Yield, measure, steelyard_sampler
from bench.harness import ROOT, SHARED, Table, time_together
from bench.sampling import compare, new_table, run_cases
from bench.sampling_peers import nutpie_on_function

MODEL = SHARED / "models/pantheon_full.toml"
SEEDS = range(10)
MOST_EVALUATIONS = 20_000
LONG_DRAWS = 2500

SURVEYS = [0, 1, 4, 15]
# The peak and the two widths of each survey's colours.
COLOURS = np.array(
    [[-0.055, 0.023, 0.150], [-0.038, 0.048, 0.079], [-0.065, 0.044, 0.120], [-0.077, 0.029, 0.121]]
)
# Of the first seven parameters. The rest have normal priors, in the log for colour_width.
BOUNDS = np.array(
    [[0.1, 0.5], [-2, -0.4], [-0.15, 0.15], [0.1, 0.2], [2.3, 3.9], [0.03, 0.15], [-0.05, 0.15]]
)
PRIOR_SDS = np.array([0.03] * 4 + [0.2] + [0.3] * 4)
WIDTH = 11
NEAR_MEAN = np.array([0.29, -1.05, 0.033, 0.142, 2.85, 0.08, 0.058, *[0.01] * 4, 1.05, *[0] * 4])


def _classified(rows: Columns) -> tuple[Any, Any, Any]:
    """Each row's survey, its host's half, and its cell, of which a stratum has 30."""
    survey = np.searchsorted(SURVEYS, rows["IDSURVEY"] * np.isin(rows["IDSURVEY"], SURVEYS))
    digits = rows["PKMJD"] * 137.3 + rows["mB"] * 1e4 * np.pi
    unknown = (rows["HOST_LOGMASS"] == 10) & (rows["HOST_LOGMASS_ERR"] == 0)
    massive = np.where(unknown, digits % 1 < 0.5, rows["HOST_LOGMASS"] > 10)
    modulus = Distances(rows["zHD"]).modulus(np, 0.3)
    residual = rows["mB"] + 0.154 * rows["x1"] - 3.1 * rows["c"] - modulus + 19.365
    cell = 2 * survey + massive
    for values, edges in (
        (rows["zHD"], [0.01, 0.1, 0.2, 0.3, 0.5, 0.7, 1.11]),
        (residual, [-np.inf, -0.15, -0.05, 0.05, 0.15, np.inf]),
        (rows["c"], [-0.3, -0.06, 0.02, 0.3]),
        (rows["x1"], [-3, 0, 3]),
    ):
        place, bins = np.digitize(values, edges) - 1, len(edges) - 1
        cell = np.where((cell < 0) | (place < 0) | (place >= bins), -1, cell * bins + place)
    return survey, massive, cell


def jax_log_likelihood(data: Columns, bank: Columns) -> Likelihood:
    """The bank is sorted by bin, distances are tabulated, and the Student-t is a whole power."""
    survey, massive, cell = _classified(bank)
    order = np.argsort(cell, kind="stable")[np.sum(cell < 0) :]
    b = {name: np.asarray(values)[order] for name, values in bank.items()}
    survey, half = survey[order], massive[order] - 0.5
    filled, bins = np.unique(cell[order], return_inverse=True)
    k = np.bincount(_classified(data)[2] + 1, minlength=filled[-1] + 2)[filled + 1].astype(float)
    strata = np.unique(filled // 30, return_inverse=True)[1]
    data_of_strata = np.bincount(strata, k)
    used, seen = np.flatnonzero(data_of_strata[strata]), np.flatnonzero(k)

    by_x0 = -2.5 / (np.log(10) * b["x0"])
    variance = b["mBERR"] ** 2 + (0.154 * b["x1ERR"]) ** 2 + (3.1 * b["cERR"]) ** 2
    variance += 2 * by_x0 * (0.154 * b["COV_x1_x0"] - 3.1 * b["COV_c_x0"])
    variance = np.maximum(variance - 2 * 0.154 * 3.1 * b["COV_x1_c"], 0)
    x1, c = b["SIM_x1"], b["SIM_c"]
    scatter = b["mB"] - b["SIM_mB"] + 0.154 * (b["x1"] - x1) - 3.1 * (b["c"] - c)
    peak, blue, red = COLOURS[survey].T
    colour, distances = c - peak, Distances(b["SIM_ZCMB"])
    offset = scatter + distances.modulus(np, 0.3)
    proposal = stats.t.logpdf(scatter, 83, 0, 1.06 * np.sqrt(variance + 0.09**2))
    proposal -= 0.5 * (colour / np.where(colour < 0, blue, red)) ** 2

    def log_likelihood(p: Any) -> Any:
        om, w, dM, alpha, beta, sigma, step = p[:7]
        r = offset - distances.modulus(jnp, om, w, 0.0) - dM + step * half
        r += (alpha - 0.154) * x1 - (beta - 3.1) * c
        precision = 1 / (variance + sigma**2)
        moved = colour - p[7:WIDTH][survey]
        pull = moved * jnp.where(moved < 0, 1 / blue, 1 / red) / p[WIDTH]
        rest = jnp.exp(p[WIDTH + 1 :][survey] * x1 - 0.5 * pull**2 - proposal)
        weights = rest * jnp.sqrt(precision) / (1 + r**2 * precision / (83 * 1.06**2)) ** 42
        totals, squares = (
            jax.ops.segment_sum(x, bins, len(k), indices_are_sorted=True)
            for x in (weights, weights**2)
        )
        f = data_of_strata / jax.ops.segment_sum(totals, strata, len(data_of_strata))
        a, t = totals**2 / squares + 1, f[strata] * squares / totals
        with_data = k[seen] * jnp.log(t[seen]) + gammaln(k[seen] + a[seen]) - gammaln(a[seen])
        return with_data.sum() - ((k + a) * jnp.log1p(t))[used].sum() - special.gammaln(k + 1).sum()

    return log_likelihood


def _unconstrained(log_likelihood: Likelihood) -> tuple[Likelihood, Floats]:
    """The log-posterior, and NEAR_MEAN, in the space that a sampler sees."""
    low, high = BOUNDS.T

    def log_posterior(position: Any) -> Any:
        share, rest = jax.nn.sigmoid(position[:7]), position[7:]
        point = jnp.concatenate([low + (high - low) * share, rest])
        point = point.at[WIDTH].set(jnp.exp(point[WIDTH]))
        prior = jnp.log(share * (1 - share)).sum() - 0.5 * ((rest / PRIOR_SDS) ** 2).sum()
        return log_likelihood(point) + prior

    start = np.concatenate([special.logit((NEAR_MEAN[:7] - low) / (high - low)), NEAR_MEAN[7:]])
    start[WIDTH] = np.log(start[WIDTH])
    return log_posterior, start


def _most_uncounted() -> int:
    """A summary leaves out the passes over the bank of the audit and of the test of the bins."""
    audit = (ROOT / "core/analysis/checks/bank_audit.h").read_text()
    checks = (ROOT / "core/terms/bank/checks/bank_checks.cc").read_text()
    limits = dict(re.findall(r"(k\w+) = (\d+);", audit + checks))
    return int(limits["kAuditDraws"]) * int(limits["kMostAuditRounds"]) + int(
        limits["kDrawsOfABank"]
    )


def seeds(server: sy.Server) -> bool:
    model = server.model(MODEL)
    table = Table("pantheon_full.toml, by seed", "Seed", "OK", "Evaluations", "Of the limit")
    fits = []
    for seed in SEEDS:
        fit = model.fit(seed=seed, progress=False)
        spent = fit.summary.gradient_evaluations + fit.summary.value_evaluations + _most_uncounted()
        table.met &= fit.ok
        table.row(seed, fit.ok, f"at most {spent:,}", table.at_most(spent / MOST_EVALUATIONS, 1))
        fits.append(np.stack([fit.draws[name][:, :1000] for name in model.parameter_names], -1))
    pooled = np.concatenate(fits)
    plain = steelyard_sampler(model, stand_in=False, draws=LONG_DRAWS)(len(SEEDS))
    for name, draws in (("All seeds", pooled), ("Plain NUTS", plain)):
        om, w = draws[:, :, 0], draws[:, :, 1]
        print(f"\n{name}: om {om.mean():.4f} ± {om.std():.4f}, w {w.mean():.3f} ± {w.std():.3f}")
    gap = table.at_most(largest_gap(Yield(0, 0, plain), Yield(0, 0, pooled)), 4)
    print("\nThe largest gap between their means or variances, in errors:", gap)
    return table.met


def speed(server: sy.Server) -> bool:
    model = server.model(MODEL)
    in_jax = jax_log_likelihood(*(server.simulate(MODEL, name) for name in ("observed", "mocks")))
    value, gradient = jax.jit(jax.value_and_grad(in_jax))(NEAR_MEAN)
    our_value, our_gradient = model.log_likelihood_and_gradient(NEAR_MEAN)
    np.testing.assert_allclose(value, our_value, rtol=1e-5)
    np.testing.assert_allclose(gradient, our_gradient, atol=2e-3 * np.abs(our_gradient).max())
    log_posterior, start = _unconstrained(in_jax)
    compiled = jax.jit(jax.value_and_grad(log_posterior))
    batch = np.tile(NEAR_MEAN, (40, 1))
    times = time_together(
        {
            "JAX": lambda: jax.block_until_ready(compiled(start)),
            "Steelyard": lambda: model.log_likelihood_and_gradient(batch),
        }
    )
    print(f"\nA gradient takes {times['Steelyard'] / len(batch)}, and in JAX {times['JAX']}.")
    table = new_table("pantheon_full.toml")
    ours = measure(server, steelyard_sampler(model))
    compare(server, table, ours, "nutpie on JAX", nutpie_on_function(compiled, start), 20)
    return table.met


CASES: dict[str, Callable[[sy.Server], bool]] = {"seeds": seeds, "speed": speed}


def main(names: list[str] | None = None) -> bool:
    return run_cases(CASES, names)


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else 1)
