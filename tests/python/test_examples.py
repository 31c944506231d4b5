"""Each example, run against the real library, recovers the posterior that Steelyard's fit gives."""

import json
import runpy
import shutil
import subprocess

import numpy as np
import pytest

import steelyard as sy

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def hubble(root):
    return root / "examples/samplers/hubble.toml"


@pytest.fixture(scope="module")
def assert_recovered(server, hubble):
    fit = server.model(hubble).fit(draws=5000)
    means, sds = np.array([(p.mean, p.sd) for p in fit.summary.parameters]).T

    def check(mean, sd, shift=0.15):
        np.testing.assert_allclose((mean - means) / sds, 0, atol=shift)
        np.testing.assert_allclose(sd, sds, rtol=0.1)

    return check


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.parametrize(
    "library",
    ["emcee", *(pytest.param(x, marks=slow) for x in ["dynesty", "numpyro", "pymc", "cobaya"])],
)
def test_a_sampler(hubble, assert_recovered, library):
    script = str(hubble.with_name(f"with_{library}.py"))
    draws = runpy.run_path(script, run_name="__main__")["draws"]
    assert_recovered(draws.mean(axis=0), draws.std(axis=0))


def test_scipy(server, hubble, assert_recovered):
    result = runpy.run_path(hubble.with_name("with_scipy.py"))
    mode = [p.value for p in server.model(hubble).optimize().parameters]
    assert result["best"].x == pytest.approx(mode, abs=1e-4)
    # The posterior is skewed, so its mode is not its mean.
    assert_recovered(result["best"].x, np.sqrt(np.diag(result["covariance"])), shift=0.4)


@slow
def test_node(root, hubble, line, start_server, assert_recovered, tmp_path):
    shutil.copytree(root / "proto", tmp_path / "proto")
    folder = shutil.copytree(root / "examples/node", tmp_path / "examples/node")
    output("npm", "install", "--no-audit", "--no-fund", cwd=folder)
    address = start_server().address

    def fit(model):
        result = json.loads(output("node", folder / "fit.js", address, model))
        return np.array([(p["mean"], p["sd"]) for p in result["estimates"]]).T, result

    assert_recovered(*fit(hubble)[0])
    (mean, _), result = fit(line.path)
    assert result["logLikelihood"] == pytest.approx(line.log_likelihood(mean))


@slow
def test_r_in_full_precision(root, hubble, start_server, assert_recovered):
    shared = start_server("--http", "127.0.0.1:0")
    with sy.connect(shared.address) as server:
        model = server.model(hubble)
        rows = output("Rscript", root / "examples/r/metropolis.R", shared.http).splitlines()
        mean, sd, last = np.loadtxt(rows[:3], usecols=(2, 4, 6)).T
        assert_recovered(mean, sd)
        assert float(rows[3].split()[-1]) == model.log_posterior(last)


@slow
def test_cpp_outside_the_tree(root, programs, hubble, assert_recovered, tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    output("cmake", "--install", programs.parent, "--component", "development", "--prefix", prefix)
    source = shutil.copytree(root / "examples/cpp", tmp_path / "source")
    output("cmake", "-S", source, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    output("cmake", "--build", build)
    rows = output(build / "fit", hubble).splitlines()[:3]
    assert_recovered(*np.loadtxt(rows, usecols=(1, 3)).T)
