"""One user's load holds up nobody else. These check that calls end; bench/lab.py times them."""

import queue

import pytest

from steelyard.v1.run_pb2 import Run

TOKENS = {name: f"secret-of-{name}-0123456789" for name in ("ada", "bo")}


# Each starts hours of work, and returns the calls that are under way.
def calibrations(api, stalled):
    spec = api.costly_spec(200_000)
    spec.truth.update({"mu": 1, "sd": 2})
    return [api.Calibrate(spec=spec, options={"trials": 10_000}) for _ in range(4)]


def watched_fits(api, stalled):
    model = api.costly_model()
    return [api.WatchRun(id=api.start_endless(model, seed=seed)) for seed in range(40)]


def slow_batches(api, stalled):
    model = api.costly_model(1_000_000)
    return [api.Evaluate(model_id=model, points=[1, 2] * 50_000, future=True) for _ in range(8)]


def stalled_uploads(api, stalled):
    return [api.UploadTable(iter(stalled.get, None), future=True) for _ in range(40)]


def dense_fit(api, stalled):
    return [api.WatchRun(id=api.start_endless(api.dense_model(3_000)))]


@pytest.mark.parametrize("other", ["bo", "ada"])
@pytest.mark.parametrize(
    "load", [calibrations, watched_fits, slow_batches, stalled_uploads, dense_fit]
)
def test_small_work_ends_beside_a_load(start_server, lab, tmp_path, load, other):
    tokens = tmp_path / "tokens"
    tokens.write_text("".join(f"{name} {token}\n" for name, token in TOKENS.items()))
    server = start_server("--tokens", tokens, "--threads", 2)
    stalled = queue.Queue()
    calls = load(lab.Api(server.address, TOKENS["ada"]), stalled)

    api = lab.Api(server.address, TOKENS[other])
    model = api.normal_model()
    assert len(api.Evaluate(model_id=model, points=[0, 1], timeout=60).log_likelihood) == 1
    assert api.Optimize(model_id=model, timeout=60).ok
    watch = api.WatchRun(id=api.start(model, warmup=100, draws=100), timeout=60)
    assert list(watch)[-1].run.state == Run.FINISHED
    assert not any(call.done() for call in calls)
    for call in calls:
        call.cancel()
        stalled.put(None)


def test_watchers_hold_no_thread(serve, lab):
    server, api = serve("--threads", 2)
    run = api.start_endless(api.costly_model(), chains=1)
    watches = [api.WatchRun(id=run) for _ in range(300)]
    for watch in watches:
        next(watch)
    assert lab.status(server, "Threads") < 40
    for watch in watches[::2]:
        watch.cancel()
    api.CancelRun(id=run)
    assert {list(watch)[-1].run.state for watch in watches[1::2]} == {Run.CANCELLED}
