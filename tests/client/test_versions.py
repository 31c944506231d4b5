"""Both clients against servers of other versions."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import grpc
import pytest

import steelyard as sy
from steelyard.v1.service_pb2 import FunctionList, ServerInfo

MAJOR, MINOR = map(int, sy.__version__.split(".")[:2])
SAME, NEXT = f"{MAJOR}.{MINOR}", f"{MAJOR}.{MINOR + 1}"


@pytest.fixture
def address(tmp_path, version, oldest_client):
    """Of a server that gives that version, and an empty list of functions."""
    replies = {
        "GetServerInfo": ServerInfo(version=version, oldest_client=oldest_client),
        "ListFunctions": FunctionList(),
    }
    methods = {
        name: grpc.unary_unary_rpc_method_handler(lambda *_, r=reply: r.SerializeToString())
        for name, reply in replies.items()
    }
    handler = grpc.method_handlers_generic_handler("steelyard.v1.Steelyard", methods)
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}"
    server.stop(None).wait()


@pytest.mark.parametrize(
    ("version", "oldest_client", "advice"),
    [
        (f"{SAME}.17", SAME, None),
        (f"{NEXT}.0", SAME, None),
        ("0.1.0", "", f"upgrade the server to {SAME} or later"),
        ("unknown", "", f"upgrade the server to {SAME} or later"),
        (f"{NEXT}.3", NEXT, f"upgrade this client to {NEXT} or later"),
        (f"{MAJOR}.100.0", f"{MAJOR}.100", f"upgrade this client to {MAJOR}.100 or later"),
        ("99.1.0", "", "upgrade this client to 99.1 or later"),
    ],
)
def test_the_clients_say_which_side_to_upgrade(cli, address, version, advice):
    message = (
        f"the server at {address} is Steelyard {version}, "
        f"and this client is {sy.__version__}: {advice}"
    )
    done = cli("functions", "--server", address, exits=1 if advice else 0)
    assert done.err == (f"steelyard: {message}\n" if advice else "")
    with pytest.raises(sy.WrongVersion, match=re.escape(message)) if advice else nullcontext():
        sy.connect(address).close()


def test_every_part_has_one_version(cli, server):
    assert server.info.version == sy.__version__
    assert cli("--version").out == f"steelyard {sy.__version__}\n"
