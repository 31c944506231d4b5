"""Private servers end with their client; runs on a shared server do not."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

ENDLESS = ["--warmup", "100000000"]


@pytest.fixture
def start_fit(line, tmp_path):
    started = []

    def start(*flags):
        started.append(
            subprocess.Popen(
                ["steelyard", "fit", line.path, "--threads", "1", *ENDLESS, *flags],
                cwd=tmp_path,
                stderr=subprocess.PIPE,
                text=True,
            )
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def sampling_child(pid):
    """The child's id, once it has used more processor time than its start takes."""
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = stat.read_text().rpartition(")")[2].split()
            if int(fields[1]) == pid and int(fields[11]) > 0.15 * os.sysconf("SC_CLK_TCK"):
                return int(stat.parent.name)
    return None


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_private_server_ends_with_its_client(start_fit, wait_until, tmp_path, how):
    client = start_fit()
    server = wait_until(lambda: sampling_child(client.pid))
    client.send_signal(how)
    assert client.wait() == (1 if how == signal.SIGINT else -how)
    wait_until(lambda: not is_running(server))
    assert not (tmp_path / "results").exists()


def test_the_client_reports_a_private_server_that_dies(start_fit, wait_until):
    client = start_fit()
    server = wait_until(lambda: sampling_child(client.pid))
    os.kill(server, signal.SIGKILL)
    assert client.wait() == 1
    assert "server" in client.stderr.read()


@pytest.mark.parametrize(
    ("how", "states"), [("SIGINT", ["CANCELLED"]), ("SIGHUP", ["QUEUED", "RUNNING"])]
)
def test_only_ctrl_c_cancels_a_shared_run(cli, start_fit, start_server, how, states):
    address = start_server("--threads", 1).address
    client = start_fit("--server", address)
    run = client.stderr.readline().split()[1]
    client.send_signal(signal.Signals[how])
    client.wait()
    assert cli("runs", "show", run, "--server", address, "--json").json["state"] in states


@pytest.mark.parametrize("stored", [True, False])
def test_a_fit_goes_on_through_a_restart_or_says_why_not(
    cli, start_fit, start_server, tmp_path, stored
):
    shared = start_server("--threads", 1, *(["--data-dir", tmp_path / "store"] if stored else []))
    client = start_fit("--server", shared.address)
    run = client.stderr.readline().split()[1]
    shared.kill()
    shared.start()
    if stored:
        cli("runs", "cancel", run, "--server", shared.address)
    assert client.wait() == 1
    assert ("was cancelled" if stored else "--data-dir") in client.stderr.read()


def test_a_detached_run_is_watched_fetched_resumed_and_deleted(cli, line, start_server, tmp_path):
    environment = os.environ | {"STEELYARD_SERVER": start_server().address}

    def shared(*words, **options):
        return cli(*words, env=environment, **options)

    run = shared("fit", line.path, "--detach", "--draws", 1000, "--json").json["id"]
    summary = shared("runs", "watch", run, "--json").json
    assert summary == cli("fit", line.path, "--draws", 1000, "--json").json
    shared("runs", "get", run[:8], "-o", "out")
    assert (tmp_path / "out/report.html").exists()
    assert "finished" in shared("runs", "list").out

    shared("runs", "resume", run, "--draws", 1500)
    assert shared("runs", "watch", run, "--json").json["draws"] == "1500"

    endless = shared("fit", line.path, "--detach", *ENDLESS).out.strip()
    assert "cancelled" in shared("runs", "cancel", endless).out
    assert "cancelled" in shared("runs", "watch", endless, exits=1).err

    for kind in ("runs", "models", "tables"):
        for item in shared(kind, "list", "--json").json[kind]:
            assert item["id"][:12] in shared(kind, "list").out
            assert item["id"][:12] in shared(kind, "show", item["id"]).out
            shared(kind, "delete", item["id"])
        assert shared(kind, "list").out == f"No {kind}.\n"


def test_a_proxy_does_not_capture_loopback(cli, line, start_server):
    server, proxy = start_server(), start_server()
    proxy.kill()
    variables = dict.fromkeys(
        ["http_proxy", "https_proxy", "grpc_proxy"], f"http://{proxy.address}"
    )
    environment = os.environ | variables | {"no_proxy": "", "no_grpc_proxy": ""}
    assert cli("check", line.path, "--server", server.address, "--json", env=environment).json["id"]


def test_a_server_that_is_not_there_is_named(cli, line, tmp_path):
    address = f"unix:{tmp_path}/nothing"
    assert address in cli("check", line.path, "--server", address, exits=1).err


@pytest.mark.parametrize("name", ["a space", "job#1?%41", "x" * 150, "gone"])
def test_a_private_server_starts_whatever_the_temporary_folder(cli, tmp_path, monkeypatch, name):
    if name != "gone":
        (tmp_path / name).mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / name))
    assert "distmod" in cli("functions").out


def test_an_idle_server_uses_no_processor_time(start_server):
    statistics = Path(f"/proc/{start_server().process.pid}/stat")

    def seconds():
        return sum(map(int, statistics.read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")

    before = seconds()
    time.sleep(0.5)
    assert seconds() - before < 0.05
