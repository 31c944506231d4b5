"""Gaussian terms against dense NumPy, on seeded random problems."""

from dataclasses import dataclass

import numpy as np
import pytest

import steelyard as sy

BANDS = np.array(["g", "r", "i"])


def matern32(d):
    return (1 + np.sqrt(3) * d) * np.exp(-np.sqrt(3) * d)


def sho(d, period, q):
    decay, ratio = np.pi / (period * q), np.sqrt(4 * q**2 - 1)
    return np.exp(-decay * d) * (np.cos(ratio * decay * d) + np.sin(ratio * decay * d) / ratio)


# Each kernel's formula and inputs, and its summands from the gaps in time and in u.
KERNELS = {
    "rough": ("a^2 * matern12(l)", [], lambda p, t, u: [p["a"] ** 2 * np.exp(-t / p["l"])]),
    "ringing": (
        "a^2 * matern32(l) + b * sho(3 * l, 1 + b) * cosine(7) + 0.1",
        [],
        lambda p, t, u: [
            p["a"] ** 2 * matern32(t / p["l"]),
            p["b"] * sho(t, 3 * p["l"], 1 + p["b"]) * np.cos(2 * np.pi * t / 7),
            0.1 + 0 * t,
        ],
    ),
    "one_of_two": (
        "a * matern32(l, x = time)",
        ["u"],
        lambda p, t, u: [p["a"] * matern32(t / p["l"])],
    ),
    "smooth": (
        "a * exp_squared(l)",
        [],
        lambda p, t, u: [p["a"] * np.exp(-0.5 * (t / p["l"]) ** 2)],
    ),
    "plane": (
        "a * matern32(l) * periodic(5, b, x = time) + 0.3 * exp_squared(1, x = [u / b]) + 0.1",
        ["u / b"],
        lambda p, t, u: [
            p["a"]
            * matern32(np.hypot(t, u / p["b"]) / p["l"])
            * np.exp(-p["b"] * np.sin(np.pi * t / 5) ** 2),
            0.3 * np.exp(-0.5 * (u / p["b"]) ** 2),
            0.1 + 0 * t,
        ],
    ),
}
LINEAR_TIME = ("rough", "ringing", "one_of_two")


def log_density(residuals, covariance, log_det=True):
    chi_square = residuals @ np.linalg.solve(covariance, residuals)
    return -0.5 * (chi_square + log_det * np.linalg.slogdet(2 * np.pi * covariance)[1])


def check_likelihood(model, point, reference):
    at = np.array([point[name] for name in model.parameter_names])
    value, gradient = model.log_likelihood_and_gradient(at)
    assert value == pytest.approx(reference(point), rel=1e-10)
    assert value == model.log_likelihood(at)
    step = 1e-6
    rises = [
        reference({**point, name: point[name] + step})
        - reference({**point, name: point[name] - step})
        for name in model.parameter_names
    ]
    np.testing.assert_allclose(gradient, np.array(rises) / (2 * step), rtol=1e-5, atol=2e-5)


@dataclass
class Process:
    kernel: str
    lags: bool
    scales: bool
    groups: bool
    log_det: bool

    def rows(self, random, sizes):
        count = sum(sizes)
        return {
            "t": random.uniform(0, 20, count),
            "u": random.normal(size=count),
            "band": BANDS[random.permutation(count) % 3],
            "star": random.permutation(np.repeat([f"s{i}" for i in range(len(sizes))], sizes)),
            "y": random.normal(size=count),
            "err": random.uniform(0.3, 0.6, count),
        }

    def model(self, data):
        formula, more_inputs, _ = KERNELS[self.kernel]
        term = dict(kind="gaussian", data="data", y="y", mean="m * u", variance="err^2 + j^2")
        term |= dict(kernel=formula, x=["time", *more_inputs], log_det=self.log_det)
        term |= {"scale": "s[band] * (1 + m * t / 20)"} if self.scales else {}
        term |= {"groups": "star"} if self.groups else {}
        by_band = {"prior": "flat()", "by": "band"}
        return {
            "tables": {"data": data},
            "parameters": dict.fromkeys("ablmj", "flat()") | {"lag": by_band, "s": by_band},
            "define": {"time": "t - lag[band]" if self.lags else "t"},
            "terms": {"gp": term},
        }

    def summands(self, p, first, second):
        def of_band(name, rows):
            return np.array([p[f"{name}[{band}]"] for band in rows["band"]])

        times = [rows["t"] - self.lags * of_band("lag", rows) for rows in (first, second)]
        weight = np.equal.outer(first["star"], second["star"]) if self.groups else 1
        if self.scales:
            scales = [
                of_band("s", rows) * (1 + p["m"] * rows["t"] / 20) for rows in (first, second)
            ]
            weight = weight * np.outer(*scales)
        gaps = np.abs(np.subtract.outer(*times)), np.subtract.outer(first["u"], second["u"])
        return [weight * summand for summand in KERNELS[self.kernel][2](p, *gaps)]

    def covariance(self, p, data):
        return sum(self.summands(p, data, data)) + np.diag(data["err"] ** 2 + p["j"] ** 2)


def random_point(random):
    point = dict(zip("ablmj", random.uniform(0.5, 1.5, 5), strict=True))
    point |= {f"lag[{band}]": random.uniform(-4, 4) for band in BANDS}
    # A scale may be negative, or 0.
    return point | {"s[g]": random.uniform(0.5, 2), "s[r]": -0.7, "s[i]": 0.0}


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("seed", range(8))
def test_lags_scales_and_groups(server, kernel, seed):
    random = np.random.default_rng([seed, len(kernel)])
    process = Process(
        kernel, *(bool(seed & bit) for bit in (1, 2, 4)), log_det=random.uniform() < 0.7
    )
    # The largest group is solved alone, and the rest abreast.
    sizes = [80, *random.integers(1, 12, 13)]
    data, p = process.rows(random, sizes), random_point(random)
    model = server.model(process.model(data))
    assert model.info.terms[0].solver.startswith("linear" if kernel in LINEAR_TIME else "dense")

    def residuals(p):
        return data["y"] - p["m"] * data["u"]

    check_likelihood(
        model, p, lambda p: log_density(residuals(p), process.covariance(p, data), process.log_det)
    )

    # The last star has no data.
    new = process.rows(random, [2] * (len(sizes) + 1))
    precision = np.linalg.inv(process.covariance(p, data))
    across, prior = process.summands(p, new, data), process.summands(p, new, new)

    def given_the_data(across, prior):
        return across @ precision @ residuals(p), np.diag(prior - across @ precision @ across.T)

    mean, variance = given_the_data(sum(across), sum(prior))
    expected = {
        "mean": (p["m"] * new["u"], 0),
        "latent": (p["m"] * new["u"] + mean, variance),
        "observations": (p["m"] * new["u"] + mean, variance + new["err"] ** 2 + p["j"] ** 2),
        "components": np.hstack(list(map(given_the_data, across, prior))),
    }
    for quantity, (means, variances) in expected.items():
        found = model.predict(new, at=p, quantity=quantity)
        np.testing.assert_allclose(found["mean"], means, atol=1e-9, err_msg=quantity)
        np.testing.assert_allclose(found["variance"], variances, atol=1e-9, err_msg=quantity)


@pytest.mark.parametrize("kernel", ["ringing", "plane"])
def test_joint_draws_with_lags_scales_and_groups(server, kernel):
    random = np.random.default_rng(1)
    process = Process(kernel, True, True, True, True)
    data, new, p = (
        process.rows(random, [60, 5]),
        process.rows(random, [4, 4, 4]),
        random_point(random),
    )
    count = 3000
    found = server.model(process.model(data)).predict(new, at=p, draws=count)
    errors = np.array([found[f"draw_{i + 1}"] for i in range(count)]) - found["mean"]
    across = sum(process.summands(p, new, data))
    expected = sum(process.summands(p, new, new))
    expected -= across @ np.linalg.solve(process.covariance(p, data), across.T)
    sds = np.outer(found["sd"], found["sd"]) * np.sqrt(2 / count)
    assert np.all(np.abs(errors.T @ errors / count - expected) <= 4.5 * sds + 1e-12)


def test_a_long_dense_series_with_a_lag(server):
    """It is long enough for its gradient to be summed in parts."""
    random = np.random.default_rng(2)
    process = Process("smooth", True, True, False, True)
    data = process.rows(random, [301])
    check_likelihood(
        server.model(process.model(data)),
        random_point(random),
        lambda p: log_density(data["y"] - p["m"] * data["u"], process.covariance(p, data)),
    )


class Survey:
    """Rows with three matrices, of which `cross` is indefinite."""

    def __init__(self, rows=45):
        random = np.random.default_rng(3)
        self.t, self.y = random.uniform(0, 20, rows), random.normal(size=rows)
        self.err = random.uniform(0.3, 0.6, rows)
        first, second = random.normal(size=(2, rows, 60)) / 8
        cross = first @ second.T + second @ first.T
        self.matrices = {"stat": first @ first.T, "sys": second @ second.T, "cross": cross}
        self.smooth = np.exp(-0.5 * np.subtract.outer(self.t, self.t) ** 2)

    def model(self, **keys):
        tables = {name: {"matrix": matrix} for name, matrix in self.matrices.items()}
        return {
            "tables": {"data": {"t": self.t, "y": self.y, "err": self.err}, **tables},
            "parameters": dict.fromkeys("abm", "flat()"),
            "define": {"both": "sys - cross / 4"},
            "terms": {
                "g": dict(kind="gaussian", data="data", y="y", mean="m * t", x=["t"], **keys)
            },
        }


ONCE, EACH_TIME = "dense, diagonalised once", "dense Cholesky"
COVARIANCES = [
    (dict(covariance="stat + a^2 * sys + a * cross", variance="b * err^2"), EACH_TIME,
     lambda s, a, b, stat, sys, cross: stat + a**2 * sys + a * cross + np.diag(b * s.err**2)),
    (dict(covariance="b * (stat + both * a) + 2 * sys", kernel="exp_squared(1)"), EACH_TIME,
     lambda s, a, b, stat, sys, cross: b * (stat + (sys - cross / 4) * a) + 2 * sys + s.smooth),
    (dict(covariance="stat + sys / 2"), "dense Cholesky, factored once",
     lambda s, a, b, stat, sys, cross: stat + sys / 2),
    (dict(covariance="a * stat"), ONCE, lambda s, a, b, stat, sys, cross: a * stat),
    (dict(covariance="a * stat + sys / b"), ONCE,
     lambda s, a, b, stat, sys, cross: a * stat + sys / b),
    (dict(covariance="stat + sys - a * cross"), ONCE,
     lambda s, a, b, stat, sys, cross: stat + sys - a * cross),
    (dict(covariance="sys", variance="(a * err)^2"), ONCE,
     lambda s, a, b, stat, sys, cross: sys + np.diag((a * s.err) ** 2)),
    (dict(kernel="3 * exp_squared(1)", variance="err^2 + a^2 + b^2"), ONCE,
     lambda s, a, b, stat, sys, cross: 3 * s.smooth + np.diag(s.err**2 + a**2 + b**2)),
    (dict(kernel="a * (1 + 2 * exp_squared(1))", variance="b"), ONCE,
     lambda s, a, b, stat, sys, cross: a * (1 + 2 * s.smooth) + b * np.eye(len(s.t))),
    (dict(kernel="exp_squared(1)", variance="(err + a)^2"), EACH_TIME,
     lambda s, a, b, stat, sys, cross: s.smooth + np.diag((s.err + a) ** 2)),
]  # fmt: skip


@pytest.mark.parametrize("log_det", [True, False])
@pytest.mark.parametrize(("keys", "solver", "covariance"), COVARIANCES)
def test_sums_of_matrices(server, keys, solver, covariance, log_det):
    survey = Survey()
    model = server.model(survey.model(**keys, log_det=log_det))
    assert model.info.terms[0].solver == solver
    check_likelihood(
        model,
        dict(a=0.7, b=1.3, m=0.05),
        lambda p: log_density(
            survey.y - p["m"] * survey.t,
            covariance(survey, p["a"], p["b"], **survey.matrices),
            log_det,
        ),
    )


def test_a_diagonalised_covariance_keeps_its_digits_at_any_ratio(server):
    survey = Survey()
    # As some users mask a row.
    survey.err[3] = 1e8
    once = server.model(survey.model(kernel="a * exp_squared(1)", variance="b * err^2"))
    each_time = server.model(
        survey.model(kernel="a * exp_squared(1 + 0 * m)", variance="b * err^2")
    )
    assert (once.info.terms[0].solver, each_time.info.terms[0].solver) == (ONCE, EACH_TIME)
    points = np.array([[a, 1, 0.05] for a in [0, -0.001, -1, *np.logspace(-12, 12, 25)]])
    np.testing.assert_allclose(
        once.log_likelihood(points), each_time.log_likelihood(points), rtol=1e-9
    )


def test_matrices_in_groups(server):
    survey = Survey()
    with pytest.raises(sy.BadInput, match=r"'stat' has .* in row 1, column .* different `groups`"):
        server.model(survey.model(covariance="stat", groups="t > 8"))
    same = np.equal.outer(survey.t > 8, survey.t > 8)
    stat = survey.matrices["stat"] = survey.matrices["stat"] * same
    check_likelihood(
        server.model(survey.model(covariance="a * stat", kernel="exp_squared(1)", groups="t > 8")),
        dict(a=0.7, b=1.3, m=0),
        lambda p: log_density(survey.y - p["m"] * survey.t, p["a"] * stat + same * survey.smooth),
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (dict(covariance="stat * sys"), "must be a sum of"),
        (dict(covariance="stat + a"), "must be a sum of"),
        (dict(covariance="exp(a * stat)"), "must be a sum of"),
        (dict(covariance="a / stat"), "must be a sum of"),
        (dict(covariance="stats"), "there is no table 'stats'; did you mean 'stat'"),
        (dict(covariance="sys + a * stats"), "there is no table 'stats'; did you mean 'stat'"),
        (dict(covariance="sys + err * stat"), "err"),
        (dict(covariance="stat + a * data"), "'data' is not a square matrix"),
        (dict(covariance="stat / 0"), "must be a sum of|the factor of 'stat' is inf"),
        (
            dict(covariance="stat - sys"),
            "the sum of 'stat' and 'sys', the covariance is not positive",
        ),
        (dict(variance="1", scale="a"), "terms.g.scale.*has no `kernel`"),
        (
            dict(kernel="matern32(1)", scale="1 / (t > 8)"),
            r"terms.g.scale: is inf for table 'data'",
        ),
        (dict(kernel="matern32(1)", groups="t > a"), "may not depend on a parameter"),
        (dict(kernel="matern32(1, x = err)"), "not an entry of the term's `x`"),
        (dict(kernel="matern32(1, x = [])"), "terms.g.kernel"),
    ],
)
def test_mistakes_are_named(server, keys, message):
    with pytest.raises(sy.BadInput, match=message):
        server.model(Survey().model(**keys))


@pytest.mark.parametrize("call", ["cosine(1", "sho(1, 2", "rotation(1, 1, 1, 1", "periodic(1, 2"])
def test_kernels_of_one_input_are_refused_for_several(server, call):
    def build(kernel):
        model = Survey().model(kernel=kernel, variance="1")
        model["terms"]["g"]["x"] = ["t", "err"]
        return server.model(model)

    for inputs in ("", ", x = [t, err]"):
        with pytest.raises(sy.BadInput, match=r"no valid kernel of 2 inputs. Name the one"):
            build(f"{call}{inputs})")
    assert np.isfinite(build(f"{call}, x = t)").log_likelihood([1, 1, 0]))
