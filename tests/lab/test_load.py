"""Long checks of a busy server. `./run soak` prints their figures."""

import itertools
import os
import threading
import time

import grpc
import numpy as np
import pytest

from steelyard.v1.run_pb2 import Run

pytestmark = pytest.mark.slow

SECONDS = float(os.environ.get("SOAK_SECONDS", "20"))


def test_200_clients_and_8_runs_get_right_answers_from_a_steady_server(serve, lab, tmp_path):
    server, api = serve("--data-dir", tmp_path)
    x = np.random.default_rng(0).normal(1, 2, size=2_000)
    model = api.normal_model(x)
    runs = [api.start_endless(api.costly_model(100_000), seed=seed) for seed in range(8)]
    done = threading.Event()
    answered, faults = itertools.count(), []

    def client(number):
        own = lab.Api(server.address)
        random = np.random.default_rng(number)
        while not done.wait(random.uniform(0, 0.5)):
            mu, sd = random.uniform(0.5, 3, size=(2, random.integers(1, 20)))
            squares = (x**2).sum() - 2 * mu * x.sum() + len(x) * mu**2
            expected = -squares / (2 * sd**2) - len(x) * np.log(sd * np.sqrt(2 * np.pi))
            try:
                reply = own.Evaluate(model_id=model, points=np.column_stack([mu, sd]).ravel())
                np.testing.assert_allclose(reply.log_likelihood, expected, rtol=1e-11)
                next(answered)
            except (grpc.RpcError, AssertionError) as fault:
                faults.append(fault)

    clients = [threading.Thread(target=client, args=[number]) for number in range(200)]
    for thread in clients:
        thread.start()
    threads, memory = [], []
    for _ in range(20):
        time.sleep(SECONDS / 20)
        threads.append(lab.status(server, "Threads"))
        memory.append(lab.status(server, "VmRSS") / 1000)
    done.set()
    for thread in clients:
        thread.join()

    iterations = [sum(chain.done for chain in api.GetRun(id=run).chains) for run in runs]
    print(f"\n{next(answered)} answers in {SECONDS:.0f} s, {len(faults)} faults")
    print(f"at most {max(threads)} threads; MB at each quarter: {memory[4::5]}")
    print(f"iterations of each run: {iterations}")
    assert not faults
    assert all(api.GetRun(id=run).state == Run.RUNNING for run in runs)
    assert max(threads) < 30 + 5 * api.GetServerInfo().threads
    assert max(memory[10:]) < 1.1 * max(memory[:10])
