"""A store that is damaged, or lies on a network file system."""

import errno
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from steelyard.v1.run_pb2 import Run

ENOTSUPP = 524


def flip_a_bit(folder, table, column, condition="1"):
    with closing(sqlite3.connect(folder / "store.sqlite")) as database, database:
        query = f"SELECT rowid, {column} FROM {table} WHERE {condition} ORDER BY rowid"
        row, value = database.execute(query).fetchone()
        if isinstance(value, int):
            value ^= 1
        elif b"normal(0, 10)" in value:
            value = value.replace(b"normal(0, 10)", b"normal(1, 10)", 1)
        else:
            value = value[:-3] + bytes([value[-3] ^ 1]) + value[-2:]
        database.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (value, row))


@pytest.mark.parametrize("fate", ["missing", "empty"])
def test_tables_outlive_their_database(serve, tmp_path, fate):
    server, api = serve("--data-dir", tmp_path)
    table = api.upload([1, 2, 3]).id
    server.kill()
    log = (tmp_path / "store.sqlite-wal").read_bytes()
    (tmp_path / "store.sqlite").unlink()
    if fate == "empty":
        (tmp_path / "store.sqlite").touch()
    for _ in range(2):
        server, api = serve("--data-dir", tmp_path)
        assert [file.name for file in (tmp_path / "tables").iterdir()] == [table]
        assert table in server.log.read_text()
        server.kill()
    assert (tmp_path / "store.sqlite-wal.orphaned").read_bytes() == log


def test_an_upload_that_a_crash_cut_short_is_finished_or_removed(serve, tmp_path):
    server, api = serve("--data-dir", tmp_path)
    model = api.normal_model()
    server.kill()
    (file,) = (tmp_path / "tables").iterdir()
    file.rename(file.with_suffix(".pending"))
    for name in ("0" * 64 + ".pending", "upload-abcdef"):
        file.with_name(name).write_text("half")
    api = serve("--data-dir", tmp_path)[1]
    assert list(file.parent.iterdir()) == [file]
    assert len(api.Evaluate(model_id=model, points=[0, 1]).log_likelihood) == 1


@pytest.mark.parametrize(
    ("table", "column"), [("models", "spec"), ("models", "info"), ("tables", "info")]
)
def test_a_damaged_model_or_table_is_named_and_can_be_mended(serve, lab, tmp_path, table, column):
    server, api = serve("--data-dir", tmp_path)
    model, other = api.normal_model([1, 2]), api.normal_model([3, 4], "other.toml")
    expected = api.Evaluate(model_id=model, points=[0, 1])
    damaged = model if table == "models" else api.ListTables().tables[0].id
    for mend in (True, False):
        server.kill()
        flip_a_bit(tmp_path, table, column)
        server, api = serve("--data-dir", tmp_path)
        with lab.refused("NOT_FOUND", damaged, "damaged"):
            api.StartRun(model_id=model)
        assert [listed.id for listed in api.ListModels().models] == [model, other]
        assert len(api.ListTables().tables) == 2
        if mend:
            api.normal_model([1, 2])
            server.kill()
            server, api = serve("--data-dir", tmp_path)
            assert api.Evaluate(model_id=api.GetModel(id=model).id, points=[0, 1]) == expected
    api.DeleteModel(id=model)
    api.DeleteTable(id=api.ListTables().tables[0].id)


@pytest.mark.parametrize(
    ("table", "column"),
    [
        ("draws", "doubles"),
        ("draws", "end_row"),
        ("chains", "iterations"),
        ("runs", "run"),
        ("runs", "model_spec"),
    ],
)
def test_a_damaged_run_is_named_and_can_be_deleted(serve, lab, tmp_path, table, column):
    server, api = serve("--data-dir", tmp_path)
    run, other = (api.wait(api.start(api.normal_model(), draws=50)).id for _ in range(2))
    draws = api.draws(other)
    server.kill()
    flip_a_bit(tmp_path, table, column)
    api = serve("--data-dir", tmp_path)[1]
    with lab.refused("DATA_LOSS", run, "damaged"):
        api.export(run, "STAN_CSV", "MODEL")
    assert [listed.id for listed in api.ListRuns().runs] == [run, other]
    assert api.draws(other) == draws
    api.DeleteRun(id=run)
    assert len(api.ListRuns().runs) == 1


@pytest.mark.parametrize(("table", "column"), [("runs", "run"), ("chains", "checkpoint")])
def test_a_run_that_is_damaged_while_active_fails_alone(serve, tmp_path, wait_until, table, column):
    server, api = serve("--data-dir", tmp_path)
    model = api.costly_model()
    run = api.wait_for_draws(api.start_endless(model, chains=1)).id
    server.kill()
    flip_a_bit(tmp_path, table, column)
    api = serve("--data-dir", tmp_path)[1]
    wait_until(lambda: api.ListRuns().runs[0].state == Run.FAILED)
    assert f"run {run} is damaged" in api.ListRuns().runs[0].error
    api.DeleteModel(id=model)
    api.DeleteRun(id=run)


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    """network("QUOTA=...") gives the words that run a command as file_system.c describes."""
    if "SANITIZER" in os.environ:
        pytest.skip("a sanitizer must be the first to replace the system's calls")
    library = tmp_path_factory.mktemp("preload") / "file_system.so"
    source = Path(__file__).with_name("file_system.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-w", "-o", library, source], check=True)
    return lambda setting: ["env", f"LD_PRELOAD={library}", setting]


@pytest.mark.parametrize("error", [ENOTSUPP, errno.ENOSYS, errno.ENOLCK])
def test_a_store_works_and_has_one_server_without_locks(serve, lab, tmp_path, network, error):
    before = network(f"LOCK_ERRNO={error}")
    flags = ["--listen", "127.0.0.1:0", "--data-dir", tmp_path]
    server, api = serve(*flags, before=before)
    model = api.normal_model()
    if error == ENOTSUPP:
        said = lab.fails_to_start(*flags, exits=1, before=before)
        assert f"process {server.process.pid} on" in said
    server.kill()
    assert serve(*flags, before=before)[1].GetModel(id="normal").id == model


@pytest.mark.parametrize("crash", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_store_passes_between_machines_only_when_free(serve, lab, tmp_path, network, crash):
    flags = ["--listen", "127.0.0.1:0", "--data-dir", tmp_path]
    server, api = serve(*flags, before=network("LOCKS_ARE_LOCAL=one"))
    model = api.normal_model()
    assert "on one" in lab.fails_to_start(*flags, exits=1, before=network("LOCKS_ARE_LOCAL=two"))
    (server.process.kill if crash else server.process.terminate)()
    server.process.wait()
    assert serve(*flags, before=network("LOCKS_ARE_LOCAL=two"))[1].GetModel(id=model)


def test_deleting_works_when_a_quota_is_used_up(serve, lab, tmp_path, network):
    folder = tmp_path / "data"
    server, api = serve("--data-dir", folder, before=network(f"QUOTA={folder}"))
    model = api.normal_model()
    finished = api.wait(api.start(model, draws=5_000)).id
    table = api.upload(np.arange(1000)).id
    # A server that has stopped leaves no log, whose room could be used again.
    server.process.terminate()
    server.process.wait()
    quota = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    folder.with_suffix(".quota").write_text(str(quota))
    api = serve("--data-dir", folder, before=network(f"QUOTA={folder}"))[1]

    with lab.refused("RESOURCE_EXHAUSTED", "disk is full"):
        api.upload(np.arange(2000))
    with lab.refused("RESOURCE_EXHAUSTED", "disk is full"):
        api.start(model)
    assert len(api.draws(finished)) == 4
    api.DeleteTable(id=table)
    with lab.refused("RESOURCE_EXHAUSTED", "disk is full"):
        api.upload(np.arange(200_000))
    api.DeleteRun(id=finished)
    greedy = api.wait(api.start_endless(model))
    assert "disk is full" in greedy.error
    api.DeleteRun(id=greedy.id)
    assert api.wait(api.start(model, draws=100)).state == Run.FINISHED
