"""The ways in which a gRPC server fails its clients, and that this one does not."""

import os
import queue
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import grpc
import numpy as np
import pytest

from steelyard.v1 import service_pb2

SLOW_BATCH = [1.0, 2.0] * 50_000


def test_a_second_server_on_a_port_exits_and_names_it(serve, lab):
    server, api = serve("--http", "127.0.0.1:0")
    assert server.address in lab.fails_to_start("--listen", server.address, exits=1)
    by_name = server.address.replace("127.0.0.1", "localhost")
    assert server.address in lab.fails_to_start("--listen", by_name, exits=1)
    http = server.http.removeprefix("http://")
    assert http in lab.fails_to_start("--listen", "127.0.0.1:0", "--http", http, exits=1)
    assert api.GetServerInfo().version


def test_a_socket_is_taken_over_only_from_a_dead_server(serve, lab, tmp_path_factory):
    address = f"unix:{tmp_path_factory.mktemp('s')}/socket"
    server, _ = serve("--listen", address)
    assert "another server" in lab.fails_to_start("--listen", address, exits=1)
    server.kill()
    assert serve("--listen", address)[1].GetServerInfo().version


def test_large_tables_draws_and_files_reach_a_stock_client(api):
    x = np.random.default_rng(1).normal(size=1_000_000)
    spec = {"tables": [{"name": "t", "id": api.upload(x).id}]}
    parts = list(api.Simulate(spec=spec, table="t"))
    assert max(part.ByteSize() for part in parts) < 1 << 20
    assert np.array_equal(np.concatenate([part.column.numbers for part in parts]), x)

    run = api.start(api.normal_model(), chains=1, draws=70_000)
    assert len(api.draws(run)[0]) == 70_000 * 9 * 8 > 4 << 20
    assert len(api.export(run, "STAN_CSV")["chain_1.csv"]) > 4 << 20


def test_a_long_error_arrives_as_itself(api):
    text = "[parameters]\n" + "\n".join(f'{"a" * 60}{i} = "normal(0, 1)"' for i in range(350))
    model = api.CreateModel(api.spec(text + '\n[terms.t]\nkind = "rows"\nlog_density = "0"'))
    with pytest.raises(grpc.RpcError) as caught:
        api.Evaluate(model_id=model.id, points=[1.0])
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert caught.value.details().startswith("got 1 value")
    assert 900 < len(caught.value.details()) < 1100


def test_keepalive_pings_do_not_end_a_silent_call(start_server, lab):
    pings = [("grpc.keepalive_time_ms", 50), ("grpc.http2.max_pings_without_data", 0)]
    api = lab.Api(start_server().address, options=pings)

    def slowly():
        time.sleep(1)
        yield service_pb2.UploadTableRequest(column={"name": "x", "numbers": [1]})

    assert api.UploadTable(slowly()).rows == 1


def test_a_flood_makes_few_threads_and_the_excess_is_refused(serve, lab, wait_until):
    server, api = serve("--threads", 2)
    model = api.normal_model()
    release = queue.Queue()
    # Uploads that send nothing fill their queue, and use no CPU.
    calls = [api.UploadTable(iter(release.get, None), future=True) for _ in range(300)]
    wait_until(lambda: sum(call.done() for call in calls) >= 300 - 256)
    assert {call.code().name for call in calls if call.done()} == {"UNAVAILABLE"}
    assert lab.status(server, "Threads") < 40
    assert len(api.Evaluate(model_id=model, points=[0, 1]).log_likelihood) == 1
    for _ in calls:
        release.put(None)
    assert {call.code().name for call in calls} == {"UNAVAILABLE", "INVALID_ARGUMENT"}


def test_calls_at_once_wait_their_turn(serve, lab):
    server, api = serve("--threads", 2)
    model = api.costly_model()
    calls = [api.Evaluate(model_id=model, points=[1, 2] * 4, future=True) for _ in range(200)]
    assert len({value for call in calls for value in call.result().log_likelihood}) == 1
    assert lab.status(server, "Threads") < 40


@pytest.mark.parametrize("how", ["cancelled", "expired"])
def test_a_call_whose_caller_is_gone_frees_its_core(serve, lab, how, wait_until):
    server, api = serve("--threads", 1)
    model = api.costly_model(1_000_000)
    before = lab.cpu_seconds(server)
    # Minutes of work.
    timeout = 0.3 if how == "expired" else 300
    call = api.Evaluate(model_id=model, points=SLOW_BATCH, timeout=timeout, future=True)
    if how == "cancelled":
        wait_until(lambda: lab.cpu_seconds(server) > before + 0.1)
        call.cancel()
    else:
        assert call.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    at_the_end = lab.cpu_seconds(server)
    wait_until(lambda: "method=Evaluate user=local code=CANCELLED" in server.log.read_text())
    assert lab.cpu_seconds(server) - at_the_end < 1


def test_a_stalled_reader_holds_up_no_chain(serve, lab):
    server, api = serve()
    run = api.start(api.normal_model(), chains=1, draws=70_000)
    stalled = lab.Api(server.address, options=[("grpc.http2.bdp_probe", 0)])
    watch = stalled.WatchRun(id=run, draws=True)
    next(watch)
    assert api.wait(run).summary.draws == 70_000
    assert sum(len(reply.draws.values) for reply in watch) > 0


def test_an_upload_that_breaks_off_makes_no_table(serve, tmp_path, wait_until):
    server, api = serve("--data-dir", tmp_path)
    parts = queue.Queue()
    parts.put(service_pb2.UploadTableRequest(column={"name": "x", "numbers": [1, 2]}))
    call = api.UploadTable(iter(parts.get, None), future=True)
    wait_until(lambda: any((tmp_path / "tables").iterdir()))
    call.cancel()
    wait_until(lambda: "method=UploadTable" in server.log.read_text())
    parts.put(None)
    assert not api.ListTables().tables
    assert not any((tmp_path / "tables").iterdir())


def test_every_method_answers(api, lab):
    for name, method in lab.methods.items():
        try:
            reply = getattr(api, name)(iter([]) if method.client_streaming else None, timeout=60)
            if method.server_streaming:
                list(reply)
        except grpc.RpcError as error:
            assert error.code().name in ("INVALID_ARGUMENT", "NOT_FOUND"), name


def test_a_method_from_a_later_release_is_unimplemented(api, lab):
    with lab.refused("UNIMPLEMENTED"):
        api.channel.unary_unary("/steelyard.v1.Steelyard/Later")(b"", timeout=60)


def test_health_and_reflection(api):
    serving = b"\x08\x01"
    assert api.channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == serving
    reflect = api.channel.stream_stream(
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    )
    list_services, file_of_symbol = b"\x3a\x00", b"\x22\x16steelyard.v1.Steelyard"
    services, schema = reflect(iter([list_services, file_of_symbol]))
    assert b"steelyard.v1.Steelyard" in services
    assert b"grpc.health.v1.Health" in services
    assert b"EvaluateRequest" in schema


def start_private(*before, **options):
    command = [*before, "steelyard-server", "--private"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(command, text=True, **pipes, **options)
    return process, process.stdout.readline().strip()


def test_threads_follow_the_affinity_mask(lab):
    process, address = start_private("taskset", "-c", str(min(os.sched_getaffinity(0))))
    with process:
        assert lab.Api(address).GetServerInfo().threads == 1


def test_a_private_server_is_its_owners_and_leaves_nothing(lab, tmp_path):
    environment = {**os.environ, "STEELYARD_DATA_DIR": str(tmp_path / "lab")}
    process, address = start_private(env=environment, cwd=tmp_path)
    folder = Path(address.removeprefix("unix:")).parent
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    process.send_signal(signal.SIGINT)
    api = lab.Api(address)
    assert api.wait(api.start(api.normal_model())).HasField("summary")
    assert process.communicate() == ("", "")
    assert process.returncode == 0
    assert not folder.exists()
    assert not any(tmp_path.iterdir())


def test_a_private_server_ends_when_its_parent_is_killed(lab):
    script = (
        "import subprocess, sys\n"
        "server = subprocess.Popen(['steelyard-server', '--private'], stdin=subprocess.PIPE)\n"
        "sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as parent:
        socket = Path(parent.stdout.readline().strip().removeprefix("unix:"))
        assert socket.is_socket()
        parent.kill()
        # The server shares this pipe, so it ends only when the server does.
        assert parent.stdout.read() == ""
    assert not socket.parent.exists()
