"""Chains with a weight for each row, as Cobaya and GetDist write them."""

import numpy as np
import pytest

MODEL = """
tables.d = "d.csv"
parameters.m = "normal(0, 9)"
terms.t = { kind = "gaussian", data = "d", y = "y", mean = "m", variance = "1" }
"""


@pytest.fixture(params=["cobaya", "getdist"])
def chains(request, tmp_path):
    """Draws of m from a standard normal, which count nine times where they are positive."""
    paths, weights, draws = [], [], []
    for number, rows in enumerate([3000, 3500], start=1):
        m = np.random.default_rng(number).normal(size=rows)
        weight = np.where(m > 0, 9, 1)
        table = np.column_stack([weight, m**2 / 2, m])
        if request.param == "cobaya":
            paths.append(tmp_path / f"c.{number}.txt")
            np.savetxt(paths[-1], table, header="   weight    minuslogpost    m")
        else:
            paths.append(tmp_path / f"c_{number}.txt")
            np.savetxt(paths[-1], table)
            (tmp_path / "c.paramnames").write_text("m\t\\mu_{\\rm x}\n")
        weights += list(weight)
        draws += list(m)
    return paths, np.repeat(draws, weights)


def test_diagnose_counts_the_weights(chains, cli, server):
    paths, draws = chains
    [m] = cli("diagnose", *paths, "--json").json["parameters"]
    assert (m["mean"], m["sd"]) == pytest.approx((draws.mean(), draws.std(ddof=1)), rel=1e-12)
    assert m["median"] == pytest.approx(np.median(draws), abs=0.02)
    assert server.diagnose(paths).parameters[0].median == m["median"]


def test_predict_counts_the_weights(chains, cli, tmp_path):
    paths, draws = chains
    (tmp_path / "d.csv").write_text("y\n1\n2\n")
    (tmp_path / "m.toml").write_text(MODEL)
    for source in (".", "c", paths[0]):
        columns = cli("predict", "m.toml", "--from", source, "--json").json["columns"]
        [mean] = [column["numbers"] for column in columns if column["name"] == "mean"]
        assert mean == pytest.approx([draws.mean()] * 2, abs=0.1)
