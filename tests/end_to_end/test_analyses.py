import io

import numpy as np
import pytest

PROCESS = """
[tables]
points = "line.csv"

[parameters]
level = "normal(0, 5)"

[terms.curve]
kind = "gaussian"
data = "points"
x = ["x"]
y = "y"
mean = "level"
variance = "0.25"
kernel = "4 * exp_squared(1.5)"
"""

MOCK_LINE = """
[tables.points]
simulate = 20
columns = ["x = row / 10", "y ~ normal(a + b * x, 0.5)"]

[parameters]
a = { prior = "normal(0, 3)", truth = 1 }
b = { prior = "normal(0, 3)", truth = 2 }

[terms.line]
kind = "rows"
data = "points"
log_density = "normal_lpdf(y, a + b * x, 0.5)"
"""


def kernel(left, right):
    return 4 * np.exp(-0.5 * (np.subtract.outer(left, right) / 1.5) ** 2)


def test_optimize_finds_both_modes(cli, line):
    mode = cli("optimize", line.path, "--json").json
    assert mode["converged"]
    assert [p["value"] for p in mode["parameters"]] == pytest.approx(line.mean, abs=1e-6)
    assert [p["sd"] for p in mode["parameters"]] == pytest.approx(line.sd, rel=1e-4)

    least_squares = np.polyfit(line.x, line.y, 1)
    best = cli("optimize", line.path, "--objective", "ml", "--json").json
    assert [p["value"] for p in best["parameters"]] == pytest.approx(least_squares, abs=1e-6)
    assert best["log_likelihood"] == pytest.approx(line.log_likelihood(least_squares))
    assert f"{line.mean[0]:.4f}" in cli("optimize", line.path).out


def test_scan_gives_the_grid_and_its_plot(cli, line, tmp_path):
    grid = cli("scan", line.path, "b=1:3:5", "a=-2:2:3", "-o", "out", "--json").json
    points = [[b, a] for b in np.linspace(1, 3, 5) for a in (-2, 0, 2)]
    assert grid["log_likelihood"] == pytest.approx(line.log_likelihood(points))
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "scan.csv",
        "scan.html",
        "scan.model.toml",
        "scan.record.json",
    }

    assert "edge" not in cli("scan", line.path, "b=1:3:21", "--at", "a=1").out
    assert "on the edge" in cli("scan", line.path, "b=3:4:21", "--at", "a=1").out


def test_predict_at_a_point_and_over_a_fit(cli, line, tmp_path):
    (tmp_path / "curve.toml").write_text(PROCESS)
    (tmp_path / "grid.txt").write_text("x\n4\n-2\n0.5\n")
    grid = np.array([4, -2, 0.5])

    def exact_mean(level, level_variance):
        noisy = kernel(line.x, line.x) + level_variance + 0.25 * np.eye(20)
        return level + (kernel(grid, line.x) + level_variance) @ np.linalg.solve(
            noisy, line.y - level
        )

    result = cli("predict", "curve.toml", "--x", "grid.txt", "--at", "level=1", "--json").json
    columns = {column["name"]: column["numbers"] for column in result["columns"]}
    assert columns["mean"] == pytest.approx(exact_mean(1, 0), rel=1e-9)

    cli("fit", "curve.toml", "-o", "fit")
    out = cli("predict", "curve.toml", "--x", "grid.txt", "--from", "fit", "-o", "fit").out
    table = np.genfromtxt(io.StringIO(out), delimiter=",", names=True)
    assert table["mean"] == pytest.approx(exact_mean(0, 25), abs=0.1)
    assert (tmp_path / "fit/prediction.csv").read_text() == out
    assert (tmp_path / "fit/prediction.html").exists() and (tmp_path / "fit/chain_1.csv").exists()


def test_calibration_split_between_machines_joins_to_the_whole(cli, tmp_path):
    (tmp_path / "mock.toml").write_text(MOCK_LINE)

    def calibrate(*flags):
        return cli("calibrate", "mock.toml", "--truth", "b=-1", "--json", *flags).json

    whole = calibrate("--trials", 20, "-o", "whole")
    assert whole["ok"] and whole["trials"] == 20
    b = whole["parameters"][1]
    assert b["mean"] == pytest.approx(-1, abs=4 * b["quoted_sd"] / np.sqrt(20))
    assert (tmp_path / "whole/calibration.html").exists()

    calibrate("--trials", 12, "-o", "first")
    calibrate("--trials", 8, "--first-trial", 12, "-o", "second")
    assert cli("calibrate", "--join", "first", "second", "--json").json == whole
    cli("calibrate", "--join", "first", "whole", exits=2)


def test_calibration_notices_errors_that_are_too_small(cli, tmp_path):
    (tmp_path / "mock.toml").write_text(MOCK_LINE.replace('x, 0.5)"\n', 'x, 0.1)"\n'))
    result = cli("calibrate", "mock.toml", "--trials", 20, "--from-prior", exits=3)
    assert result.out.startswith("NOT OK")
