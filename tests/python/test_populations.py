"""Populations whose events are known through posterior samples."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import steelyard as sy

POINT = [3.4, 1.1, 5.08, 86.85, 0.04, 33.73, 3.56, 4.83, 2.9]
GRADIENT = [2.73623, -0.07901, 0.07621, -0.00001, -10.29621, 0.29658, -0.48267, -0.11588, -0.04342]


def test_the_black_holes_have_their_reference_values(server, shared):
    model = server.model(shared / "models/gwtc3.toml")
    value, gradient = model.log_likelihood_and_gradient(POINT)
    assert value == pytest.approx(-524.790542, abs=1e-5)
    assert gradient == pytest.approx(GRADIENT, abs=1e-4)
    (health,) = model.evaluate(POINT, bank_health=True).bank_health
    assert health.samples.log_likelihood_variance == pytest.approx(0.3960, abs=1e-4)


def test_too_few_samples_fail_the_audit_by_name(server, shared):
    samples = pd.read_csv(shared / "data/gwtc3/samples.csv.gz").groupby("event").head(100)
    injections = pd.read_csv(shared / "data/gwtc3/injections.csv.gz").sample(5000, random_state=0)
    tables = {"samples": samples, "injections": injections}
    model = server.model(shared / "models/gwtc3.toml", tables=tables, fixed={"mmax": 86.85})
    with pytest.warns(sy.FailedChecksWarning):
        fit = model.fit(chains=2, draws=200)
    assert not fit.summary.audit.ok
    (problem,) = [problem for problem in fit.problems if "too small" in problem]
    assert "Monte Carlo variance" in problem and "the event 'GW" in problem


def simulated_catalogue(seed, events=60, samples=400):
    """Values are normal(1, 0.5), measured to 0.3, and detected if measured above 0.8."""
    random = np.random.default_rng(seed)
    measured = random.normal(1, np.hypot(0.5, 0.3), 10 * events)
    measured = measured[measured > 0.8][:events]
    # Under a normal(0, 2) prior.
    variance = 1 / (1 / 0.3**2 + 1 / 2**2)
    drawn = random.normal(measured[:, None] * variance / 0.3**2, variance**0.5, (events, samples))
    injected = random.normal(1, 1.2, 30_000)
    found = injected[random.normal(injected, 0.3) > 0.8]
    model = {
        "tables": {
            "samples": {"event": np.repeat(np.arange(events), samples), "x": drawn.ravel()},
            "found": {"x": found},
        },
        "parameters": {"mean": "uniform(0, 2)", "sd": "uniform(0.2, 1)"},
        "terms": {
            "population": {
                "kind": "unbinned",
                "data": "samples",
                "event": "event",
                "log_sample_prior": "normal_lpdf(x, 0, 2)",
                "bank": "found",
                "log_proposal": "normal_lpdf(x, 1, 1.2)",
                "log_density": "normal_lpdf(x, mean, sd)",
            }
        },
    }
    return model, measured


def test_samples_and_injections_give_the_closed_form(server):
    spec, measured = simulated_catalogue(0, samples=4000)
    points = np.array([[1, 0.5], [0.8, 0.6], [1.2, 0.4]])
    found = server.model(spec).log_likelihood(points)
    exact = [
        (
            stats.norm(mean, np.hypot(sd, 0.3)).logpdf(measured)
            - stats.norm(mean, np.hypot(sd, 0.3)).logsf(0.8)
        ).sum()
        for mean, sd in points
    ]
    assert np.diff(found) == pytest.approx(np.diff(exact), abs=0.3)


@pytest.mark.slow
def test_intervals_cover_over_simulated_catalogues(server):
    ranks = []
    for seed in range(200):
        fit = server.model(simulated_catalogue(seed)[0]).fit(chains=2, seed=seed)
        ranks.append([(fit.draws["mean"] < 1).mean(), (fit.draws["sd"] < 0.5).mean()])
    for level in (0.68, 0.95):
        covered = (np.abs(np.array(ranks) - 0.5) < level / 2).mean(axis=0)
        print(f"{level:.0%} intervals cover {covered}")
        assert covered == pytest.approx(level, abs=3 * np.sqrt(level * (1 - level) / 200))
