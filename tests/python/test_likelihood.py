import numpy as np
import pandas as pd
import pytest
from scipy import stats

import steelyard as sy


@pytest.fixture
def model(server, line):
    return server.model(line.path)


def test_one_point_gives_floats_and_many_give_arrays(model, line):
    assert model.parameter_names == ["b", "a"]
    points = np.random.default_rng(1).normal(size=(5, 2))
    for theta in (points[0], list(points[0]), points[:1], np.asfortranarray(points), points[:0]):
        posterior = line.log_likelihood(theta) + line.log_prior(theta)
        assert np.shape(model.log_likelihood(theta)) == np.shape(theta)[:-1]
        assert model.log_likelihood(theta) == pytest.approx(line.log_likelihood(theta))
        assert model.log_prior(theta) == pytest.approx(line.log_prior(theta))
        assert model.log_posterior(theta) == pytest.approx(posterior)
        value, gradient = model.log_posterior_and_gradient(theta)
        assert value == pytest.approx(posterior)
        np.testing.assert_allclose(gradient, line.gradient(theta) - np.asarray(theta) / 9)
        np.testing.assert_allclose(
            model.log_likelihood_and_gradient(theta)[1], line.gradient(theta)
        )
    assert type(model.log_posterior(points[0])) is float


def test_named_values_may_come_in_any_order(model, line):
    frame = pd.DataFrame({"a": [1.0, 3.0], "b": [2.0, 4.0]})
    assert model.log_likelihood(frame) == pytest.approx(line.log_likelihood([[2, 1], [4, 3]]))
    for theta in ({"a": 1, "b": 2}, frame.iloc[0]):
        assert model.log_likelihood(theta) == pytest.approx(line.log_likelihood([2, 1]))


def test_a_batch_over_the_message_limit_is_split(model, line):
    points = np.random.default_rng(2).normal(size=(300_000, 2))
    values, gradients = model.log_likelihood_and_gradient(points)
    np.testing.assert_allclose(values, line.log_likelihood(points), rtol=1e-12)
    np.testing.assert_allclose(gradients, line.gradient(points), atol=1e-9)


def test_the_other_spaces(server, line):
    line.edit('a = "normal(0, 3)"', 'a = "uniform(0, 4)"')
    model = server.model(line.path)
    assert model.prior_transform([0.1, 0.25]) == pytest.approx([stats.norm(0, 3).ppf(0.1), 1])

    free, step = np.array([2.0, -1.0]), np.array([0, 1e-6])
    jacobian = (model.constrain(free + step) - model.constrain(free - step))[1] / 2e-6
    expected = model.log_posterior(model.constrain(free)) + np.log(jacobian)
    assert model.log_posterior(free, space="unconstrained") == pytest.approx(expected)

    value, gradient = model.log_posterior_and_gradient([2, 5])
    assert value == -np.inf and gradient.tolist() == [0, 0]


@pytest.mark.parametrize("theta", [[1], [1, 2, 3, 4], [[[1, 2]]], 1.0, {"a": 1}, [1, np.nan]])
def test_a_bad_point_is_an_error(model, theta):
    with pytest.raises(sy.BadInput):
        model.log_likelihood(theta)
