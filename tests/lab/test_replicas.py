"""Evaluate behind a load balancer, with deploy/haproxy.cfg as it is."""

import os
import socket
import subprocess

import numpy as np
import pytest

import steelyard as sy

pytestmark = pytest.mark.slow

MODEL = {
    "tables": {"data": {"x": np.random.default_rng(0).normal(1, 2, size=1_000)}},
    "parameters": {"mu": "normal(0, 10)", "sd": "uniform(0, 10)"},
    "terms": {"data": {"kind": "rows", "data": "data", "log_density": "normal_lpdf(x, mu, sd)"}},
}


@pytest.fixture
def balanced(start_server, root):
    """HAProxy's address, and its two replicas."""
    replicas = [start_server("--http", "127.0.0.1:0") for _ in range(2)]
    with socket.create_server(("127.0.0.1", 0)) as front:
        addresses = {"FIRST": replicas[0].address, "SECOND": replicas[1].address}
        environment = {**os.environ, **addresses, "FRONT": f"fd@{front.fileno()}"}
        environment["PATH"] += ":/usr/sbin"
        command = ["haproxy", "-db", "-f", root / "deploy/haproxy.cfg"]
        with subprocess.Popen(command, env=environment, pass_fds=[front.fileno()]) as haproxy:
            yield f"127.0.0.1:{front.getsockname()[1]}", replicas
            haproxy.kill()


def emcee_chain(log_posterior):
    emcee = pytest.importorskip("emcee")
    sampler = emcee.EnsembleSampler(16, 2, log_posterior, vectorize=True)
    sampler.random_state = np.random.RandomState(1).get_state()
    sampler.run_mcmc(np.random.default_rng(2).uniform(1, 2, size=(16, 2)), 300)
    return sampler.get_chain()


@pytest.mark.parametrize("victim", [0, 1])
def test_emcee_gives_the_same_chain_when_a_replica_is_killed(balanced, server, lab, victim):
    address, replicas = balanced
    calls = 0

    def log_posterior(points):
        nonlocal calls
        calls += 1
        if calls == 200:
            for replica in replicas:
                metrics = lab.http(replica, "/metrics")[1]
                assert int(metrics.split('{code="OK",method="Evaluate"} ')[1].split()[0]) > 50
            replicas[victim].process.kill()
        return model.log_posterior(points)

    with sy.connect(address) as balancer:
        model = balancer.model(MODEL)
        chain = emcee_chain(log_posterior)
    assert calls > 400
    assert np.array_equal(chain, emcee_chain(server.model(MODEL).log_posterior))
