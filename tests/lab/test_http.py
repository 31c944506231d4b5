"""UM-Bridge 1.0, metrics and the log."""

import gzip
import http.client
import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

POINT = {"name": "normal", "input": [[1, 2]]}
DERIVATIVE = {**POINT, "inWrt": 0, "outWrt": 0}


@pytest.fixture
def bridge(serve):
    server, server.api = serve("--http", "127.0.0.1:0")
    server.model = server.api.normal_model()
    return server


def test_a_model_is_described(bridge, lab):
    status, info = lab.http(bridge, "/Info")
    assert (status, info) == (200, {"protocolVersion": 1.0, "models": ["normal", bridge.model]})
    assert isinstance(info["protocolVersion"], float)
    support = {"Evaluate": True, "Gradient": True, "ApplyJacobian": True, "ApplyHessian": False}
    assert lab.http(bridge, "/ModelInfo", POINT) == (200, {"support": support})
    assert lab.http(bridge, "/InputSizes", POINT) == (200, {"inputSizes": [2]})
    assert lab.http(bridge, "/OutputSizes", {"name": bridge.model}) == (200, {"outputSizes": [1]})


def test_values_and_derivatives_are_those_of_grpc(bridge, lab):
    exact = bridge.api.Evaluate(model_id=bridge.model, points=[1, 2], gradient=True)
    likelihood, prior = exact.log_likelihood[0], exact.log_prior[0]
    for config, value in [
        ({}, likelihood + prior),
        ([], likelihood + prior),
        ({"quantity": "log_likelihood"}, likelihood),
        ({"quantity": "log_prior"}, prior),
    ]:
        assert lab.http(bridge, "/Evaluate", {**POINT, "config": config})[1] == {
            "output": [[value]]
        }
    slopes = [a + b for a, b in zip(exact.likelihood_gradient, exact.prior_gradient, strict=True)]
    gradient = lab.http(bridge, "/Gradient", {**DERIVATIVE, "sens": [2]})[1]
    assert gradient == {"output": [2 * slope for slope in slopes]}
    product = lab.http(bridge, "/ApplyJacobian", {**DERIVATIVE, "vec": [1, -1]})[1]
    assert product == {"output": [slopes[0] - slopes[1]]}


def test_a_vanishing_density_is_a_number_that_json_has(bridge, lab):
    outside = {**DERIVATIVE, "input": [[1, 11]], "sens": [1]}
    assert lab.http(bridge, "/Evaluate", outside)[1] == {"output": [[-1e300]]}
    assert lab.http(bridge, "/Gradient", outside)[1] == {"output": [0, 0]}


def test_errors_have_the_protocols_form(bridge, lab):
    deep = b'{"name": "normal", "input": ' + b"[" * 500_000 + b"]" * 500_000 + b"}"
    for path, body, kind in [
        ("/Evaluate", {"name": "other"}, "ModelNotFound"),
        ("/ApplyHessian", {"name": "other"}, "ModelNotFound"),
        ("/ApplyHessian", {"name": "normal"}, "UnsupportedFeature"),
        ("/Evaluate", {"name": "normal"}, "InvalidInput"),
        ("/Evaluate", {"name": 3}, "InvalidInput"),
        ("/Evaluate", {**POINT, "input": [[1, 2, 3]]}, "InvalidInput"),
        ("/Evaluate", {**POINT, "input": [[1, 2], [1, 2]]}, "InvalidInput"),
        ("/Evaluate", {**POINT, "input": [[1, "2"]]}, "InvalidInput"),
        ("/Evaluate", {**POINT, "input": [[1, float("nan")]]}, "InvalidInput"),
        ("/Evaluate", {**POINT, "config": {"quantity": "chi2"}}, "InvalidInput"),
        ("/Evaluate", {**POINT, "config": {"quantiy": "log_prior"}}, "InvalidInput"),
        ("/Evaluate", b"\xff{", "InvalidInput"),
        ("/Evaluate", deep, "InvalidInput"),
        ("/Gradient", {**DERIVATIVE, "sens": [1], "inWrt": 1}, "InvalidInput"),
        ("/Gradient", {**DERIVATIVE, "sens": [1], "outWrt": 1}, "InvalidInput"),
        ("/Gradient", {**DERIVATIVE, "sens": [1, 1]}, "InvalidInput"),
        ("/ApplyJacobian", {**DERIVATIVE, "vec": [1]}, "InvalidInput"),
    ]:
        status, reply = lab.http(bridge, path, body)
        assert (status, list(reply), reply["error"]["type"]) == (400, ["error"], kind)
        assert reply["error"].keys() == {"type", "message"}


def test_a_body_is_limited_after_decompression(bridge, lab):
    bomb = gzip.compress(b" " * 5_000_000)
    assert lab.http(bridge, "/Evaluate", bomb, {"Content-Encoding": "gzip"})[0] == 413


def test_a_page_on_another_host_cannot_use_a_loopback_server(bridge, lab):
    assert lab.http(bridge, "/Info", None, {"Host": "example.org:4242"})[0] == 403
    assert lab.http(bridge, "/Info", None, {"Host": "localhost"})[0] == 200
    assert lab.http(bridge, "/elsewhere")[0] == 404
    for origin in ("https://example.org", "null", "http://localhost:8888", bridge.http + ".test"):
        assert lab.http(bridge, "/Evaluate", POINT, {"Origin": origin})[0] == 403
    assert lab.http(bridge, "/Evaluate", POINT, {"Origin": bridge.http})[0] == 200


def connect(server):
    return http.client.HTTPConnection(server.http.removeprefix("http://"), timeout=60)


def test_a_connection_takes_any_form_of_request_again_and_again(bridge):
    body = json.dumps(POINT).encode()
    answers = set()
    with closing(connect(bridge)) as connection:
        for content, headers in [
            (body, {}),
            (iter([body[:5], body[5:]]), {}),
            (body + b" " * 100_000, {"Expect": "100-continue"}),
            (gzip.compress(body), {"Content-Encoding": "gzip"}),
        ]:
            connection.request("POST", "/Evaluate?unused=1", content, headers)
            reply = connection.getresponse()
            answers.add((reply.status, reply.read(), connection.sock.getsockname()))
            connection.request("HEAD", "/Info")
            assert connection.getresponse().read() == b""
    assert [answer[0] for answer in answers] == [200]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_past_the_limit_is_refused(bridge, chunked):
    pieces = [b" " * 1_000_000] * 5
    with closing(connect(bridge)) as connection:
        connection.request("POST", "/Evaluate", iter(pieces) if chunked else b"".join(pieces))
        assert connection.getresponse().status == 413


def test_what_is_not_http_is_refused(bridge):
    for text in (b"\x16\x03\x01 nonsense\r\n\r\n", b"GET /Info HTTP/1.1\r\nA: " + b"a" * 50_000):
        with closing(connect(bridge)) as connection:
            connection.connect()
            connection.sock.sendall(text)
            assert connection.sock.recv(100).startswith(b"HTTP/1.1 400")


@pytest.mark.parametrize("open_files", [4096, 200])
def test_idle_and_slow_connections_hold_no_thread(serve, lab, open_files):
    server, api = serve("--http", "127.0.0.1:0", before=["prlimit", f"--nofile={open_files}"])
    api.normal_model()
    with ExitStack() as stack:
        for number in range(500):
            connection = stack.enter_context(closing(connect(server)))
            if number % 2:
                connection.request("POST", "/Evaluate", b"{", {"Content-Length": "100"})
            else:
                connection.request("GET", "/Info")
                connection.getresponse().read()
        assert lab.http(server, "/healthz")[0] == lab.http(server, "/Evaluate", POINT)[0] == 200
        assert lab.status(server, "Threads") < 40


def test_many_clients_share_few_threads(bridge, lab):
    with ThreadPoolExecutor(64) as pool:
        replies = list(pool.map(lambda _: lab.http(bridge, "/Evaluate", POINT), range(200)))
    assert all(reply == replies[0] and reply[0] == 200 for reply in replies)
    assert lab.status(bridge, "Threads") < 60


def test_metrics_count_calls_by_outcome(bridge, lab, wait_until):
    for _ in range(3):
        bridge.api.Evaluate(model_id=bridge.model, points=[1, 2])
    with lab.refused("NOT_FOUND"):
        bridge.api.Evaluate(model_id="other")
    for line in [
        'steelyard_calls_total{code="OK",method="Evaluate"} 3\n',
        'steelyard_calls_total{code="NOT_FOUND",method="Evaluate"} 1\n',
        'steelyard_call_seconds_count{method="Evaluate"} 4\n',
        "steelyard_active_runs 0\n",
    ]:
        wait_until(lambda line=line: line in lab.http(bridge, "/metrics")[1])


def test_a_users_text_cannot_forge_a_line_of_the_log(bridge, lab, wait_until):
    with lab.refused("INVALID_ARGUMENT"):
        bridge.api.ParseModel(name='x"\ntime=0 level=error', text=b"[")
    wait_until(lambda: "code=INVALID_ARGUMENT" in bridge.log.read_text())
    pair = r'\w+=("([^"\\]|\\.)*"|[^ "]+)'
    for line in bridge.log.read_text().splitlines():
        assert re.fullmatch(rf"time=\S+Z level=\w+( {pair})+", line)
