"""Comparisons of fits, and the leave-one-out scores in them."""

import csv

import numpy as np
import pytest
from scipy import special, stats

import steelyard as sy


def test_a_line_beats_a_constant_by_the_closed_forms(cli, line, tmp_path):
    cli("fit", line.path, "--set", "b=1.8", "-o", "fixed", exits=None)
    cli("fit", line.path, "-o", "free")
    line.path.unlink()
    fixed, free = cli("compare", "fixed", "free", "-o", "out", "--json", exits=None).json["results"]

    slope_residuals = np.linalg.lstsq(line.design, line.y)[1][0]
    assert free["delta_chi2"] == pytest.approx(
        4 * (slope_residuals - 20 * np.var(line.y - 1.8 * line.x)), abs=1e-6
    )
    assert free["log_bayes_factor"] == pytest.approx(free["log_evidence"] - fixed["log_evidence"])
    first, (_, second) = fixed["parameters"][0], free["parameters"]
    assert second["shift"] == pytest.approx((second["mean"] - first["mean"]) / first["sd"])

    marginal = 9 * line.design @ line.design.T + 0.25 * np.eye(20)
    precision = np.linalg.inv(marginal)
    exact = stats.norm.logpdf(
        precision @ line.y / np.diag(precision), 0, np.diag(precision) ** -0.5
    )
    with (tmp_path / "out/leave_one_out.csv").open() as file:
        scores = [float(row["elpd"]) for row in csv.DictReader(file) if row["fit"] == "free"]
    assert scores == pytest.approx(exact, abs=0.08)
    assert free["loo"]["elpd"] == pytest.approx(exact.sum(), abs=0.2)
    assert free["loo"]["unreliable"] == "0"


def process(server, y=None):
    x = np.linspace(0, 10, 25)
    y = np.sin(x) + np.random.default_rng(2).normal(0, 0.2, 25) if y is None else y
    term = {"kind": "gaussian", "data": "d", "x": "x", "y": "y", "mean": 0, "variance": 0.04}
    model = {
        "tables": {"d": {"x": x, "y": y}},
        "parameters": {"scale": "uniform(0.5, 6)"},
        "terms": {"t": term | {"kernel": "matern32(scale)"}},
    }
    return server.model(model), x, y


def test_a_process_matches_leaving_each_row_out(server):
    model, x, y = process(server)
    comparison = server.compare([model.fit(), model.fit(seed=1)])

    def log_evidence(rows):
        r = 3**0.5 * np.abs(x[rows, None] - x[rows]) / np.linspace(0.5, 6, 120)[:, None, None]
        covariances = (1 + r) * np.exp(-r) + 0.04 * np.eye(len(rows))
        squares = np.linalg.inv(covariances) @ y[rows] @ y[rows]
        return special.logsumexp(-(squares + np.linalg.slogdet(2 * np.pi * covariances)[1]) / 2)

    rows = np.arange(25)
    exact = sum(log_evidence(rows) - log_evidence(np.delete(rows, i)) for i in rows)
    assert comparison.results[0].loo.elpd == pytest.approx(exact, abs=0.1)
    assert comparison.results[1].delta_elpd == pytest.approx(0, abs=0.1)


@pytest.mark.filterwarnings("ignore::steelyard.FailedChecksWarning")
def test_what_cannot_be_trusted_is_said(server, line):
    fit = server.model(line.path).fit()
    lever = {"x": [*line.x[:-1], 1000], "y": [*line.y[:-1], 2000]}
    other = server.compare(
        {"line": fit, "lever": server.model(line.path, tables={"points": lever}).fit()}
    )
    cautions = "\n".join(other.cautions)
    assert "'lever' cannot be trusted: 1 of its 20" in cautions and "different data" in cautions
    assert not any(
        map(other.results["lever"].HasField, ["delta_chi2", "delta_elpd", "log_bayes_factor"])
    )
    assert not server.compare([fit, server.model(line.path).fit(draws=30)]).ok
    with pytest.raises(sy.BadInput, match="2 to 6"):
        server.compare([fit])


@pytest.mark.parametrize(
    ("term", "cautioned"),
    [
        ({"kind": "gaussian", "y": "v", "mean": "m", "variance": 1}, True),
        ({"kind": "rows", "log_density": "normal_lpdf(v, m * u, 1)"}, True),
        ({"kind": "rows", "log_density": "normal_lpdf(u - m * v, 0, 1)"}, False),
        ({"kind": "gaussian", "y": "u", "mean": "m * v", "variance": 1}, False),
    ],
)
def test_fits_of_different_columns_get_a_caution(server, term, cautioned):
    u, v = np.random.default_rng(1).normal(size=(2, 60))
    common = {"tables": {"d": {"u": u, "v": v}}, "parameters": {"m": "normal(0, 1)"}}
    first = {"kind": "rows", "log_density": "normal_lpdf(u, m, 1)"}
    fits = [server.model(common | {"terms": {"t": t | {"data": "d"}}}).fit() for t in (first, term)]
    assert ("density of 'u', and" in "".join(server.compare(fits).cautions)) == cautioned


@pytest.mark.slow
def test_arviz_agrees(server, line):
    import arviz

    fit = server.model(line.path).fit()
    data = fit.to_arviz()
    assert data.observed_data["y"].values == pytest.approx(line.y)
    totals = data.log_likelihood["observations"].sum("observation").values
    assert totals == pytest.approx(
        line.log_likelihood(np.stack([fit.draws["b"], fit.draws["a"]], -1))
    )
    theirs = arviz.loo(data, pointwise=True)
    ours = server.compare([fit, fit]).results[0].loo
    assert ours.elpd == pytest.approx(
        float(theirs.elpd if hasattr(theirs, "elpd") else theirs.elpd_loo), abs=2e-3
    )
    assert ours.elpd_error == pytest.approx(float(theirs.se), rel=0.03)
    assert ours.largest_pareto_k == pytest.approx(float(theirs.pareto_k.max()), abs=0.03)


def test_evolving_dark_energy(cli, shared):
    model = shared / "models/desi_union3.toml"
    cli("fit", model, "--set", "w0=-1,wa=0", "--evidence", 0.02, "-o", "constant", exits=None)
    cli("fit", model, "--evidence", 0.02, "-o", "evolving", exits=None)
    _, evolving = cli("compare", "constant", "evolving", "--json", exits=None).json["results"]
    assert evolving["log_bayes_factor"] == pytest.approx(0.24, abs=0.05)
    assert evolving["delta_chi2"] == pytest.approx(-10.03, abs=0.005)
