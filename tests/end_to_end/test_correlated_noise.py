"""Planets under correlated noise, against answers computed by other programs."""

import numpy as np
import pytest


def test_the_likelihood_of_eprv3(server, shared):
    model = server.model(shared / "models/eprv3.toml")
    assert model.info.terms[0].solver == "dense, diagonalised once"
    at = dict(period=42, phase=0.25, k_plus_1=3, e_cdf=0.5, w=1, j_plus_1=2, offset=0)
    assert model.log_likelihood(at) == pytest.approx(-452.82550692, rel=1e-8)


def test_the_likelihood_of_k2_131(server, shared):
    at = dict(period=0.3693038, tc=2457582.9360, k=6.5, lifetime=13.4, rotation=9.64, smooth=0.39)
    for name, values in dict(offset=(-6695, 0), jitter=(2, 5), amplitude=(25, 30)).items():
        at[f"{name}[harps-n]"], at[f"{name}[pfs]"] = values
    model = server.model(shared / "models/k2_131.toml")
    assert model.log_likelihood(at) == pytest.approx(-245.83028156, rel=1e-8)


def test_the_posterior_of_k2_131_and_the_band_of_its_planet(cli, shared, tmp_path):
    path = shared / "models/k2_131.toml"
    summary = cli("fit", path, "--draws", 3000, "-o", "fit", "--json").json
    found = {parameter["name"]: parameter for parameter in summary["parameters"]}
    expected = {
        "k": (6.50, 1.44),
        "amplitude[harps-n]": (25.7, 8.2),
        "amplitude[pfs]": (29.6, 10.2),
    }
    for name, (mean, sd) in expected.items():
        assert found[name]["mean"] == pytest.approx(mean, abs=0.15 * sd)
        assert found[name]["sd"] == pytest.approx(sd, rel=0.1)

    # A quarter of a period before the transit, the star recedes at k.
    (tmp_path / "times.csv").write_text(f"time\n{2457582.9360 - 0.3693038 / 4}\n")
    flags = ["--from", "fit", "--x", "times.csv", "--formula", "kepler_rv(time, period, tc, k)"]
    header, row = cli("predict", path, *flags).out.splitlines()
    band = dict(zip(header.split(","), map(float, row.split(",")), strict=True))
    assert (band["mean"], band["sd"]) == pytest.approx(expected["k"], abs=0.3)


def test_a_formula_of_a_rows_term(cli, server, line, tmp_path):
    found = server.model(line.path).predict(at={"a": 1, "b": 2}, formula="a + b * x")
    np.testing.assert_allclose(found["mean"], 1 + 2 * line.x)
    alone = cli("predict", line.path, "--at", "a=1,b=2", "--formula", "a + b", "-o", "out").out
    assert alone.splitlines() == ["mean,variance,sd,q05,median,q95", "3,0,0,3,3,3"]
    assert (tmp_path / "out/prediction.html").is_file()
