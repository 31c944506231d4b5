"""Nothing that was acknowledged is lost."""

import random
import shutil
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, suppress

import grpc
import numpy as np
import pytest

from steelyard.v1.run_pb2 import Run


def column_of(api, table_id):
    parts = api.Simulate(spec={"tables": [{"name": "t", "id": table_id}]}, table="t")
    return np.concatenate([part.column.numbers for part in parts])


def test_a_store_is_locked_to_one_server(serve, lab, tmp_path):
    serve("--data-dir", tmp_path)
    said = lab.fails_to_start("--listen", "127.0.0.1:0", "--data-dir", tmp_path, exits=1)
    assert f"another server is using {tmp_path}" in said


def test_a_newer_store_is_refused_and_left_alone(serve, lab, tmp_path):
    serve("--data-dir", tmp_path)[0].kill()
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    before = (tmp_path / "store.sqlite").read_bytes()
    said = lab.fails_to_start("--listen", "127.0.0.1:0", "--data-dir", tmp_path, exits=1)
    assert "format 99, from a newer release" in said
    assert (tmp_path / "store.sqlite").read_bytes() == before


def test_a_store_of_format_1_still_opens(serve, root, tmp_path):
    # These files stand for users' stores: if this fails, mend the server, never them.
    kept = root / "tests/lab/store_format_1"
    shutil.copytree(kept / "tables", tmp_path / "tables")
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as database:
        database.executescript((kept / "store.sql").read_text())
    api = serve("--data-dir", tmp_path)[1]
    value = api.Evaluate(model_id="normal", points=[0, 1]).log_likelihood[0]
    assert value == pytest.approx(-(1 + 4 + 16) / 2 - 1.5 * np.log(2 * np.pi))
    (run,) = api.ListRuns().runs
    (rows,) = api.draws(run.id)
    assert list(np.frombuffer(rows)[-2:]) == [8.392170928394988, 3.9262879550554137]
    assert "report.html" in api.export(run.id)
    api.ResumeRun(id=run.id, draws=8)
    (more,) = api.draws(run.id)
    assert more[: len(more) // 2] == rows


def test_a_damaged_table_is_noticed_and_an_upload_mends_it(serve, lab, tmp_path):
    server, api = serve("--data-dir", tmp_path)
    model = api.normal_model([1, 2, 3])
    expected = api.Evaluate(model_id=model, points=[0, 1])
    server.kill()
    (file,) = (tmp_path / "tables").iterdir()
    file.write_bytes(file.read_bytes()[:-1] + b"\x41")
    api = serve("--data-dir", tmp_path)[1]
    with lab.refused("NOT_FOUND", "damaged"):
        api.Evaluate(model_id=model, points=[0, 1])
    assert not api.ListTables().tables
    api.upload([1, 2, 3])
    assert api.Evaluate(model_id=model, points=[0, 1]) == expected


def test_sigterm_saves_the_runs_and_ends_the_calls(serve, lab, tmp_path, wait_until):
    server, api = serve("--data-dir", tmp_path)
    model = api.costly_model(2_000)
    run = api.start_endless(model)
    seen = api.wait_for_draws(run)
    watch = api.WatchRun(id=run)
    next(watch)
    server.process.terminate()
    with lab.refused("UNAVAILABLE"):
        list(watch)
    assert server.process.wait() == 0
    assert "event=stopped" in server.log.read_text()

    api = serve("--data-dir", tmp_path)[1]
    assert api.GetRun(id=run).state == Run.RUNNING
    first = api.GetRun(id=run).chains[0].done
    assert first >= seen.chains[0].done
    wait_until(lambda: api.GetRun(id=run).chains[0].done > first)


def test_sigterm_does_not_wait_for_a_long_call(serve, lab, wait_until):
    server, api = serve("--threads", 1)
    model = api.costly_model(1_000_000)
    before = lab.cpu_seconds(server)
    call = api.Evaluate(model_id=model, points=[1, 2] * 50_000, future=True)
    wait_until(lambda: lab.cpu_seconds(server) > before + 0.05)
    server.process.terminate()
    assert call.code() == grpc.StatusCode.UNAVAILABLE
    assert server.process.wait(timeout=60) == 0


class Workload:
    """Uploads and starts runs until the server dies, and remembers what it was told."""

    def __init__(self):
        self.tables = {}
        self.runs = {}
        self.progress = {}

    @staticmethod
    def column(number):
        return np.random.default_rng(number).normal(size=200_000)

    @staticmethod
    def options(number):
        if number % 2:
            return {"seed": number, "chains": 2, "sampler": "ENSEMBLE", "warmup": 100, "draws": 200}
        return {"seed": number, "chains": 2, "warmup": 300, "draws": 700}

    def upload(self, api):
        with suppress(grpc.RpcError):
            for number in range(len(self.tables), len(self.tables) + 8):
                self.tables[number] = api.upload(self.column(number), chunk=10_000).id

    def sample(self, api):
        with suppress(grpc.RpcError):
            model = api.costly_model()
            while True:
                if not self.runs or api.GetRun(id=self.last_run).state == Run.FINISHED:
                    number = len(self.runs)
                    self.runs[number] = api.start(model, key=str(number), **self.options(number))
                for reply in api.WatchRun(id=self.last_run):
                    self.progress[self.last_run] = [chain.done for chain in reply.run.chains]

    @property
    def last_run(self):
        return self.runs[len(self.runs) - 1]

    def check(self, api):
        assert {table.id for table in api.ListTables().tables} >= set(self.tables.values())
        for run, seen in self.progress.items():
            chains = api.GetRun(id=run).chains
            assert all(chain.done >= done for chain, done in zip(chains, seen, strict=True))


@pytest.mark.parametrize("kills", [6, pytest.param(50, marks=pytest.mark.slow)])
def test_kills_lose_nothing_and_change_no_draw(serve, tmp_path, kills):
    moments = random.Random(kills)
    work = Workload()
    for _ in range(kills):
        server, api = serve("--data-dir", tmp_path)
        work.check(api)
        threads = [threading.Thread(target=job, args=[api]) for job in (work.upload, work.sample)]
        for thread in threads:
            thread.start()
        time.sleep(moments.uniform(0, 0.25))
        server.kill()
        for thread in threads:
            thread.join()

    api = serve("--data-dir", tmp_path)[1]
    work.check(api)
    # On a slow machine too, there is something to compare.
    work.runs[0] = api.start(api.costly_model(), key="0", **work.options(0))
    stored = {table.id for table in api.ListTables().tables}
    assert {file.name for file in (tmp_path / "tables").iterdir()} == stored
    for number, table in work.tables.items():
        assert np.array_equal(column_of(api, table), work.column(number))
    assert len(api.ListRuns().runs) <= len(work.runs) + 1

    calm = serve()[1]
    for number, run in work.runs.items():
        undisturbed = calm.start(calm.costly_model(), **work.options(number))
        assert api.draws(run) == calm.draws(undisturbed)
        assert str(api.GetRun(id=run).summary) == str(calm.GetRun(id=undisturbed).summary)
    print(f"{kills} kills, {len(work.tables)} tables, {len(work.runs)} runs")


@pytest.fixture
def small_disk(tmp_path):
    """The words that run a command where tmp_path is a disk of 8 MB."""
    script = f"mount -t tmpfs -o size=8m none '{tmp_path}' && echo mounted && cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "-m", "sh", "-c", script], **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs the right to mount a tmpfs")
        yield ["nsenter", "-m", "-t", str(holder.pid)]


def test_a_full_disk_fails_only_the_work_that_needs_it(start_server, lab, tmp_path, small_disk):
    def start():
        server = start_server("--data-dir", tmp_path / "data", before=small_disk)
        return server, lab.Api(server.address)

    server, api = start()
    model = api.normal_model()
    early = api.start(model, draws=100)
    draws = api.draws(early)
    with lab.refused("RESOURCE_EXHAUSTED", "disk is full"):
        api.upload(np.arange(2_000_000))
    greedy = api.wait(api.start_endless(model))
    assert greedy.state == Run.FAILED
    assert "disk is full" in greedy.error
    api.DeleteRun(id=greedy.id)
    assert api.wait(api.start(model, draws=100)).state == Run.FINISHED

    # Now something else takes every last block, while a run is sampling.
    victim = api.start_endless(api.costly_model())
    filler = tmp_path / "filler"
    subprocess.run([*small_disk, "cp", "/dev/zero", filler], stderr=subprocess.DEVNULL)
    assert "disk is full" in api.wait(victim).error
    for _ in range(2):
        assert len(api.Evaluate(model_id=model, points=[0, 1]).log_likelihood) == 1
        assert api.draws(early) == draws
        with lab.refused("RESOURCE_EXHAUSTED"):
            api.upload([1, 2])
        server.kill()
        server, api = start()
    api.wait(victim)
    subprocess.run([*small_disk, "rm", filler], check=True)
    api.ResumeRun(id=victim)
    api.wait_for_draws(victim)
