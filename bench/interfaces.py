"""A model on one server, called in each of the ways that users call it."""

import json
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import steelyard as sy
from bench.contenders import Contender, Floats, batch_around, method_of, steelyard_batch
from bench.harness import ROOT
from steelyard._model_dict import split_model_dict

NAMES = ("Python", "C++", "Command line", "HTTP")
CPP_PROGRAM = ROOT / "build/bench/calls_bench"
# The command line also starts, and hashes the model's tables, in every call.
COMMAND_SECONDS = 0.6
MOST_POINTS = 60_000


def write_model(path: Path, model: dict[str, Any]) -> Path:
    """As files, with the tables beside it."""
    for name, columns in model["tables"].items():
        records = np.rec.fromarrays(list(columns.values()), [(key, float) for key in columns])
        np.save(path.with_name(f"{name}.npy"), records)
    tables = {name: f"{name}.npy" for name in model["tables"]}
    path.write_text(split_model_dict({**model, "tables": tables})[0])
    return path


class BareHttp:
    """Posts on one connection. `http.client` would take longer than the server does."""

    def __init__(self, url: str) -> None:
        host, port = url.removeprefix("http://").split(":")
        self._address = (host, int(port))
        self._socket = socket.create_connection(self._address)

    def post(self, path: str, body: str) -> Any:
        head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}"
        request = f"{head}\r\n\r\n{body}".encode()
        try:
            return self._exchange(request)
        except ConnectionError:  # The server closes a connection that idles, or has served long.
            self._socket.close()
            self._socket = socket.create_connection(self._address)
            return self._exchange(request)

    def _exchange(self, request: bytes) -> Any:
        self._socket.sendall(request)
        reply = b""
        while not reply.endswith(b"}"):
            if not (piece := self._socket.recv(65536)):
                raise ConnectionError
            reply += piece
        return json.loads(reply.partition(b"\r\n\r\n")[2])


@dataclass
class Served:
    model: sy.Model
    path: Path
    address: str
    http: BareHttp
    cpp: "subprocess.Popen[str]"

    def contenders(self, point: Floats, gradient: bool) -> dict[str, Contender]:
        """By the names in NAMES. Each is checked against Python."""
        python = steelyard_batch(self.model, point, gradient)
        long_batch = batch_around(point, python.seconds_a_point(), COMMAND_SECONDS)[:MOST_POINTS]
        others = [
            self._from_cpp(python.at, gradient),
            self._from_command(long_batch, gradient),
            self._over_http(point, gradient),
        ]
        for other in others:
            first = np.atleast_2d(other.at)[0]
            wanted = method_of(self.model, gradient)(first)
            np.testing.assert_equal(other.call(), wanted[1][0] if gradient else wanted)
        return dict(zip(NAMES, [python, *others], strict=True))

    # Each of these gives the first point's value, or its first derivative.

    def _from_cpp(self, batch: Floats, gradient: bool) -> Contender:
        file = self.path.with_name("batch")
        batch.tofile(file)

        def call() -> float:
            assert self.cpp.stdin and self.cpp.stdout
            print(int(gradient), file, file=self.cpp.stdin, flush=True)
            return float(self.cpp.stdout.readline())

        return Contender(call, batch)

    def _from_command(self, batch: Floats, gradient: bool) -> Contender:
        file = self.path.with_name("points.npy")
        np.save(file, np.rec.fromarrays(batch.T, [(n, float) for n in self.model.parameter_names]))
        command = ["steelyard", "eval", str(self.path), "--points", str(file)]
        command += ["--server", self.address, *["--gradient"] * gradient]

        def call() -> float:
            first_row = subprocess.check_output(command).split(b"\n", 2)[1]
            return float(first_row.split()[2 if gradient else 0])

        return Contender(call, batch)

    def _over_http(self, point: Floats, gradient: bool) -> Contender:
        """UM-Bridge has no batches."""
        request: dict[str, Any] = {"name": self.model.id, "input": [point.tolist()]}
        request |= {"config": {"quantity": "log_likelihood"}}
        body = json.dumps(request | ({"inWrt": 0, "outWrt": 0, "sens": [1]} if gradient else {}))

        def call() -> float:
            first = self.http.post("/Gradient" if gradient else "/Evaluate", body)["output"][0]
            return float(first if gradient else first[0])

        return Contender(call, point)


@contextmanager
def served(model: dict[str, Any]) -> Iterator[Served]:
    """On a new server with one thread."""
    pipe = subprocess.PIPE
    flags = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--threads", "1"]
    start = ["steelyard-server", *flags, "--log-level", "error"]
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(start, stdout=pipe) as process:
        try:
            assert process.stdout
            address, url = (process.stdout.readline().decode().strip() for _ in range(2))
            path = write_model(Path(folder, "model.toml"), model)
            client = [str(CPP_PROGRAM), "batches", address, str(path)]
            with (
                sy.connect(address) as server,
                subprocess.Popen(client, stdin=pipe, stdout=pipe, text=True) as cpp,
            ):
                yield Served(server.model(path), path, address, BareHttp(url), cpp)
        finally:
            process.kill()
