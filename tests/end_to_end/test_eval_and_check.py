import gzip

import numpy as np
import pytest


def test_eval_gives_the_closed_form(cli, line):
    result = cli("eval", line.path, "--at", "a=1,b=-2", "--gradient", "--json").json
    assert result["log_likelihood"] == pytest.approx(line.log_likelihood([-2, 1]), rel=1e-12)
    assert result["log_prior"] == pytest.approx(line.log_prior([-2, 1]), rel=1e-12)
    assert [result["gradient"][name] for name in "ba"] == pytest.approx(line.gradient([-2, 1]))

    text = cli("eval", "--at", "a=1", "--at", "b=-2", line.path).out
    assert float(text.split()[1]) == result["log_likelihood"]


def test_a_point_outside_the_prior_is_minus_infinity(cli, line):
    line.edit('a = "normal(0, 3)"', 'a = "uniform(0, 2)"')
    assert cli("eval", line.path, "--at", "a=3,b=2", "--json").json["log_prior"] == "-Infinity"


def test_set_fixes_a_parameter(cli, line):
    result = cli("eval", line.path, "--set", "a=1", "--at", "b=2", "--json").json
    assert result["log_likelihood"] == pytest.approx(line.log_likelihood([2, 1]))
    assert cli("eval", line.path, "--set", "a=1,b=2", "--json").json["log_prior"] == 0


@pytest.mark.parametrize(
    "content",
    [
        b"a,b\n1,2\n3,4\n",
        b"\xef\xbb\xbfnote;b;a\r\nfirst;2;1\r\n\r\nsecond;4;3\r\n",
        b"A,B\n1,2\n3,4\n",
        gzip.compress(b"# a b\n1 2\n3 4\n", mtime=0),
    ],
    ids=["plain", "spreadsheet", "capitals", "gzip"],
)
def test_points_are_read_by_name_from_any_table(cli, line, tmp_path, content):
    (tmp_path / "points").write_bytes(content)
    results = cli("eval", line.path, "--points", "points", "--json").json_lines
    values = [result["log_likelihood"] for result in results]
    assert values == pytest.approx(line.log_likelihood([[2, 1], [4, 3]]))


def test_more_points_than_one_batch_come_through_a_pipe(cli, line):
    points = np.random.default_rng(2).normal(size=(60_000, 2)).round(3)
    table = "b,a\n" + "".join(f"{b},{a}\n" for b, a in points)
    out = cli("eval", line.path, "--points", "/dev/stdin", input=table).out
    values = np.loadtxt(out.splitlines(), skiprows=1)[:, 0]
    np.testing.assert_allclose(values, line.log_likelihood(points), rtol=1e-12)


def test_check_counts_rows_kept_and_cut(cli, line):
    line.edit('"line.csv"', '{ file = "line.csv", where = "x > 0" }')
    info = cli("check", line.path, "--json").json
    assert [parameter["name"] for parameter in info["parameters"]] == ["b", "a"]
    assert info["tables"] == [{"name": "points", "rows_kept": "15", "rows_cut": "5"}]
    assert ["points", "15", "5"] in [row.split() for row in cli("check", line.path).out.split("\n")]


def test_a_glob_is_relative_to_the_model_and_tells_namesakes_apart(cli, line, tmp_path):
    folder = tmp_path / "odd [nåme]"
    header, *rows = line.data.read_text().splitlines(keepends=True)
    for part, some in (("one", rows[:8]), ("two", rows[8:])):
        (folder / part).mkdir(parents=True)
        (folder / part / "rows.csv").write_text(header + "".join(some))
    model = folder / "model.toml"
    model.write_text(line.text.replace("line.csv", "*/rows.csv"))
    result = cli("eval", model, "--at", "a=1,b=2", "--json").json
    assert result["log_likelihood"] == pytest.approx(line.log_likelihood([2, 1]))
    sources = [row.split(",")[-1] for row in cli("simulate", model, "points").out.splitlines()]
    assert sources == ["source"] + ["one/rows.csv"] * 8 + ["two/rows.csv"] * 12


def test_simulate_writes_the_file_that_the_model_then_reads(cli, line, tmp_path):
    recipe = '{ simulate = 4000, seed = 3, columns = ["x = row", "y ~ normal(2 * x, 0.5)"] }'
    line.edit('points = "line.csv"', f'points = "mock.csv.gz"\nmock = {recipe}')
    assert cli("simulate", line.path, "mock", "-o", "mock.csv.gz", "--json").json["rows"] == "4000"
    x, y = np.loadtxt(tmp_path / "mock.csv.gz", delimiter=",", skiprows=1).T
    assert x.tolist() == list(range(4000))
    assert np.std(y - 2 * x) == pytest.approx(0.5, rel=0.05)
    assert cli("check", line.path, "--json").json["terms"][0]["data_rows"] == "4000"

    def noise(*flags):
        return cli("simulate", line.path, "mock", "--json", *flags).json["columns"][1]["numbers"]

    assert noise() == y.tolist()
    assert noise("--seed", 4) != y.tolist()


def test_functions_lists_the_whole_language(cli):
    listed = {usage.split("(")[0] for usage in cli("functions").out.split()}
    assert listed >= {"logaddexp", "interp", "distmod", "split_normal", "matern32", "rotation"}


def test_init_writes_a_model_that_runs_and_never_replaces_one(cli, line, tmp_path):
    cli("init", "line.csv", "-o", "models/first.toml")
    assert cli("check", "models/first.toml", "--json").json["tables"][0]["rows_kept"] == "20"
    assert "exists" in cli("init", "line.csv", exits=2).err
    assert (tmp_path / "line.toml").read_text() == line.text
