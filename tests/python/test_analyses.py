import json
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest

import steelyard as sy
from steelyard.v1.run_pb2 import Run

pytestmark = pytest.mark.filterwarnings("error::steelyard.FailedChecksWarning")


def test_a_fit_and_its_files_are_those_of_the_command_line(server, cli, line, tmp_path):
    fit = server.model(line.path).fit(draws=1000, seed=3)
    assert str(fit).startswith("OK") and fit.draws["a"].shape == (4, 1000)
    assert fit.parameters["b"].mean == pytest.approx(fit.draws["b"].mean())
    assert fit.parameters["b"].mean == pytest.approx(line.mean[0], abs=0.1 * line.sd[0])

    (tmp_path / "out").mkdir()
    (tmp_path / "out/chain_5.csv").write_text("of an earlier fit")
    pickle.loads(pickle.dumps(fit.detached())).save(tmp_path / "out")
    expected = cli("fit", line.path, "--draws", 1000, "--seed", 3, "-o", "cli", "--json").json
    assert json.loads((tmp_path / "out/summary.json").read_text()) == expected
    assert server.diagnose(tmp_path / "out/chain_*.csv").chains == 4
    assert sorted(p.name for p in (tmp_path / "out").iterdir()) == sorted(
        p.name for p in (tmp_path / "cli").iterdir()
    )


def test_a_fit_that_fails_its_checks_warns_at_the_callers_line(server, line):
    with pytest.warns(sy.FailedChecksWarning, match="NOT OK") as caught:
        fit = server.model(line.path).fit(draws=20, sampler="ensemble", walkers=8, chains=2)
    assert caught[0].filename == __file__
    assert not fit.ok and fit.draws["a"].shape == (2, 160)


def test_a_run_is_found_again_and_resumed(server, line):
    run = server.run(server.model(line.path).start_fit(draws=1000).id)
    first = run.wait()
    run.resume(draws=1200)
    assert np.array_equal(run.wait().draws["a"][:, :1000], first.draws["a"])
    run.delete()
    with pytest.raises(sy.NotFound):
        run.status()


def test_progress_is_shown_on_request(server, line, capsys):
    model = server.model(line.path)
    model.fit()
    assert capsys.readouterr().err == ""
    model.fit(progress=True)
    assert "%|" in capsys.readouterr().err


def test_ctrl_c_cancels_the_run(line, start_server, wait_until):
    address = start_server("--threads", 1).address
    script = f"""
import signal, steelyard
signal.signal(signal.SIGINT, signal.default_int_handler)
steelyard.connect({address!r}).model({str(line.path)!r}).fit(warmup=10**8, progress=True)"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as process:
        process.stderr.read(1)
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.stderr.read()
    with sy.connect(address) as server:
        assert [run.state for run in server.runs()] == [Run.CANCELLED]


def test_optimize_scan_and_diagnose(server, line):
    model = server.model(line.path)
    best = [p.value for p in model.optimize("ml").parameters]
    assert best == pytest.approx(np.polyfit(line.x, line.y, 1), abs=1e-6)

    grid = model.scan({"a": (0, 2, 3), "b": (1, 2, 2)})
    assert grid.shape == (3, 2) and grid[2, 0] == pytest.approx(line.log_likelihood([1, 2]))

    chains = np.random.default_rng(1).normal(size=(4, 1000))
    summary = server.diagnose({"x": chain} for chain in chains)
    assert summary.parameters[0].mean == pytest.approx(chains.mean())
    assert server.diagnose({"x": chains.ravel(), "chain": np.repeat(range(4), 1000)}) == summary


def test_predict_at_a_point_and_over_a_fit(server, line):
    line.edit('kind = "rows"', 'kind = "gaussian"\ny = "y"\nmean = "a + b * x"')
    line.edit('log_density = "normal_lpdf(y, a + b * x, 0.5)"', 'variance = "0.25"')
    model = server.model(line.path)
    assert model.predict({"x": [5, 0]}, at=[2, 1])["mean"].tolist() == [11, 1]
    band = model.predict({"x": [0]}, fit=model.fit(), quantity="mean")
    assert band["mean"][0] == pytest.approx(line.mean[1], abs=0.3 * line.sd[1])


def test_calibrations_join(server, root):
    model = server.model(root / "examples/samplers/hubble.toml")
    options = {"truth": {"om": 0.4}, "chains": 2}
    whole = model.calibrate(6, **options)
    parts = [model.calibrate(3, first_trial=first, **options) for first in (3, 0)]
    assert server.join(parts) == whole
    assert whole.parameters["om"].mean == pytest.approx(0.4, abs=0.07)


def test_unknown_options_are_named(server, line):
    model = server.model(line.path)
    with pytest.raises(TypeError, match="'draw'"):
        model.fit(draw=10)
    with pytest.raises(sy.BadInput, match="nuts, ensemble"):
        model.fit(sampler="gibbs")
