"""A server process, seen through a stock gRPC channel that retries and hides nothing."""

import json
import os
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
import pytest
from google.protobuf.message_factory import GetMessageClass

from steelyard.v1 import service_pb2

METHODS = service_pb2.DESCRIPTOR.services_by_name["Steelyard"].methods_by_name

# The mean and sd of a column x.
NORMAL = """
[tables]
data = "given.csv"
[parameters]
mu = "normal(0, 10)"
sd = "uniform(0, 10)"
[terms.data]
kind = "rows"
data = "data"
log_density = "normal_lpdf(x, mu, sd)"
"""

# Each of its rows costs a sine and an exponential in every evaluation.
COSTLY = """
[tables.data]
simulate = ROWS
columns = ["x ~ normal(1, 2)"]
[parameters]
mu = { prior = "normal(0, 10)", start = 1 }
sd = { prior = "uniform(0, 10)", start = 2 }
[terms.data]
kind = "rows"
data = "data"
log_density = "normal_lpdf(x + 1e-9 * exp(sin(mu * x)), mu, sd)"
"""

# An evaluation takes 8 bytes for each pair of rows.
DENSE = """
tables.t = { simulate = ROWS, columns = ["x ~ uniform(0, 100)", "y ~ normal(0, 1)"] }
parameters.a = { prior = "uniform(1, 2)", start = 1.5 }
[terms.t]
kind = "gaussian"
data = "t"
x = "x"
y = "y"
mean = "0"
variance = "1"
kernel = "exp_squared(a)"
"""


class Api:
    """api.GetRun(id=...) calls a method with the fields of its request."""

    def __init__(self, address, token=None, roots=None, options=()):
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1), *options]
        if roots:
            credentials = grpc.ssl_channel_credentials(Path(roots).read_bytes())
            self.channel = grpc.secure_channel(address, credentials, options)
        else:
            self.channel = grpc.insecure_channel(address, options)
        self.metadata = [("authorization", f"Bearer {token}")] if token else []

    def method(self, name):
        method = METHODS[name]
        sides = (method.client_streaming, method.server_streaming)
        bind = getattr(self.channel, "_".join("stream" if side else "unary" for side in sides))
        return bind(
            f"/steelyard.v1.Steelyard/{name}",
            request_serializer=GetMessageClass(method.input_type).SerializeToString,
            response_deserializer=GetMessageClass(method.output_type).FromString,
        )

    @staticmethod
    def request(method, /, **fields):
        return GetMessageClass(METHODS[method].input_type)(**fields)

    def __getattr__(self, name):
        def call(request=None, timeout=300, future=False, **fields):
            if request is None:
                request = self.request(name, **fields)
            method = self.method(name)
            send = method.future if future else method
            return send(request, metadata=self.metadata, timeout=timeout)

        return call

    def upload(self, x, chunk=100_000):
        """A table with the one column x."""
        x = np.asarray(x, dtype="<f8")
        pieces = [x[i : i + chunk].tobytes() for i in range(0, len(x), chunk)]
        return self.send(*({"column": {"name": "x", "float64": piece}} for piece in pieces))

    def send(self, *parts):
        return self.UploadTable(service_pb2.UploadTableRequest(**part) for part in parts)

    def spec(self, text, table_id=None, name="model.toml"):
        spec = self.ParseModel(name=name, text=text.encode())
        if table_id:
            spec.tables[0].id = table_id
        return spec

    def normal_model(self, x=(0.5, 1.5, -0.25, 2.0, 1.0, 0.1, 0.7, 3.0), name="normal.toml"):
        return self.CreateModel(self.spec(NORMAL, self.upload(x).id, name)).id

    def costly_spec(self, rows):
        return self.spec(COSTLY.replace("ROWS", str(rows)))

    def costly_model(self, rows=20_000):
        return self.CreateModel(self.costly_spec(rows)).id

    def dense_model(self, rows):
        return self.CreateModel(self.spec(DENSE.replace("ROWS", str(rows)))).id

    def start(self, model_id, key="", **options):
        return self.StartRun(model_id=model_id, options=options, request_key=key).id

    def start_endless(self, model_id, **options):
        return self.start(model_id, warmup=50, draws=200_000, **options)

    def wait(self, run_id):
        """The run as it ended."""
        return list(self.WatchRun(id=run_id))[-1].run

    def wait_for_draws(self, run_id):
        """The run, once every chain has some."""
        watch = self.WatchRun(id=run_id)
        for reply in watch:
            if all(chain.done > reply.run.options.warmup for chain in reply.run.chains):
                watch.cancel()
                return reply.run
        raise AssertionError(f"it ended without draws: {reply.run}")

    def draws(self, run_id, **fields):
        """The bytes of each chain's rows, once the run has ended."""
        chains = {}
        for reply in self.WatchRun(id=run_id, draws=True, drops_discarded=True, **fields):
            if reply.HasField("draws"):
                chains.setdefault(reply.draws.chain, []).append(np.array(reply.draws.values))
        return [np.concatenate(chains[chain]).tobytes() for chain in sorted(chains)]

    def export(self, run_id, *formats):
        files = {}
        for chunk in self.ExportRun(id=run_id, formats=formats):
            files[chunk.name] = files.get(chunk.name, b"") + chunk.data
        return files


class Lab:
    """What the tests of this folder share."""

    Api = Api
    methods = METHODS

    @staticmethod
    @contextmanager
    def refused(code, *pieces):
        with pytest.raises(grpc.RpcError) as caught:
            yield caught
        assert caught.value.code().name == code, caught.value.details()
        for piece in pieces:
            assert piece in caught.value.details()

    @staticmethod
    def fails_to_start(*flags, exits, before=()):
        """Returns what the server said."""
        command = [*before, "steelyard-server", *map(str, flags)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stdout) == (exits, ""), done.stderr
        return done.stderr

    @staticmethod
    def status(server, key):
        """A figure from /proc/PID/status, such as Threads, or VmRSS in kB."""
        lines = Path(f"/proc/{server.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(key + ":"))

    @staticmethod
    def cpu_seconds(server):
        fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    @classmethod
    def metric(cls, server, name):
        return float(cls.http(server, "/metrics")[1].split(f"\n{name} ")[1].split()[0])

    @staticmethod
    def http(server, path, body=None, headers=None, context=None):
        """The status and the body, decoded if it is JSON."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        )
        try:
            reply = opener.open(urllib.request.Request(server.http + path, data, headers or {}))
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            text = reply.read().decode()
            is_json = reply.headers.get_content_type() == "application/json"
            return reply.status, json.loads(text) if is_json else text


@pytest.fixture
def lab():
    return Lab


@pytest.fixture
def serve(start_server):
    """serve(*flags) gives a server and an Api of it."""

    def start(*flags, before=()):
        server = start_server(*flags, before=before)
        return server, Api(server.address)

    return start


@pytest.fixture
def api(serve):
    return serve()[1]


@pytest.fixture
def own_memory():
    """Skips a test of memory use under a sanitizer, whose allocator keeps what is freed."""
    if "SANITIZER" in os.environ:
        pytest.skip("measures memory, which a sanitizer changes")
