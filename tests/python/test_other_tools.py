"""The package and its results among other people's programs."""

import json
import re
import shutil
import socket
import subprocess
import sys

import emcee
import numpy as np
import pytest

import steelyard as sy

pytestmark = pytest.mark.slow


@pytest.fixture
def grouped_fit(server, line, tmp_path):
    line.edit('a = "normal(0, 3)"', 'a = { prior = "uniform(-5, 5)", by = "survey" }')
    line.edit("a + b", "a[survey] + b")
    line.edit("[terms.line]", '[derived]\nangle = "atan(b)"\n[terms.line]')
    rows = {"x": line.x, "y": line.y, "survey": ["PS1", "SDSS"] * 10}
    fit = server.model(line.path, tables={"points": rows}).fit(draws=1000)
    fit.save(tmp_path / "out", getdist=True)
    return fit


def test_arviz_reads_the_draws_and_the_chain_files(grouped_fit, tmp_path):
    import arviz

    data = grouped_fit.to_arviz()
    assert np.array_equal(data.posterior["a"].sel(a_group="SDSS"), grouped_fit.draws["a[SDSS]"])
    assert data.sample_stats["diverging"].dtype == bool
    assert float(arviz.ess(data)["b"]) == pytest.approx(
        grouped_fit.parameters["b"].ess_bulk, rel=0.01
    )

    read = sy.load_arviz(tmp_path / "out")
    assert np.array_equal(read.posterior["a"].sel(a_group="SDSS"), grouped_fit.draws["a[SDSS]"])
    assert np.array_equal(read.sample_stats["energy"], data.sample_stats["energy"])


def test_walkers_are_not_taken_for_independent_draws(server, line, tmp_path):
    import arviz
    import pandas as pd

    fit = server.model(line.path).fit(sampler="ensemble")
    fit.save(tmp_path)
    # A reader that knows nothing of walkers takes the rows as they come.
    rows = [pd.read_csv(path, comment="#")["b"] for path in tmp_path.glob("chain_*.csv")]
    sizes = [arviz.ess(data)["b"] for data in (fit.to_arviz(), sy.load_arviz(tmp_path))]
    for size in [*sizes, arviz.ess(np.array(rows))]:
        assert float(size) == pytest.approx(fit.parameters["b"].ess_bulk, rel=0.5)


def test_the_recipes_of_the_manual_run(root, grouped_fit, tmp_path, monkeypatch):
    grouped_fit.save(tmp_path / "results/toy", getdist=True)
    monkeypatch.chdir(tmp_path)
    found = {}
    for recipe in re.findall(r"```python\n(.*?)```", (root / "docs/results.md").read_text(), re.S):
        exec(recipe, found)
    means = [
        found["data"].posterior["b"].mean(),
        found["draws"]["b"].mean(),
        found["samples"].mean("b"),
    ]
    assert list(map(float, means)) == pytest.approx([grouped_fit.parameters["b"].mean] * 3)


@pytest.mark.filterwarnings("error:.*L_op")
def test_pymc_gets_the_gradient(server, line):
    import pymc as pm

    from steelyard.adapters.pymc import log_likelihood

    with pm.Model() as model:
        pm.Potential("line", log_likelihood(server.model(line.path), {n: pm.Flat(n) for n in "ba"}))
    gradient = model.compile_dlogp(mode="FAST_COMPILE")({"b": 2.0, "a": 1.0})
    assert gradient == pytest.approx(line.gradient([2, 1]))


def test_a_chain_that_cobaya_wrote(server, tmp_path):
    import cobaya
    import getdist

    cobaya.run(
        {
            "likelihood": {"g": lambda x: -0.5 * x**2},
            "params": {"x": {"prior": {"min": -9, "max": 9}, "proposal": 4}},
            "sampler": {"mcmc": {"max_samples": 3000, "Rminus1_stop": 0, "seed": 1}},
            "output": str(tmp_path / "c"),
        }
    )
    [x] = server.diagnose(tmp_path / "c.1.txt").parameters
    samples = getdist.loadMCSamples(str(tmp_path / "c"), no_cache=True)
    assert (x.mean, x.sd) == pytest.approx((samples.mean("x"), samples.std("x")), rel=1e-3)


def test_getdist_reads_its_files(grouped_fit, tmp_path):
    import getdist

    samples = getdist.loadMCSamples(str(tmp_path / "out/getdist"), no_cache=True)
    expected = grouped_fit.summary.parameters
    assert samples.getMeans() == pytest.approx([p.mean for p in expected])
    assert [p.isDerived for p in samples.paramNames.names] == [p.derived for p in expected]
    assert samples.ranges.getUpper(samples.paramNames.names[1].name) == 5


def test_chainconsumer_reads_all_three(grouped_fit, tmp_path):
    import pandas as pd
    from chainconsumer import Chain, ChainConsumer

    stan = pd.concat(pd.read_csv(path, comment="#") for path in tmp_path.glob("out/chain_*.csv"))
    rows = np.vstack([np.loadtxt(path) for path in tmp_path.glob("out/getdist_*.txt")])
    names = [
        row.split()[0] for row in (tmp_path / "out/getdist.paramnames").read_text().splitlines()
    ]
    consumer = ChainConsumer()
    consumer.add_chain(Chain(samples=stan[list(grouped_fit.draws)], name="stan"))
    consumer.add_chain(Chain(samples=pd.DataFrame(rows[:, 2:], columns=names), name="getdist"))
    consumer.add_chain(Chain.from_arviz(grouped_fit.to_arviz(), "arviz", var_names=["b", "angle"]))
    b = grouped_fit.parameters["b"]
    summaries = consumer.analysis.get_summary(columns=["b"])
    assert len(summaries) == 3
    for summary in summaries.values():
        assert summary["b"].center == pytest.approx(b.mean, abs=0.3 * b.sd)
        assert summary["b"].upper - summary["b"].lower == pytest.approx(2 * b.sd, rel=0.1)


def test_the_umbridge_package_gets_the_same_bits(line, start_server):
    import umbridge

    line.edit('a = "normal(0, 3)"', 'a = "uniform(0, 4)"')
    shared = start_server("--http", "127.0.0.1:0")
    with sy.connect(shared.address) as server:
        value, gradient = server.model(line.path).log_posterior_and_gradient([np.pi, 1 / 3])
    assert "line" in umbridge.supported_models(shared.http)
    remote = umbridge.HTTPModel(shared.http, "line")
    assert (remote.get_input_sizes(), remote.get_output_sizes()) == ([2], [1])
    assert remote([[np.pi, 1 / 3]]) == [[value]]
    assert remote.gradient(0, 0, [[np.pi, 1 / 3]], [2.0]) == (2 * gradient).tolist()
    [[likelihood]] = remote([[2, 1]], {"quantity": "log_likelihood"})
    assert likelihood == pytest.approx(line.log_likelihood([2, 1]))
    assert remote([[2, 5]]) == [[-1e300]]


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl on the PATH")
def test_grpcurl_needs_no_schema(line, start_server):
    address = start_server().address

    def grpcurl(method, request):
        command = ["grpcurl", "-plaintext", "-d", json.dumps(request), address, method]
        return json.loads(subprocess.check_output(command))

    assert grpcurl("grpc.health.v1.Health/Check", {}) == {"status": "SERVING"}
    with sy.connect(address) as server:
        request = {"model_id": server.model(line.path).id, "points": [2, 1]}
    reply = grpcurl("steelyard.v1.Steelyard/Evaluate", request)
    assert reply["log_likelihood"] == pytest.approx([line.log_likelihood([2, 1])])


def test_the_jax_function_under_jit_vmap_and_grad(server, line):
    import jax

    from steelyard.adapters.jax import log_posterior

    jax.config.update("jax_enable_x64", True)
    density = log_posterior(server.model(line.path))
    points = np.random.default_rng(1).normal(size=(3, 4, 2))
    values, gradients = jax.jit(jax.vmap(jax.vmap(jax.value_and_grad(density))))(points)
    np.testing.assert_allclose(values, line.log_likelihood(points) + line.log_prior(points))
    np.testing.assert_allclose(gradients, line.gradient(points) - points / 9)
    assert density([np.nan, 0]) == -np.inf


def test_cobaya_stops_at_an_outage(line, start_server):
    import cobaya

    shared = start_server()
    options = {"model_file": str(line.path), "address": shared.address, "patience": 0.1}
    model = cobaya.get_model(
        {
            "likelihood": {"steelyard.adapters.cobaya.Steelyard": options},
            "params": {name: {"prior": {"min": -5, "max": 5}} for name in "ab"},
        }
    )
    assert model.loglike([1, 2], return_derived=False) == pytest.approx(line.log_likelihood([2, 1]))
    shared.kill()
    with pytest.raises(sy.Unavailable):
        model.loglike([1, 3])


def test_two_dask_workers_give_the_local_results(server, root, line, tmp_path):
    import distributed

    import steelyard.dask

    hubble = server.model(root / "examples/samplers/hubble.toml")
    models = [server.model(line.path, fixed={"a": a}) for a in (0, 1, 2)]
    with distributed.Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        calibration = steelyard.dask.calibrate(cluster, hubble, 20, first_trial=5, seed=2)
        fits = steelyard.dask.fit_all(cluster, models, seed=2)
        servers = cluster.run(lambda: len(sys.modules["steelyard.dask"]._servers))
    assert list(servers.values()) == [1, 1]
    assert calibration == hubble.calibrate(20, first_trial=5, seed=2)
    assert [fit.summary for fit in fits] == [model.fit(seed=2).summary for model in models]
    fits[0].save(tmp_path / "out")
    assert (tmp_path / "out/report.html").exists()


@pytest.mark.parametrize(("mode", "protocol"), [("http", "proto h2"), ("tcp", "")])
def test_emcee_behind_haproxy_survives_a_lost_replica(line, start_server, tmp_path, mode, protocol):
    def chain(model, at_step=lambda step: None):
        np.random.seed(1)
        sampler = emcee.EnsembleSampler(8, 2, model.log_posterior, vectorize=True)
        for step, _ in enumerate(sampler.sample(np.random.normal(size=(8, 2)), iterations=300)):
            at_step(step)
        return sampler.get_chain()

    replicas = [start_server(), start_server()]
    with socket.create_server(("127.0.0.1", 0)) as front:
        config = tmp_path / "haproxy.cfg"
        config.write_text(
            f"listen steelyard\n mode {mode}\n balance roundrobin\n"
            " timeout connect 1s\n timeout client 1m\n timeout server 1m\n option redispatch\n"
            f" bind fd@{front.fileno()} {protocol}\n"
            + "".join(f" server {i} {r.address} {protocol} check\n" for i, r in enumerate(replicas))
        )
        haproxy = subprocess.Popen(["haproxy", "-db", "-f", config], pass_fds=[front.fileno()])
        address = f"127.0.0.1:{front.getsockname()[1]}"
    try:
        with sy.connect(address) as server:
            model = server.model(line.path)
            undisturbed = chain(model)
            with sy.connect(replicas[0].address) as first:
                assert first.models(), "the replica to be killed has not served"
            disturbed = chain(model, lambda step: step == 100 and replicas[0].kill())
    finally:
        haproxy.kill()
        haproxy.wait()
    assert np.array_equal(disturbed, undisturbed)


@pytest.mark.parametrize("source", ["wheel", "git", "uv"])
def test_it_installs_in_a_new_environment_and_fits_the_toy(root, tmp_path, source):
    if source == "wheel":
        # By way of a source distribution, which has no schemas to generate from.
        build = [sys.executable, "-m", "build", "--outdir", tmp_path, root / "client/python"]
        subprocess.run(build, check=True)
        (package,) = tmp_path.glob("*.whl")
    elif source == "uv":
        package = root / "client/python"
    else:
        commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=root, text=True).strip()
        package = f"git+{root.as_uri()}@{commit}#subdirectory=client/python"
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    installer = [tmp_path / "venv/bin/pip", "install"]
    if source == "uv":
        # It trusts the metadata of pyproject.toml, where pip builds the package to ask.
        installer = [sys.executable, "-m", "uv", "pip", "install", "--python", tmp_path / "venv"]
    subprocess.run([*installer, "--quiet", package], check=True)
    shutil.copy(root / "examples/toy.toml", tmp_path)
    script = """
import steelyard as sy
with sy.connect() as server:
    fit = server.model("toy.toml").fit()
    fit.save("toy")
assert fit.ok and all(abs(p.mean - p.truth) < 4 * p.sd for p in fit.summary.parameters)"""
    subprocess.run([tmp_path / "venv/bin/python", "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "toy/report.html").exists()
