"""The data beside the model, for each kind of term, and the pages of profiles and comparisons."""

import csv

import numpy as np
import pytest

POSTERIOR = ["corner", "traces"]
QUICK = ["--chains", 2, "--warmup", 200, "--draws", 300]

TERMS = {
    "gaussian": 'y = "mb"\nmean = "M + distmod(z, om) + 0.1 * colour"\nvariance = "error^2"',
    "rows": 'log_density = "normal_lpdf(mb, M + distmod(z, om) + 0.1 * colour, error)"',
}


def saved_rows(page, figure):
    with page.expect_download() as download:
        page.locator(f"[data-name={figure}]").get_by_text("Save CSV").click()
    return list(csv.DictReader(download.value.path().read_text().splitlines()))


def hubble(tmp_path, kind):
    """Three error bars are huge, and the model's slope in colour is too small by 0.5."""
    (tmp_path / "hubble.toml").write_text(f"""
        [tables.sn]
        simulate = 400
        columns = [
          "colour ~ uniform(-1, 1)",
          "z ~ uniform(0.05, 1)",
          "error = if(row < 3, 500, 0.1)",
          "mb ~ normal(-19 + distmod(z, 0.3) + 0.6 * colour, error)",
        ]
        [parameters]
        om = "uniform(0, 1)"
        M = "uniform(-21, -17)"
        [terms.sn]
        kind = "{kind}"
        data = "sn"
        {TERMS[kind]}
    """)
    return tmp_path / "hubble.toml"


@pytest.mark.parametrize("kind", TERMS)
def test_a_hubble_diagram_shows_its_misfit(cli, tmp_path, open_page, kind):
    cli("fit", hubble(tmp_path, kind), "-o", "out", *QUICK, exits=3)
    page = open_page(tmp_path / "out/report.html", [*POSTERIOR, "sn-residuals", "sn-trends"])
    rows = saved_rows(page, "sn-residuals")
    assert len(rows) == 400 and "z" in rows[0]
    assert np.median([float(row["sd"]) for row in rows]) == pytest.approx(0.1)
    ticks = page.locator("[data-name=sn-residuals] .role-axis-label text").all_text_contents()
    assert max(abs(float(tick.replace("\N{MINUS SIGN}", "-"))) for tick in ticks) < 30

    trend = [row for row in saved_rows(page, "sn-trends") if row["column"] == "colour"]
    at, mean = np.array([[row["at"], row["mean_residual"]] for row in trend], dtype=float).T
    assert np.polyfit(at, mean, 1)[0] == pytest.approx(0.5, abs=0.04)
    assert page.locator("[data-table=checks] .flagged").count() > 0


def test_a_prediction_is_drawn_through_its_data(cli, tmp_path, open_page):
    grid = "z,colour\n" + "".join(f"{z},0\n" for z in np.linspace(0.01, 1.1, 30))
    (tmp_path / "grid.csv").write_text(grid)
    model = hubble(tmp_path, "gaussian")
    cli("predict", model, "--x", "grid.csv", "--at", "om=0.3,M=-19", "-o", "out")
    page = open_page(tmp_path / "out/prediction.html", ["prediction"])
    assert page.locator(".role-mark.mark-symbol path").count() == 400
    assert "hubble" in page.title()


def test_a_bank_is_shown_within_its_strata(cli, tmp_path, open_page):
    (tmp_path / "m.toml").write_text("""
        [tables]
        data = { simulate = 300, columns = ["site = row < 100", "x ~ normal(0, 1)"] }
        bank = { simulate = 9000, seed = 1, columns = ["site = row < 4000", "x ~ normal(0, 2)"] }
        [parameters]
        centre = "uniform(-1, 1)"
        [terms.t]
        kind = "binned"
        data = "data"
        bank = "bank"
        log_density = "normal_lpdf(x, centre, 1)"
        log_proposal = "normal_lpdf(x, 0, 2)"
        strata = [{ on = "site" }]
        axes = [{ on = "x", min = -5, max = 5, bins = 5 }]
    """)
    cli("fit", "m.toml", "-o", "out", *QUICK, exits=None)
    figures = [*POSTERIOR, "t-projections", "t-strata", "t-coverage", "audit"]
    bins = saved_rows(open_page(tmp_path / "out/report.html", figures), "t-strata")
    for within, count in [("site = 0", 200), ("site = 1", 100)]:
        for key in ("observed", "expected"):
            total = sum(float(row[key]) for row in bins if row["within"] == within)
            assert total == pytest.approx(count, rel=1e-5)


def test_the_pages_of_a_profile_and_a_comparison(cli, line, tmp_path, open_page):
    profile = cli("profile", line.path, "b=1.5:2.5:21", "a=0:2:21", "-o", "out", "--json").json
    page = open_page(tmp_path / "out/profile.html", ["profile"])
    assert f"{profile['intervals'][0]['low']:.4f}" in page.inner_text("[data-table=intervals]")

    cli("fit", line.path, "-o", "free")
    cli("fit", line.path, "--set", "b=2", "-o", "fixed")
    _, free = cli("compare", "fixed", "free", "-o", "out", "--json").json["results"]
    page = open_page(tmp_path / "out/comparison.html", ["overlay"])
    assert f"{-free['delta_chi2']:.2f}" in page.inner_text("[data-table=comparison]")
    assert page.locator(".role-legend-label").all_text_contents() == ["fixed", "free"]
