"""What a reader needs of the pages: right numbers and whole labels, on any screen and on paper."""

import csv
import http.server
import json
import re
import shutil
import subprocess
import threading

import numpy as np
import pytest

POSTERIOR = ["corner", "traces"]
QUICK = ["--chains", 2, "--warmup", 200, "--draws", 300]


def model_of(tmp_path, parameters, log_density):
    path = tmp_path / "survey.toml"
    term = f'[terms.t]\nkind = "rows"\nlog_density = "{log_density}"\n'
    path.write_text(f"[parameters]\n{parameters}\n{term}")
    return path


def number(text):
    return float(text.replace("\N{MINUS SIGN}", "-"))


def cells(page, table):
    """A dict for each row of a table."""
    node = page.locator(f"[data-table={table}]")
    names = node.locator("th").all_inner_texts()
    rows = node.locator("tbody tr").all()
    return [dict(zip(names, row.locator("td").all_inner_texts(), strict=True)) for row in rows]


def saved(page, within, button):
    with page.expect_download() as download:
        page.locator(within).get_by_text(button).click()
    return download.value.path().read_text()


def settled(page):
    page.wait_for_function("() => !document.querySelector('[data-state=waiting]')")


# The curve of a scan as it is drawn, in the units of its axes.
DRAWN_CURVE = """([low, high]) => {
  const box = document.querySelector('.panel > g > .background').getBBox();
  const points = document.querySelector('.mark-line path').getAttribute('d').slice(1).split('L');
  return points.map((point) => point.split(',').map(Number)).map(([x, y]) =>
    [low + (high - low) * x / box.width, 12 - 12.4 * y / box.height]);
}"""


@pytest.mark.parametrize("points", [1000, 100_000])
def test_a_long_scan_crosses_where_its_numbers_do(cli, tmp_path, open_page, points):
    model = model_of(tmp_path, 'x = {prior = "flat()", truth = 0}', "normal_lpdf(x, 0, 0.0002)")
    cli("scan", model, f"x=-0.0125:0.0125:{points}", "-o", "out")
    page = open_page(tmp_path / "out/scan.html", ["scan"])
    end = 0.0125 * (1 + 1 / (points - 1))
    x, fall = np.array(page.evaluate(DRAWN_CURVE, [-end, end])).T
    assert np.interp(1, fall[x > 0], x[x > 0]) == pytest.approx(0.0002, rel=0.005)

    (row,) = cells(page, "intervals")
    assert number(row["68.27% low"]) == pytest.approx(-0.0002, rel=0.005)
    assert number(row["95.45% high"]) == pytest.approx(0.0004, rel=0.005)
    assert page.locator(".role-legend-label").all_text_contents() == ["68.27%", "95.45%", "truth"]


def test_dragging_zooms_along_x(cli, tmp_path, open_page):
    model = model_of(tmp_path, 'x = "flat()"', "normal_lpdf(x, 0, 1)")
    cli("scan", model, "x=-100:100:2001", "-o", "out")
    page = open_page(tmp_path / "out/scan.html", ["scan"])

    def widest_tick():
        labels = page.locator(".role-axis-label").first.locator("text").all_text_contents()
        return max(map(number, labels))

    box = page.locator(".panel > g > .background").bounding_box()
    page.mouse.move(box["x"] + 0.48 * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.52 * box["width"], box["y"] + 50)
    page.mouse.up()
    settled(page)
    assert 2 <= widest_tick() <= 5
    page.get_by_text("Zoom out").click()
    settled(page)
    assert widest_tick() >= 50


def test_a_skewed_parameter_keeps_its_quantiles(cli, tmp_path, open_page):
    model = model_of(tmp_path, 'rate = "log_uniform(1e-6, 1e3)"', "0 * rate")
    (summary,) = cli("fit", model, "-o", "out", "--json", exits=None).json["parameters"]
    page = open_page(tmp_path / "out/report.html", POSTERIOR)
    (row,) = cells(page, "parameters")
    for name, key in [("5%", "q05"), ("Median", "median"), ("95%", "q95")]:
        assert number(row[name]) == pytest.approx(summary[key], rel=0.05)
    assert "log₁₀ rate" in page.locator("[data-name=corner]").text_content()
    assert "survey" in page.title()


BANK = """
[tables.data]
simulate = 300
columns = ["x ~ normal(0, 1)"]
[tables.bank]
simulate = 20000
seed = 2
columns = ["x ~ normal(0, 1.5)"]
[parameters.cross_section]
prior = "uniform(1e-27, 5e-27)"
truth = 2.73e-27
label = '$\\langle\\sigma v\\rangle$'
[parameters]
time_of_transit = { prior = "normal(2459000.51257, 0.00012)", truth = 2459000.51257 }
width = { prior = "uniform(0.5, 1.4)", truth = 1 }
[terms.t]
kind = "binned"
data = "data"
bank = "bank"
log_density = "normal_lpdf(x, (cross_section - 2.73e-27) * 1e27, width)"
log_proposal = "normal_lpdf(x, 0, 1.5)"
axes = [{ on = "x", min = -3, max = 3, bins = 6 }]
"""
BANK_FIGURES = [*POSTERIOR, "t-projections", "t-coverage", "audit"]


@pytest.fixture(scope="module")
def bank_fit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bank")
    (folder / "bank.toml").write_text(BANK)
    subprocess.run(["steelyard", "fit", "bank.toml", "-o", "."], cwd=folder, capture_output=True)
    return folder


def test_every_column_is_printed_on_a4(bank_fit, tmp_path, open_page):
    page = open_page(bank_fit / "report.html", BANK_FIGURES)
    rows = cells(page, "parameters")
    assert len(rows[0]) == 13
    assert rows[0]["Truth"].startswith("2.73") and rows[0]["Truth"].endswith("27")
    margins = dict.fromkeys(["left", "right"], "1cm")
    page.pdf(path=tmp_path / "report.pdf", format="A4", margin=margins)
    command = ["pdftotext", "-layout", tmp_path / "report.pdf", "-"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for row in rows:
        numbers = list(row.values())[2:]
        assert any(line.split()[-len(numbers) :] == numbers for line in lines), numbers


def test_a_bin_tells_its_numbers(bank_fit, cli, open_page):
    page = open_page(bank_fit / "report.html", BANK_FIGURES)
    x = np.loadtxt(
        cli("simulate", bank_fit / "bank.toml", "data").out.splitlines(), delimiter=",", skiprows=1
    )
    counts, edges = np.histogram(x, 6, (-3, 3))
    bins = list(csv.DictReader(saved(page, "[data-name=t-projections]", "Save CSV").splitlines()))
    assert [int(row["observed"]) for row in bins] == list(counts)
    assert [float(row["low"]) for row in bins] == list(edges[:-1])
    k, mu, sd, pull = (
        float(bins[2][key]) for key in ("observed", "expected", "expected_sd", "pull")
    )
    assert pull == pytest.approx((k - mu) / np.sqrt(mu + sd**2), abs=1e-4)

    page.locator("[data-name=t-projections] path[fill=transparent]").nth(2).hover()
    hint = page.inner_text("[role=tooltip]").replace("\N{MINUS SIGN}", "-")
    assert all(text in hint for text in ["from -1 to 0", f"observed {counts[2]}", f"{pull:.2f}"])


def test_the_table_is_saved_as_latex_and_csv(bank_fit, open_page):
    page = open_page(bank_fit / "report.html", BANK_FIGURES)
    summary = json.loads((bank_fit / "summary.json").read_text())["parameters"]
    rows = csv.DictReader(saved(page, "[data-table=parameters]", "Save CSV").splitlines())
    assert [(row["Parameter"], float(row["Median"])) for row in rows] == [
        (parameter["name"], parameter["median"]) for parameter in summary
    ]
    latex = saved(page, "[data-table=parameters]", "Save LaTeX")
    assert latex.isascii() and latex.count("&") == 4 * 12
    for text in [r"$\langle\sigma v\rangle$ &", r"time\_of\_transit", r"$\times 10^{-27}$", r"5\%"]:
        assert text in latex


def test_a_phone_stacks_the_panels(bank_fit, open_page):
    page = open_page(bank_fit / "report.html", BANK_FIGURES)
    assert "Scroll" not in page.inner_text("[data-table=terms]")
    page.set_viewport_size({"width": 390, "height": 800})
    page.get_by_text("Scroll for more columns").first.wait_for()
    settled(page)
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 390
    for svg in page.locator("figure svg").all():
        assert svg.bounding_box()["width"] > 0.85 * float(svg.get_attribute("width"))
    panels = page.locator("[data-name=corner] .panel > g > .background").all()
    assert len({round(panel.bounding_box()["x"]) for panel in panels}) == 1 < len(panels)


def test_long_labels_are_whole(cli, tmp_path, open_page):
    names = [f"Foundation_supernova_survey_release_{i}" for i in range(7)]
    (tmp_path / "d.csv").write_text("survey,y\n" + "".join(f"{name},0\n" for name in names))
    (tmp_path / "m.toml").write_text("""
        [tables]
        d = "d.csv"
        [parameters]
        t0 = "normal(2459000.51257, 0.00012)"
        offset = { prior = "normal(0, 1)", by = "survey" }
        [terms.t]
        kind = "rows"
        data = "d"
        log_density = "normal_lpdf(y, offset[survey], 1)"
    """)
    cli("fit", "m.toml", "-o", "out", *QUICK, exits=None)
    page = open_page(tmp_path / "out/report.html", [*POSTERIOR, "t-residuals", "t-trends"])
    corner = page.locator("[data-name=corner]")
    assert "\N{HORIZONTAL ELLIPSIS}" not in corner.text_content()
    assert re.search(r"2459000\.512\d\d ± 0\.0001\d", corner.text_content())
    titles = set(corner.locator(".role-axis-title").all_text_contents())
    assert titles == {"t0", *(f"offset[{name}]" for name in names)}


def test_tex_labels_are_mathematics(cli, tmp_path, open_page):
    labels = {
        r"$\bar{f}$": "f\N{COMBINING MACRON}",
        r"$\frac{a}{R_*}$": "a/R*",
        r"$\langle\sigma v\rangle$": "⟨\N{GREEK SMALL LETTER SIGMA}v⟩",
        r"$\log_{10}(M/M_\odot)$": "log₁₀(M/M⊙)",
        r"$\frac{1+z}{\sqrt{H_0}}$": "(1+z)/√H₀",
        r"$\input{secret}$": r"\input{secret}",
    }
    lines = [f"p{i} = {{prior = 'normal(0, 1)', label = '{tex}'}}" for i, tex in enumerate(labels)]
    cli("fit", model_of(tmp_path, "\n".join(lines), "0 * p0"), "-o", "out", *QUICK, exits=None)
    page = open_page(tmp_path / "out/report.html", POSTERIOR)
    titles = page.locator("[data-name=corner] .role-axis-title")
    assert {text.replace("\u200b", "") for text in titles.all_text_contents()} == {*labels.values()}
    assert set(titles.locator("tspan[dy='3']").all_text_contents()) == {"*", "⊙"}
    assert r"\input" not in saved(page, "[data-table=parameters]", "Save LaTeX")


def test_failing_cells_are_marked(cli, tmp_path, open_page):
    model = model_of(tmp_path, 'x = "normal(0, 1)"', "0 * x")
    cli("fit", model, "-o", "fit", "--draws", 3, exits=3)
    page = open_page(tmp_path / "fit/report.html", POSTERIOR)
    assert cells(page, "parameters")[0]["R\u2011hat"] == "\N{EN DASH}"
    assert page.locator("[data-table=parameters] td:last-child.flagged").count() == 1

    (tmp_path / "biased.toml").write_text("""
        [tables.mock]
        simulate = 20
        columns = ["y ~ normal(mu + 1, 1)", "z ~ normal(sound, 1)"]
        [parameters]
        mu = { prior = "normal(0, 10)", truth = 1 }
        sound = { prior = "normal(0, 10)", truth = 1 }
        [terms.t]
        kind = "rows"
        data = "mock"
        log_density = "normal_lpdf(y, mu, 1) + normal_lpdf(z, sound, 1)"
    """)
    cli("calibrate", "biased.toml", "--trials", 20, "-o", "out", exits=3)
    page = open_page(tmp_path / "out/calibration.html", ["pulls", "coverage"])
    biased, sound = page.locator("[data-table=calibration] tbody tr").all()
    assert (
        cells(page, "calibration")[0]["Bias (sd)"] in biased.locator(".flagged").all_inner_texts()
    )
    assert sound.locator(".flagged").count() == 0


# Playwright cannot drive Debian's Firefox, so a frame around the page tells what it drew.
FRAME = b"""<iframe src="report.html" width="1000" onload="setInterval(() => {
  const states = [...this.contentDocument.querySelectorAll('figure')].map((figure) =>
    [figure.dataset.name, figure.dataset.state, figure.querySelector('svg')?.getBBox().height]);
  if (states.every(([, state]) => state !== 'waiting'))
    fetch('/', {method: 'POST', body: JSON.stringify(states)});
}, 200)"></iframe>"""
OFFLINE_FIREFOX = {
    "network.dns.disablePrefetch": True,
    "network.proxy.failover_direct": False,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


def test_firefox_draws_the_report(bank_fit, tmp_path, wait_until):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "this test needs Firefox on the PATH"
    reports = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            report = self.path == "/report.html"
            self.wfile.write((bank_fit / "report.html").read_bytes() if report else FRAME)

        def do_POST(self):
            if self.path == "/":
                reports.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        # Whatever else Firefox asks for goes to this same server, as its proxy.
        settings = {**OFFLINE_FIREFOX, "network.proxy.type": 1, "network.proxy.allow_bypass": False}
        for scheme in ("http", "ssl"):
            settings[f"network.proxy.{scheme}"] = "127.0.0.1"
            settings[f"network.proxy.{scheme}_port"] = site.server_port
        lines = [f'user_pref("{key}", {json.dumps(value)});\n' for key, value in settings.items()]
        (tmp_path / "user.js").write_text("".join(lines))
        address = f"http://127.0.0.1:{site.server_port}/"
        command = [program, "--headless", "--no-remote", "--profile", tmp_path, address]
        with subprocess.Popen(command, env={"HOME": str(tmp_path)}) as firefox:
            try:
                states = wait_until(lambda: reports and reports[0])
            finally:
                firefox.terminate()
                site.shutdown()
    assert [name for name, _, _ in states] == BANK_FIGURES
    assert all(state == "drawn" and height > 100 for _, state, height in states)
