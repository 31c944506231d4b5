"""--memory bounds the process. `pytest -s` prints the figures."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import numpy as np
import pytest

from steelyard.v1.run_pb2 import Run

pytestmark = pytest.mark.usefixtures("own_memory")


@pytest.fixture
def bounded(serve, lab, tmp_path, request):
    """Gives an Api within a budget in MB, and checks the peak of its server afterwards."""

    @contextmanager
    def start(megabytes, *flags):
        server, api = serve("--data-dir", tmp_path, "--memory", f"{megabytes}MB", *flags)
        api.GetServerInfo()
        idle = lab.status(server, "VmRSS") * 1024 / 1e6
        yield api
        peak = lab.status(server, "VmHWM") * 1024 / 1e6
        print(f"\n{request.node.name}: peak {peak:.0f} MB, idle {idle:.0f}, budget {megabytes}")
        assert peak <= 1.2 * megabytes + idle
        assert len(api.Evaluate(model_id=api.normal_model(), points=[0, 1]).log_likelihood) == 1

    return start


@contextmanager
def done_or_refused_with_sizes():
    try:
        yield
    except grpc.RpcError as error:
        print("\nrefused:", error.details())
        if error.code() != grpc.StatusCode.RESOURCE_EXHAUSTED or error.details().count("B") < 2:
            raise


def members(api, count):
    columns = {"group": np.arange(count), "x": np.linspace(-1, 1, count)}
    return api.send(*({"column": {"name": n, "numbers": v}} for n, v in columns.items())).id


def by_model(terms, shift=0):
    text = 'tables.t = "t.csv"\nparameters.m = { prior = "normal(0, 1)", by = "group" }\n'
    for i in range(terms):
        density = f"normal_lpdf(x, m[group] + {shift + i}, 1)"
        text += f'terms.t{i} = {{ kind = "rows", data = "t", log_density = "{density}" }}\n'
    return text


def bank_model(rows, seed=0):
    return f"""
        tables.data = {{ simulate = 200, columns = ["x ~ normal(0, 1)"] }}
        tables.bank = {{ simulate = {rows}, seed = {seed}, columns = ["x ~ uniform(-6, 6)"] }}
        parameters = {{ mu = "normal(0, 1)", sd = "uniform(0.5, 2)" }}
        [terms.t]
        kind = "unbinned"
        data = "data"
        bank = "bank"
        log_density = "normal_lpdf(x, mu, sd)"
        log_proposal = "0"
    """


@pytest.mark.parametrize(
    ("edits", "megabytes"), [(12, 40), pytest.param(150, 150, marks=pytest.mark.slow)]
)
def test_edits_of_a_model_with_many_members_are_evicted(bounded, edits, megabytes):
    with bounded(megabytes) as api:
        table = members(api, 2_500)
        ids = [api.CreateModel(api.spec(by_model(1, edit), table)).id for edit in range(edits)]
        assert np.isfinite(api.Evaluate(model_id=ids[0], points=[0] * 2_500).log_likelihood[0])


def test_many_terms_that_share_a_by_parameter(bounded):
    with bounded(100) as api:
        model = api.CreateModel(api.spec(by_model(200), members(api, 2_500))).id
        reply = api.Evaluate(model_id=model, points=[0] * 2_500, gradient=True)
        expected = 200 * np.linspace(-1, 1, 2_500) - sum(range(200))
        np.testing.assert_allclose(reply.likelihood_gradient, expected)


def test_a_formula_of_400_000_operations(bounded):
    text = 'tables.t = { simulate = 10, columns = ["x ~ normal(0, 1)"] }\n'
    text += 'parameters.a = "normal(0, 1)"\n'
    for i in range(400):
        body = " + ".join(f"sin(a * x + {i}.{j:03}1)" for j in range(333))
        text += f'define.d{i} = "{body}"\n'
    total = " + ".join(f"d{i}" for i in range(400))
    text += f'terms.t = {{ kind = "rows", data = "t", log_density = "{total}" }}'
    with bounded(200) as api, done_or_refused_with_sizes():
        api.Evaluate(model_id=api.CreateModel(api.spec(text)).id, points=[0.5], gradient=True)


def test_a_gradient_with_10_000_strata_and_parameters(bounded):
    text = """
        tables.t = "t.csv"
        parameters.m = { prior = "normal(0, 1)", by = "group" }
        [terms.t]
        kind = "unbinned"
        data = "t"
        bank = "t"
        strata = ["group"]
        log_density = "m[group] * x"
        log_proposal = "0"
    """
    with bounded(100) as api:
        model = api.CreateModel(api.spec(text, members(api, 10_000))).id
        reply = api.Evaluate(model_id=model, points=[0] * 10_000, gradient=True)
        # Each stratum's one event is its whole bank.
        assert list(reply.likelihood_gradient) == pytest.approx([0] * 10_000, abs=1e-12)


@pytest.mark.parametrize("rows", [1_000_000, pytest.param(3_000_000, marks=pytest.mark.slow)])
def test_a_report_and_a_prediction_of_a_large_bank(bounded, rows):
    with bounded(rows // 20_000) as api:
        model = api.CreateModel(api.spec(bank_model(rows))).id
        run = api.wait(api.start(model, chains=1, warmup=20, draws=10))
        assert run.state == Run.FINISHED or "budget of" in run.error
        with done_or_refused_with_sizes():
            api.export(run.id)
        for quantity in ("HISTOGRAM", "WEIGHTS"):
            with done_or_refused_with_sizes():
                list(api.Predict(model_id=model, run_id=run.id, options={"quantity": quantity}))


@pytest.mark.parametrize(
    ("scale", "calls"), [(0.25, 10), pytest.param(1, 100, marks=pytest.mark.slow)]
)
def test_four_clients_share_a_budget_too_small_for_their_models(bounded, scale, calls):
    with bounded(int(200 * scale)) as api:
        specs = [api.spec(bank_model(int(1_100_000 * scale), seed)) for seed in range(16)]
        models = [api.CreateModel(spec) for spec in specs]
        assert sum(model.bytes for model in models) > 1.5 * 200e6 * scale

        def client(seed):
            chosen = np.random.default_rng(seed).integers(16, size=calls)
            return {
                (i, api.Evaluate(model_id=models[i].id, points=[0, 1]).log_likelihood[0])
                for i in chosen
            }

        with ThreadPoolExecutor(4) as pool:
            answers = set.union(*pool.map(client, range(4)))
        assert len(answers) == len({i for i, _ in answers})


@pytest.mark.slow
def test_work_that_fits_only_alone_takes_turns_and_gives_the_same_bits(bounded, serve):
    def work(api):
        model = api.dense_model(1_100)
        runs = [api.start(model, chains=2, warmup=0, draws=4, sampler="ENSEMBLE", walkers=4)]
        batches = [api.Evaluate(model_id=model, points=[1.5] * 4, future=True) for _ in range(3)]
        assert [api.wait(run).error for run in runs] == [""]
        return [api.draws(run) for run in runs], [batch.result() for batch in batches]

    # One evaluation takes 10 MB.
    with bounded(16, "--threads", 4) as api:
        assert work(api) == work(serve()[1])


def test_large_requests_queue_only_as_far_as_there_is_room(serve, lab, wait_until):
    api = serve("--memory", "40MB", "--threads", 1)[1]
    model = api.costly_model(500_000)
    # Each has 0.8 MB, and takes minutes.
    request = api.request("Evaluate", model_id=model, points=[1, 2] * 50_000)
    calls = [api.Evaluate(request, future=True) for _ in range(20)]
    wait_until(lambda: sum(call.done() for call in calls) >= 10)
    assert {call.code().name for call in calls if call.done()} == {"UNAVAILABLE"}
    assert len(api.Evaluate(model_id=model, points=[1, 2]).log_likelihood) == 1
