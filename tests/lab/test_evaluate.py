import math

import numpy as np
import pytest

X = np.array([0.5, 1.5, -0.25, 2.0])


def normal_lpdf(x, mean, sd):
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd * math.sqrt(2 * math.pi))


def test_values_and_gradients_match_the_closed_form(api):
    reply = api.Evaluate(model_id=api.normal_model(X), points=[1, 2], gradient=True)
    assert reply.log_likelihood[0] == pytest.approx(normal_lpdf(X, 1, 2).sum(), rel=1e-13)
    assert reply.log_prior[0] == pytest.approx(normal_lpdf(1, 0, 10) - math.log(10), rel=1e-13)
    slopes = [((X - 1) / 4).sum(), ((X - 1) ** 2 / 8 - 0.5).sum()]
    assert list(reply.likelihood_gradient) == pytest.approx(slopes, rel=1e-12)
    assert list(reply.prior_gradient) == pytest.approx([-0.01, 0])


def test_unconstrained_space_has_the_jacobian_and_its_own_gradients(api):
    step = 1e-6
    points = np.array([0.3, -0.4]) + step * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
    reply = api.Evaluate(
        model_id=api.normal_model(X), points=points.ravel(), space="UNCONSTRAINED", gradient=True
    )
    for values, gradient in (
        (reply.log_likelihood, reply.likelihood_gradient),
        (reply.log_prior, reply.prior_gradient),
    ):
        differences = np.array([values[1] - values[2], values[3] - values[4]]) / (2 * step)
        assert gradient[:2] == pytest.approx(differences, rel=1e-6)
    natural = np.reshape(reply.natural, (5, 2))
    jacobian = abs(np.linalg.det((natural[[1, 3]] - natural[[2, 4]]) / (2 * step)))
    prior = normal_lpdf(natural[0, 0], 0, 10) - math.log(10)
    assert reply.log_prior[0] == pytest.approx(prior + math.log(jacobian), rel=1e-7)


def test_the_unit_cube_holds_quantiles(api):
    model = api.normal_model(X)
    reply = api.Evaluate(model_id=model, points=[0.5, 0.25], space="UNIT_CUBE")
    assert list(reply.natural) == pytest.approx([0, 2.5])
    assert list(reply.log_prior) == [0]
    assert reply.log_likelihood[0] == pytest.approx(normal_lpdf(X, 0, 2.5).sum())


@pytest.mark.parametrize("space", ["NATURAL", "UNCONSTRAINED"])
def test_extreme_points_give_no_nan(api, space):
    edges = [-math.inf, -1e308, -1, 0, 1e-320, 1, 1e308, math.inf]
    points = [value for mu in edges for sd in edges for value in (mu, sd)]
    reply = api.Evaluate(model_id=api.normal_model(X), points=points, space=space, gradient=True)
    for values, gradient in (
        (reply.log_likelihood, reply.likelihood_gradient),
        (reply.log_prior, reply.prior_gradient),
    ):
        assert not np.isnan([*values, *gradient]).any()
        assert -math.inf in values
        assert not np.reshape(gradient, (-1, 2))[np.isinf(values)].any()


def test_a_point_is_the_same_bits_in_any_batch_on_any_threads(serve):
    points = np.random.default_rng(0).uniform(0.5, 3, size=(60, 2))
    answers = set()
    for threads, batch in ((1, 60), (2, 1), (2, 7), (7, 60)):
        api = serve("--threads", threads)[1]
        model = api.costly_model(100_000)
        replies = [
            api.Evaluate(model_id=model, points=points[i : i + batch].ravel(), gradient=True)
            for i in range(0, 60, batch)
        ]
        values = tuple(value for reply in replies for value in reply.log_likelihood)
        answers.add(values + tuple(x for reply in replies for x in reply.likelihood_gradient))
    assert len(answers) == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"points": [1, 2, 3]}, "got 3 values, but a point has 2 (mu, sd)"),
        ({"points": [1, 2, 3, 4], "count": 1}, "got 4 values"),
        ({"points": [1, 2], "count": -1}, "negative"),
        ({"points": [1, 2, 3, math.nan]}, "point 2: 'sd' is NaN"),
        ({"points": [1.5, 0], "space": "UNIT_CUBE"}, "'mu' is 1.5, outside the unit cube"),
        ({"points": [0.5, 0.5], "space": "UNIT_CUBE", "gradient": True}, "no gradients"),
        ({"points": [1, 2], "space": 9}, "space"),
    ],
)
def test_bad_batches_are_refused(api, lab, fields, message):
    with lab.refused("INVALID_ARGUMENT", message):
        api.Evaluate(model_id=api.normal_model(), **fields)


def test_the_largest_batch_fits_a_stock_channel_and_a_larger_is_refused(api, lab):
    model = api.normal_model()
    most = {"points": [1, 2] * 50_000, "space": "UNCONSTRAINED", "gradient": True}
    assert len(api.Evaluate(model_id=model, **most).log_likelihood) == 50_000
    with lab.refused("RESOURCE_EXHAUSTED", "100000 values", "100002"):
        api.Evaluate(model_id=model, points=[1, 2] * 50_001)


def test_avx512_can_be_forgone(serve):
    (_, usual), (_, narrow) = serve(), serve("--no-avx512")
    best = usual.GetServerInfo().simd
    assert narrow.GetServerInfo().simd == ("AVX2" if best == "AVX-512" else best)
    x = np.linspace(-3, 5, 1000)
    value = narrow.Evaluate(model_id=narrow.normal_model(x), points=[1, 2]).log_likelihood[0]
    assert value == pytest.approx(normal_lpdf(x, 1, 2).sum(), rel=1e-13)


def test_a_batch_on_a_large_bank_gives_the_bits_of_each_point_alone(api):
    bank = """
    tables.data = { simulate = 100, columns = ["x ~ normal(0, 1)"] }
    tables.bank = { simulate = 1_100_000, columns = ["x ~ uniform(-6, 6)"] }
    parameters = { mu = "normal(0, 1)", sd = "uniform(0, 2)" }
    [terms.t]
    kind = "unbinned"
    data = "data"
    bank = "bank"
    log_density = "normal_lpdf(x, mu, sd)"
    log_proposal = "0"
    """
    model = api.CreateModel(api.spec(bank)).id
    points = np.random.default_rng(1).uniform(-0.2, 1.5, (19, 2))
    whole = api.Evaluate(model_id=model, points=points.ravel(), gradient=True)
    alone = [api.Evaluate(model_id=model, points=point, gradient=True) for point in points]
    assert 0 < np.isfinite(whole.log_likelihood).sum() < len(points)
    for field in ("log_likelihood", "log_prior", "likelihood_gradient"):
        assert list(getattr(whole, field)) == [x for one in alone for x in getattr(one, field)]
