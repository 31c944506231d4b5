"""deploy/fit.sbatch, under bash."""

import json
import os
import signal
import subprocess

import pytest


@pytest.fixture
def submit(root, tmp_path):
    def start(*words, **variables):
        command = ["bash", root / "deploy/fit.sbatch", "line.toml", "out", *words]
        options = {"cwd": tmp_path, "stdout": subprocess.DEVNULL, "start_new_session": True}
        return subprocess.Popen(command, env={**os.environ, **variables}, **options)

    return start


def test_only_the_same_fit_is_taken_up_again(submit, line, tmp_path):
    long = tmp_path / ("long" * 40)
    long.mkdir()

    def fit(*words):
        assert submit(*words, TMPDIR=str(long)).wait() == 0
        summary = json.loads((tmp_path / "out/summary.json").read_text())
        return (tmp_path / "out/run").read_text(), summary["parameters"][0]["mean"]

    first = fit()
    assert first[1] == pytest.approx(line.mean[0], abs=0.02)
    assert fit() == first
    assert fit("--seed", "5", "--getdist")[1] != first[1]
    assert (tmp_path / "out/getdist.paramnames").exists()
    line.edit("a + b * x", "a - b * x")
    assert fit()[1] == pytest.approx(-line.mean[0], abs=0.02)


def test_a_job_passes_its_limits_on_and_goes_on_after_its_time(submit, line, tmp_path, wait_until):
    output = tmp_path / "out"
    words = ["--chains", "1", "--draws", "40000"]
    # The draws would need more than a fifth of 3/4 of 12 MiB.
    assert submit(*words, SLURM_CPUS_PER_TASK="3", SLURM_MEM_PER_CPU="4").wait() != 0
    assert not (output / "run").exists()

    job = submit(*words, SLURM_CPUS_PER_TASK="1", SLURM_MEM_PER_NODE="4000")
    run = wait_until(lambda: (output / "run").exists() and (output / "run").read_text())
    os.killpg(job.pid, signal.SIGTERM)
    job.wait()
    wait_until(lambda: not (output / "store/lock").read_text().strip())
    assert submit(*words).wait() == 0
    assert (output / "run").read_text() == run
