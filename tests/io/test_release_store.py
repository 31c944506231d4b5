"""A store that release 0.1 wrote from data/cases, and in seen.json what that release made of it.

Its files stand for users' stores: if these tests fail, mend the readers, never the files.
"""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

import steelyard as sy
from steelyard._columns import from_chunks
from steelyard.v1.service_pb2 import EvaluateRequest, EvaluateResponse, SimulateRequest, TablePart


@pytest.fixture
def data(root):
    return root / "tests/io/data"


@pytest.fixture
def seen(data):
    return json.loads((data / "release_store/seen.json").read_text())


@pytest.fixture
def upgraded(data, tmp_path, start_server):
    shutil.copytree(data / "release_store/tables", tmp_path / "store/tables")
    with closing(sqlite3.connect(tmp_path / "store/store.sqlite")) as database:
        database.executescript((data / "release_store/store.sql").read_text())
    return start_server("--data-dir", tmp_path / "store")


def cells_of(server, table_id):
    request = SimulateRequest(spec={"tables": [{"name": "t", "id": table_id}]}, table="t")
    parts = server._connection.stream("Simulate", request, TablePart)
    columns = from_chunks(part.column for part in parts)
    return {name: [str(cell) for cell in cells] for name, cells in columns.items()}


def assert_as_the_release_saw_it(server, seen):
    for name, table in seen["tables"].items():
        assert cells_of(server, table["id"]) == table["cells"], name
    for model_id, model in seen["models"].items():
        request = EvaluateRequest(model_id=model_id, points=[1] * len(model["parameters"]))
        [value] = server._connection.call("Evaluate", request, EvaluateResponse).log_likelihood
        assert value == pytest.approx(model["log_likelihood_at_1"], rel=1e-12), model["table"]


def test_its_tables_models_and_runs_are_as_they_were(upgraded, seen, cli, tmp_path):
    with sy.connect(upgraded.address) as server:
        assert_as_the_release_saw_it(server, seen)
        runs = server.runs()
    assert len(runs) == 3
    for run in runs:
        where = ["--server", upgraded.address]
        cli("runs", "resume", run.id, "--draws", 8, *where)
        cli("runs", "watch", run.id, *where, exits=3)
        cli("runs", "get", run.id, "-o", run.id, *where, exits=3)
        assert json.loads((tmp_path / run.id / "summary.json").read_text())["draws"] == "8"
        assert (tmp_path / run.id / "report.html").exists()


def test_the_same_files_are_now_read_by_the_latest_rules(upgraded, seen, data, cli, tmp_path):
    with sy.connect(upgraded.address) as server:
        assert server.upload(data / "cases/dates.csv").id == seen["tables"]["dates.csv"]["id"]
        assert server.upload(data / "cases/mixed_keys.FITRES").rows == 2
        with pytest.raises(sy.BadInput, match="`names`"):
            server.upload(data / "cases/prose_header.txt")
        again = server.upload(data / "cases/masked_row.ecsv")

    (tmp_path / "m.toml").write_text(f"""
    tables.t = {json.dumps(str(data / "cases/long_ids.csv"))}
    parameters.m = {{ prior = "normal(0, 100)", by = "id" }}
    terms.t = {{ kind = "rows", data = "t", log_density = "normal_lpdf(y, m[id], 1)" }}
    """)
    made = cli("check", "m.toml", "--server", upgraded.address, "--json").json
    assert len(made["parameters"]) == 2

    upgraded.kill()
    upgraded.start()
    with sy.connect(upgraded.address) as server:
        assert server.model(tmp_path / "m.toml").id == made["id"]
        assert cells_of(server, again.id)["a"] == ["1.0", "nan", "3.0"]
        assert_as_the_release_saw_it(server, seen)
