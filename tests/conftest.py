"""Fixtures for every Python test. The programs come from build/, or from $STEELYARD_BUILD."""

import json
import os
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import steelyard as sy

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = Path(os.environ.get("STEELYARD_BUILD", ROOT / "build")).resolve() / "bin"


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would the programs that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # A developer's own server and token must never be used.
    for name in [name for name in os.environ if name.startswith("STEELYARD_")]:
        del os.environ[name]
    os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(scope="session")
def root():
    """The top of the repository."""
    return ROOT


@pytest.fixture(scope="session")
def programs():
    """The folder that holds steelyard and steelyard-server."""
    return PROGRAMS


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data. Where it is absent the test skips, or in CI fails."""
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("needs the reference data in ../shared")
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

    def __init__(self, flags, log, before):
        self.before = [str(word) for word in before]
        self.flags = [str(flag) for flag in flags]
        self.log = log
        self.address = "127.0.0.1:0"
        self.start()

    def start(self):
        """Starts it, again on the same port if it ran before."""
        listen = [] if "--listen" in self.flags else ["--listen", self.address]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*self.before, "steelyard-server", *listen, *self.flags],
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
    """start_server("--data-dir", path) gives a ServerProcess that is killed after the test.

    `before` holds words to put in front of the command, such as ["prlimit", "--as=2G"].
    """
    started = []

    def start(*flags, before=()):
        started.append(ServerProcess(flags, tmp_path_factory.mktemp("server") / "log", before))
        return started[-1]

    yield start
    for process in started:
        process.kill()


@pytest.fixture
def wait_until():
    """wait_until(condition) returns the condition's first true value, or fails after a minute."""

    def wait(condition):
        deadline = time.monotonic() + 60
        while not (value := condition()):
            assert time.monotonic() < deadline, "waited a minute in vain"
            time.sleep(0.02)
        return value

    return wait


class Line:
    """A straight line with normal noise and priors, so that every answer has a closed form."""

    text = """\
[tables]
points = "line.csv"

[parameters]
b = "normal(0, 3)"
a = "normal(0, 3)"

[terms.line]
kind = "rows"
data = "points"
log_density = "normal_lpdf(y, a + b * x, 0.5)"
"""

    def __init__(self, folder):
        self.x = np.linspace(-1, 3, 20)
        self.y = 1 + 2 * self.x + np.random.default_rng(1).normal(0, 0.5, 20)
        self.design = np.column_stack([self.x, np.ones(20)])
        self.covariance = np.linalg.inv(self.design.T @ self.design / 0.25 + np.eye(2) / 9)
        self.mean = self.covariance @ self.design.T @ self.y / 0.25
        self.sd = np.sqrt(np.diag(self.covariance))
        self.data = folder / "line.csv"
        rows = np.column_stack([self.x, self.y])
        np.savetxt(self.data, rows, delimiter=",", header="x,y", comments="")
        self.path = folder / "line.toml"
        self.path.write_text(self.text)

    def edit(self, old, new):
        assert old in self.path.read_text()
        self.path.write_text(self.path.read_text().replace(old, new))

    def log_likelihood(self, theta):
        residuals = self.y - np.asarray(theta) @ self.design.T
        return (-2 * residuals**2 - np.log(0.5 * np.sqrt(2 * np.pi))).sum(axis=-1)

    def gradient(self, theta):
        return 4 * (self.y - np.asarray(theta) @ self.design.T) @ self.design

    def log_prior(self, theta):
        return (-(np.asarray(theta) ** 2) / 18 - np.log(3 * np.sqrt(2 * np.pi))).sum(axis=-1)


@pytest.fixture
def line(tmp_path):
    """line.toml and line.csv in tmp_path. The parameters are (b, a), in that order."""
    return Line(tmp_path)
