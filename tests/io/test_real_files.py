"""Real files, fitted through the command line as they come."""

import json

import pytest

KEPLER = "data/gp/kplr001430163-2010355172524_llc.fits"


def level_model(path, table, y, error):
    path.write_text(f"""
    [tables]
    data = {table}
    [parameters]
    level = {{ prior = "flat()", start = 0 }}
    [terms.t]
    kind = "rows"
    data = "data"
    accept = ["misfit"]  # Neither a star nor the air keeps to one level.
    log_density = "normal_lpdf({y}, level, {error})"
    """)
    return path


def test_kepler_fits_file_with_a_cut(cli, shared, tmp_path):
    where = "SAP_QUALITY == 0 and isfinite(PDCSAP_FLUX)"
    table = f'{{ file = {json.dumps(str(shared / KEPLER))}, where = "{where}" }}'
    model = level_model(tmp_path / "m.toml", table, "PDCSAP_FLUX", "PDCSAP_FLUX_ERR")
    [level] = cli("fit", model, "--json").json["parameters"]
    # The weighted mean and its error, from Astropy and NumPy.
    assert level["mean"] == pytest.approx(2058624.434, abs=0.1 * 0.7085)
    assert level["sd"] == pytest.approx(0.7085, rel=0.1)


def test_co2_names_its_first_empty_cell(cli, shared, tmp_path):
    path = json.dumps(str(shared / "data/gp/co2_weekly.csv"))
    refused = cli("check", level_model(tmp_path / "m.toml", path, "co2", 1), exits=2)
    assert "co2_weekly.csv:8" in refused.err and "'co2'" in refused.err

    model = level_model(
        tmp_path / "m.toml", f'{{ file = {path}, where = "isfinite(co2)" }}', "co2", 1
    )
    [level] = cli("optimize", model, "--json").json["parameters"]
    assert level["value"] == pytest.approx(340.142247, abs=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "x,y,y_err\n1.5,2.1,0.1\n2.5,,0.1\n3.5,3.9,0.2\n4.5,5.2,0.1\n5.5,5.8,0.3\n6.5,7.3,0.1\n",
        'level;"flux ""Jy"" \\ 1"\n1;2,5\n2;3,1\n3;2,2\n4;4,9\n5;3,3\n6;4,4\n',
        "exp\n2457000.1\n2457000.4\n2457000.2\n2457000.8\n2457000.5\n",
    ],
)
def test_starter_model_runs_as_written(cli, tmp_path, text):
    (tmp_path / "my data.csv").write_text(text)
    cli("init", "my data.csv", "-o", "model.toml")
    # With no scatter to find, the optimum lies on a bound, and the exit code says so.
    assert cli("optimize", "model.toml", "--json", exits=None).json["converged"]
