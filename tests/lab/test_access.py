"""Tokens, TLS, and users who are kept apart."""

import base64
import os
import ssl
import subprocess
import sys
from pathlib import Path

import grpc
import pytest

TOKENS = {name: f"secret-of-{name}-0123456789" for name in ("ada", "bo", "root")}
WRONG = "secret-of-nobody-0123456789"


@pytest.fixture
def tokens(tmp_path):
    path = tmp_path / "tokens"
    path.write_text(
        "# The lab\n\nada {ada}\r\nbo\t{bo}  # new\nroot {root} admin\n".format(**TOKENS)
    )
    return path


def make_certificate(folder):
    folder.mkdir(exist_ok=True)
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 "
        "-subj /CN=localhost -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"


@pytest.fixture
def guarded(start_server, tokens):
    return start_server("--tokens", tokens, "--http", "127.0.0.1:0", "--log-level", "debug")


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.mark.parametrize("token", [None, WRONG, TOKENS["ada"][:-1]])
def test_every_grpc_method_refuses_a_missing_or_wrong_token(guarded, lab, token):
    api = lab.Api(guarded.address, token)
    for name, method in lab.methods.items():
        with lab.refused("UNAUTHENTICATED"):
            list(getattr(api, name)(iter([]) if method.client_streaming else None))


@pytest.mark.parametrize("headers", [{}, bearer(WRONG), {"Authorization": TOKENS["ada"]}])
def test_http_refuses_a_missing_or_wrong_token(guarded, lab, headers):
    lab.Api(guarded.address, TOKENS["ada"]).normal_model()
    body = {"name": "normal", "input": [[0, 1]]}
    for path in ("/ModelInfo", "/InputSizes", "/OutputSizes", "/Evaluate", "/Gradient"):
        assert lab.http(guarded, path, body, headers)[0] == 401
    for path in ("/Info", "/metrics"):
        assert lab.http(guarded, path, None, headers)[0] == 401
    assert lab.http(guarded, "/Evaluate", body, bearer(TOKENS["ada"]))[0] == 200


def test_a_token_may_be_the_password_of_a_url(guarded, lab):
    basic = base64.b64encode(f"anyone:{TOKENS['bo']}".encode()).decode()
    assert lab.http(guarded, "/Info", None, {"Authorization": f"Basic {basic}"})[0] == 200


def test_probes_need_no_token(guarded, lab):
    assert lab.http(guarded, "/healthz")[0] == lab.http(guarded, "/readyz")[0] == 200
    check = lab.Api(guarded.address).channel.unary_unary("/grpc.health.v1.Health/Check")
    assert check(b"") == b"\x08\x01"


def test_users_are_kept_apart(guarded, lab):
    ada, bo, root = (lab.Api(guarded.address, token) for token in TOKENS.values())
    model = ada.normal_model()
    table = ada.ListTables().tables[0].id
    run = ada.wait(ada.start(model, key="same", draws=50)).id
    own_model = bo.costly_model(10)
    uses_table = {"tables": [{"name": "t", "id": table}]}
    attempts = [
        *((name, {"id": table}) for name in ("GetTable", "DeleteTable")),
        *((name, {"id": model}) for name in ("GetModel", "DeleteModel")),
        *((name, {"model_id": model}) for name in ("Evaluate", "Optimize", "Scan", "StartRun")),
        *((f"{verb}Run", {"id": run}) for verb in ("Get", "Watch", "Cancel", "Resume", "Delete")),
        ("ExportRun", {"id": run}),
        ("GetModel", {"id": "normal"}),
        ("CreateModel", uses_table),
        ("Simulate", {"spec": uses_table, "table": "t"}),
        ("Calibrate", {"spec": uses_table}),
        ("SuggestModel", {"table_id": table}),
        ("Diagnose", {"table_ids": [table]}),
        ("Predict", {"model_id": own_model, "run_id": run}),
        ("Predict", {"model_id": own_model, "draws_table_ids": [table]}),
        ("Predict", {"model_id": own_model, "at": {"mu": 0, "sd": 1}, "table_id": table}),
    ]
    for name, fields in attempts:
        with lab.refused("NOT_FOUND"):
            list(getattr(bo, name)(**fields))
    assert not bo.ListTables().tables
    assert [listed.id for listed in bo.ListModels().models] == [own_model]
    assert not bo.ListRuns().runs
    assert model not in lab.http(guarded, "/Info", None, bearer(TOKENS["bo"]))[1]["models"]
    body = {"name": model, "input": [[0, 1]]}
    assert lab.http(guarded, "/Evaluate", body, bearer(TOKENS["bo"]))[0] == 400
    assert bo.start(own_model, key="same", draws=50) != run

    assert [listed.owner for listed in root.ListRuns().runs] == ["ada", "bo"]
    assert "report.html" in root.export(run)
    root.DeleteRun(id=run)
    assert not root.ListTables().tables


def test_deleting_a_table_leaves_another_users_copy(start_server, lab, tokens, tmp_path):
    server = start_server("--tokens", tokens, "--data-dir", tmp_path / "data")
    ada, bo = (lab.Api(server.address, TOKENS[name]) for name in ("ada", "bo"))
    model = ada.normal_model([1, 2])
    bo.DeleteTable(id=bo.upload([1, 2]).id)
    server.kill()
    server.start()
    ada = lab.Api(server.address, TOKENS["ada"])
    assert len(ada.Evaluate(model_id=model, points=[0, 1]).log_likelihood) == 1


def test_tokens_never_reach_the_log(guarded, lab):
    lab.Api(guarded.address, TOKENS["ada"]).normal_model()
    with pytest.raises(grpc.RpcError):
        lab.Api(guarded.address, WRONG).ListRuns()
    for token in (TOKENS["bo"], WRONG):
        lab.http(guarded, f"/Info?token={token}", None, bearer(token))
    guarded.process.terminate()
    guarded.process.wait()
    log = guarded.log.read_text()
    assert "user=ada" in log
    assert "user=bo" in log
    assert log.count("code=UNAUTHENTICATED") == 2
    assert "secret-of" not in log


def test_tls_guards_grpc_and_http(start_server, lab, tokens, tmp_path):
    certificate, key = make_certificate(tmp_path)
    flags = ["--tls-cert", certificate, "--tls-key", key, "--tokens", tokens]
    server = start_server(*flags, "--http", "127.0.0.1:0")
    lab.Api(server.address, TOKENS["ada"], certificate).normal_model()
    with lab.refused("UNAVAILABLE"):
        lab.Api(server.address, TOKENS["ada"]).GetServerInfo()
    assert server.http.startswith("https://")
    context = ssl.create_default_context(cafile=certificate)
    assert "normal" in lab.http(server, "/Info", None, bearer(TOKENS["ada"]), context)[1]["models"]


def test_an_open_address_needs_tls_and_tokens(lab, tokens, tmp_path):
    certificate, key = make_certificate(tmp_path)
    tls = ["--tls-cert", certificate, "--tls-key", key]
    everywhere = ["--listen", "0.0.0.0:0"]
    for flags, lacking in [
        (everywhere, "--tls-cert"),
        (["--listen", "[::]:0", "--tokens", tokens], "--tls-cert"),
        ([*everywhere, *tls], "--tokens"),
        ([*everywhere, "--no-tls"], "--tokens"),
        ([*everywhere, "--no-tokens"], "--tls-cert"),
        (["--listen", "127.0.0.1:0", "--http", "0.0.0.0:0"], "--tokens"),
    ]:
        assert lacking in lab.fails_to_start(*flags, exits=2)


@pytest.mark.parametrize("value", ["0", "false", ""])
def test_a_variable_that_says_no_waives_nothing(lab, monkeypatch, value):
    monkeypatch.setenv("STEELYARD_LISTEN", "0.0.0.0:0")
    monkeypatch.setenv("STEELYARD_NO_TOKENS", value)
    assert "needs --tokens" in lab.fails_to_start("--no-tls", exits=2)


def test_a_key_that_is_not_the_certificates_is_named(lab, tmp_path):
    certificate, _ = make_certificate(tmp_path / "one")
    _, key = make_certificate(tmp_path / "other")
    flags = ["--listen", "127.0.0.1:0", "--tls-cert", certificate, "--tls-key", key]
    assert f"{key} does not hold" in lab.fails_to_start(*flags, exits=2)


# Its imports come first, since the other account may not be able to read them.
AS_ANOTHER_ACCOUNT = """
import copy, encodings.idna, grpc, http.client, os, sys
os.setuid(65534)
channel = grpc.insecure_channel(sys.argv[1], [("grpc.enable_http_proxy", 0)])
for method in ("steelyard.v1.Steelyard/ListTables", "grpc.health.v1.Health/Check"):
    print(channel.unary_unary("/" + method).future(b"").code().name)
for path in ("/Info", "/metrics", "/healthz"):
    connection = http.client.HTTPConnection(sys.argv[2].removeprefix("http://"))
    connection.request("GET", path)
    print(connection.getresponse().status)
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another account")
@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2", "[::1]"])
def test_another_account_is_refused_unless_it_is_let_in(serve, lab, host):
    if host == "[::1]" and "lo" not in Path("/proc/net/if_inet6").read_text():
        pytest.skip("needs IPv6")
    for flags, expected in [
        ([], "PERMISSION_DENIED OK 403 403 200"),
        (["--no-tokens"], "OK OK 200 200 200"),
    ]:
        server, api = serve("--listen", f"{host}:0", "--http", f"{host}:0", *flags)
        api.normal_model()
        assert "normal" in lab.http(server, "/Info")[1]["models"]
        command = [sys.executable, "-c", AS_ANOTHER_ACCOUNT, server.address, server.http]
        assert subprocess.check_output(command, text=True).split() == expected.split()


def test_only_an_admin_sees_how_much_memory_is_in_use(guarded, lab):
    for name, sees in (("bo", False), ("root", True)):
        status, text = lab.http(guarded, "/metrics", None, bearer(TOKENS[name]))
        assert (status, "steelyard_memory_bytes" in text) == (200, sees)
        assert "steelyard_calls_total" in text
