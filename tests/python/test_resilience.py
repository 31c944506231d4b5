"""Fork, spawn, pickle, proxies and restarts."""

import asyncio
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import steelyard as sy

POINTS = np.random.default_rng(1).normal(size=(200, 2))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_of_processes_shares_the_model(line, method):
    with sy.connect() as server:
        model = server.model(line.path)
        expected = model.log_likelihood(POINTS).tolist()
        for _ in range(3 if method == "fork" else 1):
            with multiprocessing.get_context(method).Pool(2) as pool:
                work = pool.map_async(model.log_likelihood, POINTS, chunksize=5)
                assert [model.log_likelihood(point) for point in POINTS] == expected
                assert work.get(timeout=120) == expected


def test_a_forked_child_that_exits_leaves_the_server_to_its_parent(line):
    script = f"""
import os, sys, steelyard
with steelyard.connect() as server:
    model = server.model({str(line.path)!r})
    value = model.log_likelihood([2, 1])
    if os.fork() == 0:
        sys.exit(model.log_likelihood([2, 1]) != value)
    assert os.wait()[1] == 0 and model.log_likelihood([2, 1]) == value"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_threads_and_an_event_loop_may_call(server, line):
    model = server.model(line.path)

    async def inside_a_notebook():
        with ThreadPoolExecutor(8) as threads:
            return list(threads.map(model.log_likelihood, POINTS))

    assert asyncio.run(inside_a_notebook()) == model.log_likelihood(POINTS).tolist()


def test_a_pickle_holds_no_token_and_no_large_table(line, start_server):
    with sy.connect(start_server().address, token="not-for-pickles") as server:
        rows = {"x": np.zeros(10**6), "y": np.zeros(10**6)}
        model = server.model(line.path, tables={"points": rows})
        stored = pickle.dumps(model)
        assert b"not-for-pickles" not in stored and len(stored) < 5_000
        assert pickle.loads(stored).log_likelihood([2, 1]) == model.log_likelihood([2, 1])


def test_a_pickle_outlives_its_private_server(line):
    with sy.connect() as server:
        model = server.model(line.path)
        stored = pickle.dumps(model)
    with pytest.raises(sy.Error, match="closed"):
        model.log_likelihood([2, 1])
    assert pickle.loads(stored).log_likelihood([2, 1]) == pytest.approx(line.log_likelihood([2, 1]))


def test_a_proxy_does_not_capture_loopback(line, start_server, monkeypatch):
    shared, proxy = start_server(), start_server()
    proxy.kill()
    for name in ("http_proxy", "https_proxy", "grpc_proxy"):
        monkeypatch.setenv(name, f"http://{proxy.address}")
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.setenv(name, "")
    with sy.connect(shared.address) as server:
        assert server.model(line.path).parameter_names == ["b", "a"]


def test_the_model_is_made_again_after_a_restart(line, start_server, monkeypatch):
    shared = start_server()
    with sy.connect(shared.address) as server, ThreadPoolExecutor(1) as thread:
        monkeypatch.chdir(line.path.parent)
        model = server.model("line.toml")
        monkeypatch.chdir("/")
        value = model.log_likelihood([2, 1])
        shared.kill()
        during_the_outage = thread.submit(model.log_likelihood, [2, 1])
        shared.start()
        assert during_the_outage.result() == value

        server.delete_model(model.id)
        assert model.log_likelihood([2, 1]) == value


def test_changed_data_is_never_taken_for_the_lost_model(line, start_server):
    shared = start_server()
    with sy.connect(shared.address) as server:
        model = server.model(line.path)
        line.data.write_text("x,y\n0,1\n")
        assert server.model(line.path).id != model.id
        shared.kill()
        shared.start()
        with pytest.raises(sy.BadInput, match="has changed"):
            model.log_likelihood([2, 1])


def test_a_wait_goes_on_through_a_restart(server, line, start_server, wait_until, tmp_path):
    options = {"chains": 2, "draws": 60_000}
    shared = start_server("--data-dir", tmp_path / "store", "--threads", 1)
    with sy.connect(shared.address) as other, ThreadPoolExecutor(1) as thread:
        run = other.model(line.path).start_fit(**options)
        waiting = thread.submit(run.wait)
        wait_until(lambda: any(chain.done > 5000 for chain in run.status().chains))
        shared.kill()
        shared.start()
        draws = waiting.result().draws["a"]
    assert np.array_equal(draws, server.model(line.path).fit(**options).draws["a"])


def test_an_outage_is_an_exception(line, start_server):
    shared = start_server()
    with sy.connect(shared.address, patience=0.2) as server:
        model = server.model(line.path)
        shared.kill()
        with pytest.raises(sy.Unavailable, match=shared.address):
            model.log_posterior([2, 1])
    with sy.connect() as server:
        model = server.model(line.path)
        os.kill(server.pid, signal.SIGKILL)
        with pytest.raises(sy.Unavailable, match="private server"):
            model.log_posterior([2, 1])


def test_a_private_server_ends_when_python_is_killed(wait_until):
    script = "import steelyard; s = steelyard.connect(); print(s.address, flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=-1, stdout=-1, text=True) as python:
        socket = Path(python.stdout.readline().strip().removeprefix("unix:"))
        assert socket.exists()
        python.kill()
    wait_until(lambda: not socket.parent.exists())


def test_without_the_program_it_says_how_to_get_one(tmp_path):
    with pytest.raises(sy.Error, match=r"\./run build"):
        sy.connect(program=tmp_path / "absent")
