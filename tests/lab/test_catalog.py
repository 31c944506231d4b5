"""Tables and models: their ids, their lifetimes and their memory."""

import gzip
import hashlib
import struct
import time

import numpy as np
import pytest

from steelyard.v1 import model_pb2

ROWS_IN_8_MB = 1_000_000


def u64(n):
    return struct.pack("<Q", n)


def text(s):
    return u64(len(s.encode())) + s.encode()


def table_id(*parts, names=(), add_source=0):
    """The layout of docs/api.md."""
    layout = text("steelyard table 1") + u64(0) + u64(add_source) + u64(len(names))
    layout += b"".join(map(text, names))
    for kind, name, content in parts:
        layout += text(kind) + text(name) + hashlib.sha256(content).digest()
    return hashlib.sha256(layout).hexdigest()


def test_a_table_of_columns_has_the_documented_id_however_it_is_cut(api):
    expected = table_id(
        ("numbers", "x", struct.pack("<2d", 1, 2)), ("texts", "é", text("a") + text("bc"))
    )
    whole = [{"name": "x", "numbers": [1, 2]}, {"name": "é", "texts": ["a", "bc"]}]
    cut = [
        {"name": "x", "float64": struct.pack("<d", 1)},
        {"name": "é", "texts": ["a"]},
        {"name": "x", "numbers": [2]},
        {"name": "é", "texts": ["bc"]},
    ]
    for chunks in (whole, cut):
        assert api.send(*({"column": chunk} for chunk in chunks)).id == expected
    assert len(api.ListTables().tables) == 1
    assert api.GetTable(id=expected[:8]).rows == 2


def test_a_table_of_files_has_the_documented_id(api):
    chunks = [("a", b"1\n"), ("a", b"2\n"), ("b", b"3\n")]
    files = ({"file": {"name": name, "data": data}} for name, data in chunks)
    info = api.send({"format": {"names": ["x"], "add_source": True}}, *files)
    parts = [("file", "a", b"1\n2\n"), ("file", "b", b"3\n")]
    assert info.id == table_id(*parts, names=["x"], add_source=1)
    assert info.rows == 3


def test_malformed_uploads_are_refused(api, lab):
    column, file = {"column": {"name": "x", "numbers": [1]}}, {"file": {"data": b"x\n1\n"}}
    for parts, message in [
        ([], "no file and no column"),
        ([{}], "empty"),
        ([column, file], "not both"),
        ([file, column], "not both"),
        ([column, {"format": {"matrix": True}}], "must come first"),
        ([column, {"column": {"name": "x", "texts": ["a"]}}], "both numbers and texts"),
    ]:
        with lab.refused("INVALID_ARGUMENT", message):
            api.send(*parts)
    assert not api.ListTables().tables


def test_a_model_has_the_documented_id(api):
    def message(*fields):
        return u64(len(fields)) + b"".join(u64(number) + u64(1) + value for number, value in fields)

    spec = model_pb2.ModelSpec(
        parameters=[{"name": "a", "prior": "normal(0, 1)"}],
        terms=[{"name": "t", "rows": {"log_density": "-a"}}],
        fixed={"a": 2},
        source={"file": "any.toml"},
    )
    layout = text("steelyard model 1") + message(
        (2, message((1, text("a")), (2, text("normal(0, 1)")))),
        (5, message((1, text("t")), (3, message((2, text("-a")))))),
        (6, text("a") + struct.pack("<d", 2)),
    )
    model = api.CreateModel(spec)
    assert model.id == hashlib.sha256(layout).hexdigest()
    assert list(api.Evaluate(model_id=model.id).log_likelihood) == [-2]


def test_a_field_from_a_newer_client_is_refused(api, lab):
    with lab.refused("INVALID_ARGUMENT", "does not know field 99"):
        api.CreateModel(model_pb2.ModelSpec.FromString(b"\x98\x06\x01"))


def test_a_name_follows_its_file_and_an_id_its_content(api):
    first = api.normal_model([1, 2])
    assert api.GetModel(id="normal").id == first
    edited = api.normal_model([1, 3])
    assert edited != first
    assert dict(api.ListModels().ids_by_name) == {"normal": edited}
    assert api.normal_model([1, 2], name="elsewhere/other.toml") == first
    assert dict(api.ListModels().ids_by_name) == {"normal": edited, "other": first}
    assert api.normal_model([1, 2], name="copy.toml") == first
    assert api.GetModel(id="other").id == api.GetModel(id="copy").id == first
    api.DeleteModel(id="copy")
    assert dict(api.ListModels().ids_by_name) == {"normal": edited}


def test_what_is_in_use_cannot_be_deleted(api, lab):
    model = api.normal_model()
    table = api.ListTables().tables[0].id
    run = api.start_endless(api.costly_model())
    with lab.refused("FAILED_PRECONDITION", model):
        api.DeleteTable(id=table)
    with lab.refused("FAILED_PRECONDITION", run):
        api.DeleteModel(id=api.GetRun(id=run).model_id)
    with lab.refused("FAILED_PRECONDITION", "still sampling"):
        api.DeleteRun(id=run)
    api.DeleteModel(id=api.CancelRun(id=run).model_id)
    api.DeleteModel(id=model)
    api.DeleteTable(id=table)
    with lab.refused("NOT_FOUND"):
        api.Evaluate(model_id=model, points=[0, 1])


def test_a_model_that_is_deleted_under_a_call_still_answers_it(serve, lab, wait_until):
    server, api = serve()
    model = api.costly_model(500_000)
    expected = api.Evaluate(model_id=model, points=[1, 2]).log_likelihood[0]
    before = lab.cpu_seconds(server)
    call = api.Evaluate(model_id=model, points=[1, 2] * 200, future=True)
    wait_until(lambda: call.done() or lab.cpu_seconds(server) > before + 0.03)
    api.DeleteModel(id=model)
    assert set(call.result().log_likelihood) == {expected}


@pytest.mark.usefixtures("own_memory")
def test_memory_is_flat_over_200_loads_and_deletes(serve, lab):
    server, api = serve("--http", "127.0.0.1:0")
    sizes = []
    for cycle in range(200):
        model = api.normal_model(np.arange(100_000) + cycle)
        api.Evaluate(model_id=model, points=[0, 1])
        api.DeleteModel(id=model)
        api.DeleteTable(id=api.ListTables().tables[0].id)
        sizes.append(lab.status(server, "VmRSS"))
    # Each cycle loads 800 kB.
    assert min(sizes[-20:]) - min(sizes[20:40]) < 4_000
    assert lab.metric(server, "steelyard_memory_bytes") < 4e6


@pytest.mark.usefixtures("own_memory")
def test_what_can_be_rebuilt_is_evicted(serve, lab, tmp_path):
    server, api = serve("--data-dir", tmp_path, "--memory", "50MB", "--http", "127.0.0.1:0")
    models = [api.normal_model(np.full(ROWS_IN_8_MB, i)) for i in range(8)]
    for i, model in enumerate(models):
        value = api.Evaluate(model_id=model, points=[0, 1]).log_likelihood[0]
        assert value == pytest.approx(-ROWS_IN_8_MB * (i * i + np.log(2 * np.pi)) / 2)
    assert 8e6 <= lab.metric(server, "steelyard_memory_bytes") <= 50e6


@pytest.mark.usefixtures("own_memory")
def test_what_cannot_be_rebuilt_is_kept_and_more_is_refused_with_the_sizes(serve, lab):
    api = serve("--memory", "30MB")[1]
    kept = [api.upload(np.full(ROWS_IN_8_MB, i)).id for i in range(2)]
    with lab.refused("RESOURCE_EXHAUSTED", "the upload needs", "budget of 30"):
        api.upload(np.full(ROWS_IN_8_MB, 2))
    api.DeleteTable(id=kept[0])
    assert api.upload(np.full(ROWS_IN_8_MB, 2)).rows == ROWS_IN_8_MB


@pytest.mark.usefixtures("own_memory")
def test_a_connection_keeps_little_of_a_small_budget_after_an_upload(serve, lab):
    server, api = serve("--memory", "30MB", "--http", "127.0.0.1:0")
    for i in range(30):
        api.DeleteTable(id=api.upload(np.full(ROWS_IN_8_MB, i)).id)
        assert lab.metric(server, "steelyard_memory_bytes") < 3e6


def rows_model(formula, more=""):
    return f"""
        [parameters]
        a = "normal(0, 1)"
        [terms.t]
        kind = "rows"
        log_density = "{formula}"
        {more}"""


def table_model(rows, term):
    return f"""
        [tables.t]
        simulate = {rows}
        columns = ["x ~ normal(0, 1)"]
        [parameters]
        a = "uniform(1, 2)"
        [terms.t]
        data = "t"
        {term}"""


DOUBLING = "[define]\nd0 = 'a'\n" + "".join(f"d{i + 1} = 'd{i} * sin(d{i})'\n" for i in range(60))
AXES = ", ".join(['{ on = "x", min = 0, max = 1, bins = 100000 }'] * 3)
TOO_LARGE = {
    "depth": rows_model("(" * 100_000 + "a" + ")" * 100_000),
    "rows": table_model(900_000_000, 'kind = "rows"\nlog_density = "-a * x"'),
    "bins": table_model(
        10, f'kind = "binned"\nbank = "t"\nlog_density = "a"\nlog_proposal = "0"\naxes = [{AXES}]'
    ),
    "dense": table_model(
        100_000, 'kind = "gaussian"\ny = "x"\nmean = "0"\nx = "x"\nkernel = "exp_squared(a)"'
    ),
}


@pytest.mark.usefixtures("own_memory")
def test_each_limit_is_enforced_under_a_2_gb_cap(start_server, lab):
    server = start_server(before=["prlimit", f"--as={2 << 30}"])
    api = lab.Api(server.address)
    bomb = gzip.compress(b"x\n") + gzip.compress(b"1\n" * 5_000_000) * 300
    model = api.normal_model()
    requests = {
        **{name: lambda t=t: api.CreateModel(api.spec(t)) for name, t in TOO_LARGE.items()},
        "decompressed": lambda: api.send({"file": {"name": "x.gz", "data": bomb}}),
        "batch": lambda: api.Evaluate(model_id=model, points=[1] * 400_000),
        "draws": lambda: api.start(model, draws=90_000_000),
    }
    for name, request in requests.items():
        start = time.monotonic()
        code = "INVALID_ARGUMENT" if name == "depth" else "RESOURCE_EXHAUSTED"
        with lab.refused(code) as refusal:
            request()
        # The estimate must refuse it, before an allocation fails.
        assert "ran out of memory" not in refusal.value.details()
        print(f"{name}: refused in {time.monotonic() - start:.3f} s")
    # Written out, this formula would have 2^60 terms.
    api.CreateModel(api.spec(rows_model("d60", DOUBLING)))
