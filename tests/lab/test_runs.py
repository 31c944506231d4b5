"""Runs: their lives, and their bits."""

import json
import os
from pathlib import Path

import pytest

from steelyard.v1.run_pb2 import Run

ROW_BYTES = 9 * 8


def test_a_run_records_what_made_it_and_exports_its_files(api):
    model = api.normal_model()
    run = api.wait(api.start(model, seed=7, chains=2, draws=300))
    assert (run.state, run.model_id, run.options.seed) == (Run.FINISHED, model, 7)
    assert run.server_version == api.GetServerInfo().version
    assert list(run.table_ids) == [api.ListTables().tables[0].id]
    assert list(run.columns[-2:]) == ["mu", "sd"]
    assert [chain.done for chain in run.chains] == [run.options.warmup + 300] * 2
    assert [listed.id for listed in api.ListRuns().runs] == [run.id]

    everything = {"summary.json", "chain_1.csv", "chain_2.csv", "report.html"}
    assert api.export(run.id).keys() == everything
    assert "getdist.paramnames" in api.export(run.id, "GETDIST")
    api.DeleteModel(id=model)
    api.DeleteTable(id=run.table_ids[0])
    assert api.export(run.id).keys() == everything
    spec = json.loads(api.export(run.id, "MODEL")["model.json"])
    assert spec["terms"][0]["rows"]["log_density"] == "normal_lpdf(x, mu, sd)"


@pytest.mark.parametrize("sampler", ["NUTS", "ENSEMBLE"])
def test_draws_are_the_same_bits_at_any_threads(serve, sampler):
    answers = set()
    for threads in (1, 2, 7):
        api = serve("--threads", threads)[1]
        options = {"sampler": sampler, "chains": 3, "warmup": 20, "draws": 10}
        answers.add(tuple(api.draws(api.start(api.costly_model(50_000), **options))))
    assert len(answers) == 1


def test_a_retried_submission_makes_no_second_run(api):
    request = {"model_id": api.normal_model(), "request_key": "once"}
    calls = [api.StartRun(future=True, **request) for _ in range(8)]
    assert len({call.result().id for call in calls}) == 1
    api.start(request["model_id"])
    api.start(request["model_id"])
    assert len(api.ListRuns().runs) == 3


def test_a_cancelled_run_keeps_its_draws_and_resumes_as_if_undisturbed(api, lab):
    model = api.costly_model(2_000)
    run = api.start_endless(model, chains=2)
    api.wait_for_draws(run)
    cancelled = api.CancelRun(id=run)
    assert cancelled.state == Run.CANCELLED
    kept = api.draws(run)
    assert [len(rows) // ROW_BYTES + 50 for rows in kept] == [c.done for c in cancelled.chains]
    assert api.export(run).keys() == {"chain_1.csv", "chain_2.csv"}
    with lab.refused("FAILED_PRECONDITION", "no summary"):
        api.export(run, "SUMMARY")

    most = max(len(rows) for rows in kept) // ROW_BYTES
    with lab.refused("INVALID_ARGUMENT", f"{most} draws already"):
        api.ResumeRun(id=run, draws=most - 1)
    api.DeleteModel(id=model)
    api.ResumeRun(id=run, draws=most + 100)
    resumed = api.draws(run)
    assert all(rows.startswith(old) for rows, old in zip(resumed, kept, strict=True))
    undisturbed = api.start(model, chains=2, warmup=50, draws=most + 100)
    assert resumed == api.draws(undisturbed)
    assert str(api.GetRun(id=run).summary) == str(api.GetRun(id=undisturbed).summary)
    assert api.ResumeRun(id=run, draws=most + 100).state == Run.FINISHED


def test_a_watcher_goes_on_from_the_rows_that_it_has_seen(api, lab):
    run = api.start(api.normal_model(), chains=2, draws=100)
    first, second = api.draws(run)
    assert api.draws(run, rows_seen=[30]) == [first[30 * ROW_BYTES :], second]
    assert api.draws(run, rows_seen=[100, 1000, 5]) == []
    with lab.refused("INVALID_ARGUMENT"):
        api.draws(run, rows_seen=[-1])
    api.DeleteRun(id=run[:8])
    with lab.refused("NOT_FOUND"):
        api.draws(run)


def test_a_run_that_cannot_start_fails_with_the_cause(api):
    text = """
        [parameters]
        a = "uniform(1, 2)"
        [terms.nowhere]
        kind = "rows"
        log_density = "log(-a)"
    """
    run = api.wait(api.start(api.CreateModel(api.spec(text)).id))
    assert (run.state, run.error_code) == (Run.FAILED, 3)
    assert "nowhere" in run.error


def test_a_short_run_does_not_wait_for_a_long_one(serve):
    api = serve("--threads", 1)[1]
    long = api.start_endless(api.costly_model(), chains=8)
    assert api.wait(api.start(api.normal_model(), draws=100)).state == Run.FINISHED
    assert api.GetRun(id=long).state == Run.RUNNING


def test_runs_yield_only_while_clients_evaluate(serve, wait_until):
    server, api = serve("--threads", 1)
    model = api.costly_model()

    def policy_of_the_busiest_thread():
        def times():
            tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
            return {int(t.name): int((t / "schedstat").read_text().split()[0]) for t in tasks}

        before = times()
        seen = api.GetRun(id=run).chains[0].done
        wait_until(lambda: api.GetRun(id=run).chains[0].done > seen)
        after = times()
        return os.sched_getscheduler(max(after, key=lambda t: after[t] - before.get(t, 0)))

    def yields():
        api.Evaluate(model_id=model, points=[1, 2])
        return policy_of_the_busiest_thread() == os.SCHED_IDLE

    run = api.start_endless(model, chains=1)
    assert policy_of_the_busiest_thread() != os.SCHED_IDLE
    wait_until(yields)
    wait_until(lambda: policy_of_the_busiest_thread() != os.SCHED_IDLE)
