"""Fixtures for every Python test. The programs come from build/, or from $STEELYARD_BUILD."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import steelyard as sy

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = Path(os.environ.get("STEELYARD_BUILD", ROOT / "build")).resolve() / "bin"


def pytest_configure():
    # A developer's own server and token must never be used.
    for name in [name for name in os.environ if name.startswith("STEELYARD_")]:
        del os.environ[name]
    os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(scope="session")
def root():
    """The top of the repository."""
    return ROOT


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data. Skips the test where it is absent."""
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the reference data in ../shared")
    return folder


@pytest.fixture(scope="session")
def server():
    """A Python client of one private server for the whole session."""
    with sy.connect() as connected:
        yield connected


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def json_lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(tmp_path):
    """cli("fit", path, exits=3) runs `steelyard` in tmp_path. With exits=None any code will do."""

    def run(*words, exits=0, **options):
        command = ["steelyard", *map(str, words)]
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=600, **options
        )
        assert exits in (None, done.returncode), f"{command}\n{done.stdout}\n{done.stderr}"
        return Result(done.returncode, done.stdout, done.stderr)

    return run


class ServerProcess:
    """A steelyard-server on loopback. `address` and `http` are what it printed."""

    def __init__(self, flags, log):
        self.flags = [str(flag) for flag in flags]
        self.log = log
        self.address = "127.0.0.1:0"
        self.start()

    def start(self):
        """Starts it, again on the same port if it ran before."""
        listen = [] if "--listen" in self.flags else ["--listen", self.address]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                ["steelyard-server", *listen, *self.flags],
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.address = self.process.stdout.readline().strip()
        assert self.address, self.log.read_text()
        self.http = self.process.stdout.readline().strip() if "--http" in self.flags else None

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


@pytest.fixture
def start_server(tmp_path_factory):
    """start_server("--data-dir", path) gives a ServerProcess that is killed after the test."""
    started = []

    def start(*flags):
        started.append(ServerProcess(flags, tmp_path_factory.mktemp("server") / "log"))
        return started[-1]

    yield start
    for process in started:
        process.kill()
