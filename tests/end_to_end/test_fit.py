import json
import os
import pty
import subprocess

import numpy as np
import pytest

SUMMARY_KEYS = {"name", "mean", "sd", "median", "q05", "q95", "hdi_low", "hdi_high"}
SUMMARY_KEYS |= {"mcse_mean", "mcse_sd", "ess_bulk", "ess_tail", "r_hat"}


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("sampler", ["nuts", "ensemble"])
def test_a_fit_gives_the_exact_posterior(cli, line, tmp_path, sampler):
    summary = cli("fit", line.path, "-o", "out", "--sampler", sampler, "--json").json
    assert summary["ok"] and summary["problems"] == []
    assert summary == json.loads((tmp_path / "out/summary.json").read_text())
    for parameter, mean, sd in zip(summary["parameters"], line.mean, line.sd, strict=True):
        assert parameter.keys() >= SUMMARY_KEYS
        assert parameter["mean"] == pytest.approx(mean, abs=4 * parameter["mcse_mean"])
        assert parameter["sd"] == pytest.approx(sd, rel=0.1)


def test_the_verdict_comes_first_and_the_digits_follow_the_error(cli, line, tmp_path):
    line.edit('b = "normal(0, 3)"', 'b = { prior = "normal(0, 3)", truth = 2 }')
    verdict, _, heading, b, *_ = cli("fit", line.path).out.splitlines()
    exact = json.loads((tmp_path / "results/line/summary.json").read_text())["parameters"][0]
    assert verdict.startswith("OK")
    assert heading.split()[:4] == ["parameter", "mean", "sd", "truth"]
    assert b.split()[:4] == ["b", f"{exact['mean']:.3f}", f"{exact['sd']:.3f}", "2.000"]


def test_a_fit_that_fails_its_checks_exits_3_and_writes_its_files(cli, line, tmp_path):
    result = cli("fit", line.path, "-o", "out", "--draws", 20, "--chains", 2, exits=3)
    assert result.out.startswith("NOT OK")
    expected = {"summary.json", "chain_1.csv", "chain_2.csv", "report.html"}
    expected |= {"fit.model.toml", "fit.record.json"}
    assert files_in(tmp_path / "out").keys() == expected


def test_a_new_fit_leaves_nothing_of_the_old_one_and_all_else(cli, line, tmp_path):
    cli("fit", line.path, "-o", "out", "--chains", 4, "--getdist")
    (tmp_path / "out/chain_notes.csv").write_text("mine")
    cli("fit", line.path, "-o", "out", "--chains", 2)
    expected = {"summary.json", "chain_1.csv", "chain_2.csv", "report.html", "chain_notes.csv"}
    expected |= {"fit.model.toml", "fit.record.json"}
    assert files_in(tmp_path / "out").keys() == expected


def test_a_write_that_fails_leaves_the_old_fit_whole(cli, line, tmp_path):
    cli("fit", line.path, "-o", "out")
    before = files_in(tmp_path / "out")
    script = "ulimit -f 8; exec steelyard fit line.toml -o out --seed 2"
    result = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert "cannot write out/chain_1.csv" in result.stderr
    assert result.stdout.startswith("OK")
    assert files_in(tmp_path / "out") == before


def test_a_folder_that_cannot_be_written_is_refused_before_sampling(cli, line):
    result = cli("fit", line.path, "-o", "line.csv/out", "--draws", 10**8, exits=2)
    assert "line.csv is no folder" in result.err


def test_lost_standard_output_is_an_error(line):
    with open("/dev/full", "w") as full:
        result = subprocess.run(["steelyard", "check", line.path], stdout=full, stderr=-1)
    assert result.returncode == 1
    assert b"standard output" in result.stderr


def test_the_seed_alone_decides_the_draws(cli, line, tmp_path):
    def draws(*flags):
        cli("fit", line.path, "-o", "out", *flags)
        rows = (tmp_path / "out/chain_2.csv").read_text().splitlines()
        return [row for row in rows if not row.startswith("#")]

    first = draws("--seed", 5, "--threads", 1)
    assert draws("--seed", 5, "--threads", 7) == first
    assert draws("--seed", 6) != first


def test_diagnose_repeats_the_summary_from_the_chain_files(cli, line, tmp_path):
    summary = cli("fit", line.path, "-o", "out", "--json").json
    again = cli("diagnose", *sorted(tmp_path.glob("out/chain_*.csv")), "--json").json
    for key in ("mean", "sd", "ess_bulk", "r_hat"):
        np.testing.assert_allclose(*([p[key] for p in s["parameters"]] for s in (summary, again)))


def test_a_groups_parameter_keeps_its_name_through_the_files(cli, line, tmp_path):
    line.data.write_text('x,y,survey\n0,1,PS1\n1,3,PS1\n0,2,"low z, old"\n1,4,"low z, old"\n')
    line.edit('a = "normal(0, 3)"', 'a = { prior = "normal(0, 3)", by = "survey" }')
    line.edit("a + b", "a[survey] + b")
    cli("fit", line.path, "-o", "out")
    names = [
        p["name"]
        for p in cli("diagnose", "out/chain_1.csv", "--json", exits=None).json["parameters"]
    ]
    assert names == ["b", "a[PS1]", "a[low z, old]"]
    assert len(cli("eval", line.path, "--points", "out/chain_1.csv", "--json").json_lines) >= 1000
    result = cli("eval", line.path, "--at", "a[low z, old]=2,b=2,a[PS1]=1", "--json").json
    assert result["log_likelihood"] == pytest.approx(-4 * np.log(0.5 * np.sqrt(2 * np.pi)))


def test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not(cli, line, tmp_path):
    screen, terminal = pty.openpty()
    command = ["steelyard", "fit", line.path, "--json"]
    result = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=terminal)
    assert json.loads(result.stdout)["ok"]
    assert b"[########################]" in os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert "\r" not in cli("fit", line.path).err
