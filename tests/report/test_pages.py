"""The pages that the command line writes, as a browser shows them."""

import csv
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest

POSTERIOR = ["corner", "traces"]

NORMALS = """
[parameters]
a = { prior = "flat()", start = 0, truth = 0.5, label = '$\\Omega_m$' }
b = { prior = "flat()", start = 0 }
[terms.t]
kind = "rows"
log_density = "normal_lpdf(a, 1, 2) + normal_lpdf(b, a, 1)"
"""

WAVE = """
[tables.wave]
simulate = 40
columns = ["x = row / 4", "noise ~ normal(0, 0.1)", "y = 2 + sin(x) + noise"]
[parameters]
level = "normal(2, 1)"
scale = "log_uniform(0.5, 5)"
[terms.wave]
kind = "gaussian"
data = "wave"
x = "x"
y = "y"
mean = "level"
variance = "0.01"
kernel = "matern32(scale) + 0.01 * matern12(1)"
"""


def bank_figures(term, *more):
    return [f"{term}-{name}" for name in ("projections", *more, "scatter", "coverage")] + ["audit"]


def series_figures(term):
    return [f"{term}-{name}" for name in ("bands", "residuals", "trends")]


def write(path, text):
    path.write_text(text)
    return path


def test_toy_report(cli, root, tmp_path, open_page):
    summary = cli("fit", root / "examples/toy.toml", "-o", "out", "--draws", 500, "--json").json
    term = re.search(r"\[terms\.(\w+)\]", (root / "examples/toy.toml").read_text())[1]
    page = open_page(tmp_path / "out/report.html", POSTERIOR + bank_figures(term))
    projections = page.evaluate("() => pageContent.terms[0].histograms")
    for projection in projections:
        assert sum(projection["expected"]) == pytest.approx(sum(projection["observed"]), rel=0.01)
    assert "passed" in page.inner_text(".verdict")
    rows = page.locator("table").first.locator("tbody tr").all()
    for row, parameter in zip(rows, summary["parameters"], strict=True):
        name, _, mean, *_ = row.locator("td").all_inner_texts()
        assert name.startswith(parameter["name"])
        shown = float(mean.replace("\N{MINUS SIGN}", "-"))
        assert shown == pytest.approx(parameter["mean"], abs=0.06 * parameter["sd"])

    cli(
        "predict",
        root / "examples/toy.toml",
        "--at",
        ",".join(f"{p['name']}={p['mean']}" for p in summary["parameters"]),
        "-o",
        "out",
    )
    open_page(tmp_path / "out/prediction.html", ["prediction"] * len(projections))


def test_dip_report(cli, shared, tmp_path, open_page):
    cli("fit", shared / "models/feature.toml", "-o", "out", exits=None)
    open_page(tmp_path / "out/report.html", POSTERIOR + series_figures("feature"))


def test_pantheon_report(cli, shared, tmp_path, open_page):
    cli("fit", shared / "models/pantheon_forward.toml", "-o", "out", "--draws", 200, exits=None)
    page = open_page(tmp_path / "out/report.html", POSTERIOR + bank_figures("hubble", "strata"))
    assert "and 26 more" in page.inner_text("main")


@pytest.mark.parametrize("sampler", ["nuts", "ensemble"])
def test_a_failed_fit_says_so_first(cli, tmp_path, open_page, sampler):
    model = write(tmp_path / "m.toml", WAVE)
    flags = ["--sampler", sampler, "--draws", 10, "--warmup", 50]
    summary = cli("fit", model, "-o", "out", "--json", *flags, exits=3).json
    page = open_page(tmp_path / "out/report.html", POSTERIOR + series_figures("wave"))
    assert page.locator(".verdict.failed li").all_text_contents() == summary["problems"]
    assert page.locator(".verdict").bounding_box()["y"] < 150


# The part of a panel that each filled contour covers, counted on a grid of points.
CONTOUR_SHARES = """(figure) => [...figure.querySelectorAll('.mark-path path')].map((path) => {
  const step = path.closest('g[transform]').firstChild.getBBox().width / 100;
  const point = (i) => new DOMPoint((i % 100 + 0.5) * step, (Math.floor(i / 100) + 0.5) * step);
  return range(10000).filter((i) => path.isPointInFill(point(i))).length / 10000;
})"""


def test_contours_enclose_the_areas_of_a_normal(cli, tmp_path, open_page):
    model = write(tmp_path / "m.toml", NORMALS)
    # The covariance has determinant 4, and the ellipse of probability p area -2 pi log(1 - p) * 2.
    areas = -4 * np.pi * np.log([0.05, 0.32])

    cli("fit", model, "-o", "fit", "--draws", 3000)
    page = open_page(tmp_path / "fit/report.html", POSTERIOR)
    box = np.prod(np.diff(page.evaluate("() => pageContent.run.summary.parameters.map(domainOf)")))
    shares = page.locator("figure").first.evaluate(CONTOUR_SHARES)
    assert box * np.array(shares) == pytest.approx(areas, rel=0.07)
    assert "Ωₘ" in page.locator("figure").first.text_content()

    cli("scan", model, "a=-9:11:41", "b=-9:11:41", "-o", "scan")
    page = open_page(tmp_path / "scan/scan.html", ["scan"])
    shares = page.locator("figure").evaluate(CONTOUR_SHARES)[-2:]
    assert 20.5**2 * np.array(shares) == pytest.approx(2 * np.pi * np.array([6.18, 2.3]), rel=0.04)
    assert page.locator(".verdict").count() == 0
    a, b, value = np.loadtxt(tmp_path / "scan/scan.csv", delimiter=",", skiprows=1).T
    assert value == pytest.approx(-((a - 1) ** 2) / 8 - (b - a) ** 2 / 2 - np.log(4 * np.pi))


def test_scan_warns_of_a_poor_grid(cli, tmp_path, open_page):
    model = write(tmp_path / "m.toml", NORMALS)
    cli("scan", model, "a=5:9:5", "--at", "b=0", "-o", "edge")
    assert "edge" in open_page(tmp_path / "edge/scan.html", ["scan"]).inner_text(".verdict")
    cli("scan", model, "a=-100:100:5", "--at", "b=0", "-o", "coarse")
    assert "coarse" in open_page(tmp_path / "coarse/scan.html", ["scan"]).inner_text(".verdict")


def test_figures_can_be_saved(cli, tmp_path, open_page):
    cli("fit", write(tmp_path / "m.toml", NORMALS), "-o", "out")
    page = open_page(tmp_path / "out/report.html", POSTERIOR)

    def saved(button):
        with page.expect_download() as download:
            page.get_by_text(button).first.click()
        return download.value.path().read_bytes()

    assert "Ωₘ" in "".join(ElementTree.fromstring(saved("Save SVG")).itertext())
    png = saved("Save PNG")
    assert png.startswith(b"\x89PNG") and int.from_bytes(png[16:20], "big") > 1500


def test_prediction_and_calibration_pages(cli, tmp_path, open_page):
    model = write(tmp_path / "m.toml", WAVE)
    inputs = write(tmp_path / "x.csv", "x\n" + "\n".join(map(str, np.linspace(12, -2, 5000))))
    cli("predict", model, "--x", inputs, "--at", "level=2,scale=2", "-o", "out")
    assert "Thinned" in open_page(tmp_path / "out/prediction.html", ["prediction"]).inner_text(
        "main"
    )

    mocks = """
    [tables.mock]
    simulate = 20
    columns = ["y ~ normal(mu, 1)"]
    [parameters]
    mu = { prior = "normal(0, 10)", truth = 1 }
    [terms.t]
    kind = "rows"
    data = "mock"
    log_density = "normal_lpdf(y, mu, 1)"
    """
    cli("calibrate", write(tmp_path / "c.toml", mocks), "--trials", 20, "-o", "out", exits=None)
    open_page(tmp_path / "out/calibration.html", ["pulls", "coverage"])
    with (tmp_path / "out/trials.csv").open() as file:
        assert [float(row["truth"]) for row in csv.DictReader(file)] == [1] * 20


def test_hundreds_of_parameters(cli, tmp_path, open_page):
    model = """
    [tables.groups]
    simulate = 1100
    columns = ["group = row", "y ~ normal(0, 1)"]
    [parameters]
    offset = { prior = "normal(0, 1)", by = "group" }
    [terms.t]
    kind = "rows"
    data = "groups"
    log_density = "normal_lpdf(y, offset[group], 1)"
    """
    flags = ["--chains", 2, "--warmup", 60, "--draws", 900]
    cli("fit", write(tmp_path / "m.toml", model), "-o", "out", *flags, exits=None)
    page = open_page(tmp_path / "out/report.html", [*POSTERIOR, "t-residuals", "t-trends"])
    page.click("summary")
    page.get_by_label("offset[100]").check()
    page.locator("[data-name=corner]", has_text="offset[100]").wait_for()


HOSTILE = [
    "</script><script>alert(1)</script>",
    "\"double\" 'single'",
    "=1+cmd|x!A0",
    "<!--",
    "a,b.c",
]


def test_users_text_stays_text(cli, tmp_path, open_page):
    file_name, column, label = '=<script>"it\'s".csv', '=</script>"y"', "=</script><img src=x>\"'"
    with (tmp_path / file_name).open("w", newline="") as file:
        rows = [(HOSTILE[i % len(HOSTILE)], np.sin(i), i) for i in range(30)]
        csv.writer(file).writerows([("group", "y", column), *rows])
    model = f"""
    [tables]
    data = [{json.dumps(file_name)}]
    [parameters]
    slope = {{ prior = "normal(0, 1)", label = {json.dumps(label)} }}
    offset = {{ prior = "normal(0, 1)", by = "group" }}
    [terms.t]
    kind = "gaussian"
    data = "data"
    x = {json.dumps(f"`{column}`")}
    y = "y"
    mean = {json.dumps(f"offset[group] + slope * `{column}`")}
    variance = 1
    kernel = "matern32(1)"
    """
    model = write(tmp_path / "m.toml", model)
    names = {"slope", *(f"offset[{text}]" for text in HOSTILE)}
    cli("fit", model, "-o", "out", "--getdist")
    cli("simulate", model, "data", "-o", "out/data.csv")
    cli("predict", model, "--x", "out/data.csv", "--from", "out", "-o", "out")
    out = tmp_path / "out"

    figures = [*POSTERIOR, *["t-bands"] * len(HOSTILE), "t-residuals", "t-trends"]
    page = open_page(out / "report.html", figures)
    assert all(text in page.inner_text("main") for text in [file_name, label, *names])
    assert page.locator("script").count() == 4 and page.locator("img").count() == 0
    assert (
        column
        in open_page(out / "prediction.html", ["prediction"]).locator("figure").text_content()
    )

    summary = json.loads((out / "summary.json").read_text())
    assert {parameter["name"] for parameter in summary["parameters"]} == names
    diagnosed = cli("diagnose", *out.glob("chain_*.csv"), "--json").json
    assert names <= {parameter["name"] for parameter in diagnosed["parameters"]}
    for path in [*out.glob("*.csv"), *out.glob("getdist*")]:
        with path.open(newline="") as file:
            assert not any(cell.startswith("=") for row in csv.reader(file) for cell in row), path
    with (out / "data.csv").open(newline="") as file:
        assert next(csv.reader(file)) == ["group", "y", f"'{column}", "source"]
    assert len((out / "getdist.paramnames").read_text().splitlines()) == len(names)
