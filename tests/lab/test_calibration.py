"""A calibration that is interrupted keeps its finished trials."""

import json
import signal
import subprocess

import pytest

import steelyard as sy
from steelyard.calibration import calibrate_options, run_trials

MOCK = """
tables.t = { simulate = 2_000, columns = ["x ~ normal(mu, 1)"] }
parameters.mu = { prior = "normal(0, 10)", truth = 1 }
terms.t = { kind = "rows", data = "t", log_density = "normal_lpdf(x, mu, 1)" }
"""


@pytest.fixture
def mock(tmp_path):
    (tmp_path / "mock.toml").write_text(MOCK)
    return tmp_path / "mock.toml"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_command_line_can_be_completed_and_joined(cli, mock, tmp_path, wait_until, how):
    command = ["steelyard", "calibrate", mock, "--trials", "100000", "-o", tmp_path / "cut"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_until((tmp_path / "cut/trials.json").exists)
        process.send_signal(how)
        said = process.stderr.read()
    kept = len(json.loads((tmp_path / "cut/trials.json").read_text())["trials"])
    assert how == signal.SIGKILL or f"--first-trial {kept}," in said
    cli("calibrate", mock, "--trials", 3, "--first-trial", kept, "-o", "rest", exits=None)
    whole = cli("calibrate", mock, "--trials", kept + 3, "--json", exits=None).json
    assert cli("calibrate", "--join", "cut", "rest", "--json", exits=None).json == whole


def test_python_keeps_them_in_the_exception_and_outlives_a_restart(start_server, mock):
    process = start_server("--threads", 1)
    with sy.connect(process.address) as server:
        model = server.model(mock)

        def calibrate(on_trial):
            options = calibrate_options(60, 5, None, False, None, {})
            return run_trials(model._connection, model._recipe, options, on_trial)

        def interrupt(done):
            if done == 3:
                raise KeyboardInterrupt

        def restart(done):
            if done == 3 and "method=CreateModel" in process.log.read_text():
                process.kill()
                process.log.write_text("")
                process.start()

        whole = calibrate(lambda done: None)
        with pytest.raises(KeyboardInterrupt) as caught:
            calibrate(interrupt)
        assert caught.value.calibration.trials == whole.trials[:3]
        assert calibrate(restart) == whole
        assert process.log.read_text().count("event=started") == 1
