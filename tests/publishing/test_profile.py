"""Profile likelihoods, against closed forms and other minimisers."""

import numpy as np
import pytest
from scipy import optimize

import steelyard as sy


def formula(server, parameters, log_density, **top):
    term = {"kind": "rows", "log_density": log_density}
    return server.model({**top, "parameters": parameters, "terms": {"t": term}})


def ends(profile):
    return np.array([[one.low, one.high] for one in profile.intervals])


def test_a_line_has_the_closed_form(cli, line, tmp_path):
    for objective, prior_of_a in [("ml", 0), ("map", 1 / 9)]:
        covariance = np.linalg.inv(4 * line.design.T @ line.design + np.diag([0, prior_of_a]))
        best, sd = covariance @ (4 * line.design.T @ line.y), np.sqrt(covariance[0, 0])
        words = ["profile", line.path, "b=0:4:5", "--objective", objective, "-o", "out", "--json"]
        result = cli(*words).json
        assert [result["best"]["b"], result["best"]["a"]] == pytest.approx(best, abs=1e-6)
        for z, level, one in zip((1, 2), (0.6827, 0.9545), result["intervals"], strict=True):
            assert one["level"] == level
            assert [one["low"], one["high"]] == pytest.approx(
                best[0] + z * sd * np.array([-1, 1]), abs=1e-7
            )
        b, fall, a = np.loadtxt(tmp_path / "out/profile.csv", delimiter=",", skiprows=1).T
        assert fall == pytest.approx(((b - best[0]) / sd) ** 2, abs=1e-6)
        assert a == pytest.approx(best[1] + covariance[0, 1] / sd**2 * (b - best[0]), abs=1e-4)


def test_two_axes_give_the_joint_map_and_each_own_interval(server):
    model = formula(
        server,
        dict.fromkeys("xyz", "uniform(-50, 50)"),
        "normal_lpdf(x, 1, 2) + normal_lpdf(y, x, 1) + normal_lpdf(z, x * y, 1)",
    )
    profile = model.profile({"x": (-3, 5, 9), "y": (-4, 6, 6)})
    x, y = np.meshgrid(np.linspace(-3, 5, 9), np.linspace(-4, 6, 6), indexing="ij")
    assert profile.delta_chi2 == pytest.approx((x - 1) ** 2 / 4 + (y - x) ** 2, abs=1e-6)
    widths = np.array([2, 4, 5**0.5, 2 * 5**0.5])
    assert ends(profile) == pytest.approx(1 + np.outer(widths, [-1, 1]), abs=1e-6)


def test_a_mean_with_unknown_scatter_is_not_a_parabola(server):
    y = np.random.default_rng(1).normal(2459000.5, 1e-3, 8)
    term = {"kind": "rows", "data": "d", "log_density": "normal_lpdf(y, mu, sigma)"}
    parameters = {"mu": "uniform(2459000, 2459001)", "sigma": "log_uniform(1e-6, 1)"}
    model = server.model(
        {"tables": {"d": {"y": y}}, "parameters": parameters, "terms": {"t": term}}
    )
    profile = model.profile({"mu": (2459000.49, 2459000.51, 3)}, "ml")
    reach = y.std() * np.sqrt(np.expm1(np.array([1, 4]) / 8))
    assert ends(profile) - y.mean() == pytest.approx(np.outer(reach, [-1, 1]), abs=2e-9)


def test_a_best_fit_on_a_bound_is_normal(server):
    model = formula(
        server,
        {"mass": "uniform(0, 10)", "shift": "uniform(0, 10)"},
        "normal_lpdf(-0.5, mass, 1) + normal_lpdf(shift, 1 - mass, 1)",
    )
    profile = model.profile({"mass": (-1, 3, 5)})
    assert profile.ok and profile.best["mass"] == 0
    # Past mass = 1, the shift is on its own bound.
    assert profile.delta_chi2 == pytest.approx([np.inf, 0, 2, 7, 16], abs=1e-6)
    assert ends(profile) == pytest.approx(np.array([[0, 1.25**0.5 - 0.5], [0, 1.5]]), abs=1e-6)
    assert all(one.low_at_bound and not one.high_at_bound for one in profile.intervals)


def test_a_scatter_leaves_zero_when_it_should(server):
    model = formula(
        server, {"x": "flat()", "s": "uniform(0, 100)"}, "normal_lpdf(x, 0, sqrt(1 + s^2))"
    )
    profile = model.profile({"x": (-6, 6, 25)})
    squares = np.linspace(-6, 6, 25) ** 2
    expected = np.where(squares < 1, squares, 1 + np.log(np.maximum(squares, 1)))
    assert profile.delta_chi2 == pytest.approx(expected, abs=1e-5)
    assert profile.intervals[1].high == pytest.approx(np.exp(1.5), abs=1e-6)


def test_the_higher_of_two_branches_is_followed(server):
    narrow = "exp(-(n + 3)^2 * 2 - x^2 / 2)"
    wide = "exp(-1 - (n - 3)^2 * 2 - x^2 / 18)"
    model = formula(server, {"x": "normal(0, 5)", "n": "uniform(-6, 6)"}, f"log({narrow} + {wide})")
    profile = model.profile({"x": (-6, 6, 13)}, "ml")
    x = np.linspace(-6, 6, 13)
    assert profile.delta_chi2 == pytest.approx(np.minimum(x**2, 2 + x**2 / 9), abs=1e-6)
    assert ends(profile) == pytest.approx(np.outer([1, 18**0.5], [-1, 1]), abs=1e-6)


def test_an_interval_can_be_endless(server):
    profile = formula(server, {"x": "flat()"}, "exp(-x^2)").profile({"x": (-1, 1, 3)})
    assert ends(profile)[0] == pytest.approx(np.log(2) ** 0.5 * np.array([-1, 1]), abs=1e-6)
    assert list(ends(profile)[1]) == [-np.inf, np.inf] and "no end" in profile.cautions[-1]


def decay(server, seed):
    t = np.linspace(0, 5, 30)
    y = 3 * np.exp(-t / 1.5) + 0.5 + np.random.default_rng(seed).normal(0, 0.25, 30)
    term = {
        "kind": "rows",
        "data": "d",
        "log_density": "normal_lpdf(y, a * exp(-t / tau) + c, 0.25)",
    }
    parameters = {"a": "uniform(0, 50)", "tau": "uniform(0.05, 50)", "c": "uniform(-50, 50)"}
    model = server.model(
        {"tables": {"d": {"t": t, "y": y}}, "parameters": parameters, "terms": {"t": term}}
    )
    return model, t, y


@pytest.mark.filterwarnings("ignore::steelyard.FailedChecksWarning")
@pytest.mark.parametrize("seed", range(4))
def test_a_decay_matches_linear_least_squares(server, seed):
    model, t, y = decay(server, seed)

    def chi2(tau):
        return 16 * np.linalg.lstsq(np.column_stack([np.exp(-t / tau), t**0]), y)[1][0]

    best = optimize.minimize_scalar(chi2, (0.5, 2), tol=1e-12)
    expected = [
        [optimize.brentq(lambda x, z=z: chi2(x) - best.fun - z, best.x, far) for far in (0.1, 20)]
        for z in (1, 4)
    ]
    assert ends(model.profile({"tau": (1, 2, 2)})) == pytest.approx(np.array(expected), abs=1e-6)


@pytest.mark.slow
def test_a_decay_matches_minos(server):
    from iminuit import Minuit

    model, t, y = decay(server, 1)
    minuit = Minuit(lambda a, tau, c: 16 * ((y - a * np.exp(-t / tau) - c) ** 2).sum(), 3, 1.5, 0.5)
    minuit.tol = 1e-5
    minuit.migrad().minos()
    for name in minuit.parameters:
        errors = minuit.merrors[name]
        found = ends(model.profile({name: (1, 2, 2)}))[0] - minuit.values[name]
        assert found == pytest.approx([errors.lower, errors.upper], rel=2e-3)


def test_bad_axes_are_refused(server, line):
    model = server.model(line.path)
    for axes, cause in [
        ({"bb": (0, 1, 3)}, "no free parameter 'bb'"),
        ({"b": (1, 0, 3)}, "must rise"),
        ({}, "one or two axes"),
    ]:
        with pytest.raises(sy.BadInput, match=cause):
            model.profile(axes)
    with pytest.raises(sy.OverLimit, match="coarser"):
        model.profile({"a": (0, 1, 2**31 - 1), "b": (0, 1, 2**31 - 1)})
