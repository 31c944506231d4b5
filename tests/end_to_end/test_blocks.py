"""Parameters with `by` and many members, against closed forms and finite differences."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import steelyard as sy

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def rows(log_density, data="t"):
    return {"kind": "rows", "data": data, "log_density": log_density}


def by(column, prior, **keys):
    return {"prior": prior, "by": column, **keys}


def model_of(server, parameters, term, fixed=None, more=None, **tables):
    terms = {"t": rows(term)} if isinstance(term, str) else term
    spec = {"tables": {name: f"{name}.csv" for name in tables}, "parameters": parameters}
    return server.model(spec | {"terms": terms} | (more or {}), tables=tables, fixed=fixed)


def assert_right_gradient(model, position):
    gradient = model.log_posterior_and_gradient(position, space="unconstrained")[1]
    steps = 1e-6 * np.eye(len(position))
    above, below = (
        model.log_posterior(position + s, space="unconstrained") for s in (steps, -steps)
    )
    np.testing.assert_allclose(gradient, (above - below) / 2e-6, rtol=1e-5, atol=1e-4)


INDICES = {
    "shuffled": lambda random, n: random.permutation(np.arange(1500) % n),
    "sorted": lambda random, n: np.sort(np.r_[np.arange(n), random.integers(n, size=1500 - n)]),
    "cyclic": lambda random, n: np.arange(1500) % n,
}


@pytest.mark.parametrize("members", [1, 16, 17, 601, 1500])
@pytest.mark.parametrize("order", INDICES)
def test_rows_gather_from_and_scatter_to_crossed_members(server, order, members):
    random = np.random.default_rng(members)
    g, h = INDICES[order](random, members), INDICES["cyclic"](random, 40)
    x = random.normal(size=g.size)
    table = {"g": g, "h": [f"h{i:02}" for i in h], "x": x}
    parameters = {"a": by("g", "normal(0, 1)"), "b": by("h", "normal(0, 1)")}
    model = model_of(server, parameters, "sin(a[g] * x + b[h])", t=table)
    a, b = random.normal(size=members), random.normal(size=40)
    value, gradient = model.log_likelihood_and_gradient(np.r_[a, b])
    slope = np.cos(a[g] * x + b[h])
    assert value == pytest.approx(np.sin(a[g] * x + b[h]).sum(), abs=1e-10)
    expected = np.r_[np.bincount(g, slope * x), np.bincount(h, slope)]
    np.testing.assert_allclose(gradient, expected, atol=1e-10)


def nested(areas=60, regions=20):
    random = np.random.default_rng(2)
    area = random.permutation(np.arange(3 * areas) % areas)
    of_area = {"region": np.arange(areas) % regions, "w": random.uniform(1, 2, areas)}
    table = {name: values[area] for name, values in of_area.items()}
    return table | {"area": area, "y": random.normal(size=area.size)}, of_area


@pytest.mark.parametrize(("areas", "regions"), [(6, 2), (60, 3), (60, 20)])
def test_a_prior_reads_columns_and_other_members(server, areas, regions):
    table, of_area = nested(areas, regions)
    parameters = {
        "s": "half_normal(1)",
        "r": by("region", "log_normal(0, s)"),
        "a": by("area", "normal(r[region] * w, s)", min=-1),
        "u": by("area", "uniform(-w, r[region])"),
    }
    model = model_of(server, parameters, "normal_lpdf(y, a[area] + u[area], 1)", t=table)
    cube = np.random.default_rng(3).uniform(size=1 + regions + 2 * areas)
    point = model.prior_transform(cube)
    (s,), r, a, u = np.split(point, [1, 1 + regions, 1 + regions + areas])
    mean, w = r[of_area["region"]] * of_area["w"], of_area["w"]
    priors = [
        (stats.halfnorm(), [s]),
        (stats.lognorm(s), r),
        (stats.truncnorm((-1 - mean) / s, np.inf, mean, s), a),
        (stats.uniform(-w, r[of_area["region"]] + w), u),
    ]
    np.testing.assert_allclose(np.concatenate([p.cdf(x) for p, x in priors]), cube, rtol=1e-9)
    assert model.log_prior(point) == pytest.approx(sum(p.logpdf(x).sum() for p, x in priors))
    assert [p.min for p in model.info.parameters[-areas:]] == list(-w)
    assert_right_gradient(model, np.r_[0.1, np.full(regions, 1.0), np.linspace(-1, 0, 2 * areas)])


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("normal(y, 1)", r"reads of 'y' must be the same .* where area is '\d+' it differs"),
        ("normal(0, w - 1.5)", r"make no sense for a\[\d+\]"),
        ("normal(v, 1)", "unknown name 'v'"),
        ("normal(a[area - 1], 1)", "must come earlier"),
    ],
)
def test_a_prior_that_members_cannot_have_is_refused(server, prior, message):
    with pytest.raises(sy.BadInput, match=message):
        model_of(server, {"a": by("area", prior)}, "-(y - a[area])^2", t=nested()[0])


def test_members_come_from_every_table(server):
    first, second = {"g": np.arange(30), "w": np.arange(30)}, {"g": np.arange(20, 50)}
    terms = {"t": rows("-a[g]^2"), "u": rows("a[g]", "u")}
    model = model_of(server, {"a": by("g", "normal(0, 1)")}, terms, t=first, u=second)
    gradient = model.log_likelihood_and_gradient(np.ones(50))[1]
    assert list(gradient) == [-2] * 20 + [-1] * 10 + [1] * 20
    parameters = {"a": by("g", "normal(w, 1)")}
    with pytest.raises(sy.BadInput, match="the member '30' has no row in a table with the columns"):
        model_of(server, parameters, terms, t=first, u=second)
    model = model_of(server, parameters, terms, t=first, u=second | {"w": second["g"]})
    np.testing.assert_allclose(model.prior_transform(np.full(50, 0.5)), np.arange(50), atol=1e-12)
    with pytest.raises(sy.BadInput, match="where g is '20' it differs"):
        model_of(server, parameters, terms, t=first, u=second | {"w": second["g"] + 1})


def test_members_can_be_fixed_and_required(server):
    table = {"g": np.arange(40), "x": np.linspace(1, 2, 40)}
    parameters = {"a": by("g", "normal(x, 1)"), "c": "normal(a[7], 1)"}
    fixed, more = {"a[0]": 5, "a[20]": -1}, {"require": ["c > a[7]"]}
    model = model_of(server, parameters, "x * a[g]", fixed, more, t=table)
    x = np.delete(table["x"], [0, 20])
    value, gradient = model.log_likelihood_and_gradient(np.r_[x, 3])
    assert value == pytest.approx(x @ x + 5 - table["x"][20])
    np.testing.assert_allclose(gradient, np.r_[x, 0])
    expected = 38 * stats.norm.logpdf(0) + stats.norm.logpdf(3, table["x"][7]) + np.log(2)
    assert model.log_prior(np.r_[x, 3]) == pytest.approx(expected, abs=2e-3)
    whole = model_of(server, parameters, "x * a[g]", {"a": 2}, t=table)
    assert whole.log_likelihood([0]) == pytest.approx(2 * table["x"].sum())


def test_an_index_may_be_a_formula_and_miss(server):
    table, parameters = {"t": np.arange(700)}, {"h": by("t", "normal(0, 1)")}
    model = model_of(server, parameters, "if(t > 0, -(h[t] - h[t - 1])^2, 0)", t=table)
    h = np.random.default_rng(4).normal(size=700)
    value, gradient = model.log_likelihood_and_gradient(h)
    assert value == pytest.approx(-(np.diff(h) ** 2).sum())
    np.testing.assert_allclose(gradient, 2 * np.diff(np.r_[0, np.diff(h), 0]), atol=1e-12)
    assert model_of(server, parameters, "h[t - 1]", t=table).log_likelihood(h) == -np.inf


def test_a_slope_that_overflows_on_the_way_is_rescued(server):
    model = model_of(server, {"a": by("g", "flat()")}, "log(exp(a[g]))", t={"g": np.arange(20)})
    np.testing.assert_allclose(model.log_likelihood_and_gradient(np.full(20, -730.0))[1], 1)


TERMS = {
    "gaussian": {
        "y": "x",
        "mean": "a[g]",
        "variance": "exp(a[g])",
        "x": "z",
        "kernel": "matern32(2)",
    },
    "unbinned": {"bank": "b", "log_density": "normal_lpdf(x, a[g], 1)", "log_proposal": "0"},
    "rows": {"log_density": "log(integrate(exp(-a[g] * m^2), m, 0, 1 + z))"},
}


@pytest.mark.parametrize("kind", TERMS)
def test_every_kind_of_term_agrees_with_members_written_as_a_column(server, kind):
    random = np.random.default_rng(5)
    a = random.normal(0, 0.3, 30)
    tables = {}
    for name, count in (("t", 90), ("b", 20_000)):
        g = np.arange(count) % 30
        tables[name] = {
            "g": g,
            "x": random.normal(size=count),
            "z": random.random(count),
            "c": a[g],
        }
    term = {"kind": kind, "data": "t", **TERMS[kind]}
    plain = {key: text.replace("a[g]", "c") for key, text in term.items()}
    model = model_of(server, {"a": by("g", "normal(0, 1)")}, {"t": term}, **tables)
    expected = model_of(server, {"k": "normal(0, 1)"}, {"t": plain}, **tables).log_likelihood([0])
    assert model.log_likelihood(a) == pytest.approx(expected, rel=1e-9)
    assert_right_gradient(model, a)


class OneWay:
    """Effects about a level, all normal with known scales, so that the posterior is normal too."""

    def __init__(self, members, centred=False, **keys):
        random = np.random.default_rng(6)
        g = random.permutation(np.arange(8 * members) % members)
        y = random.normal(1 + random.normal(size=members)[g], 0.5)
        self.table = pd.DataFrame({"g": g, "y": y})
        self.parameters = {
            "level": "normal(0, 5)",
            "a": by("g", "normal(level, 1)" if centred else "normal(0, 1)", **keys),
        }
        self.term = f"normal_lpdf(y, {'' if centred else 'level + '}a[g], 0.5)"
        means, variance = np.bincount(g, y) / 8, 1 + 0.25 / 8
        self.sd = (members / variance + 1 / 25) ** -0.5
        self.level = means.sum() / variance * self.sd**2
        self.effects = (means - self.level) / variance

    def model(self, server, more=None):
        return model_of(server, self.parameters, self.term, more=more, t=self.table)

    def write(self, folder, extra=""):
        self.table.to_csv(folder / "t.csv", index=False)
        keys = ", ".join(f"{k} = {json.dumps(v)}" for k, v in self.parameters["a"].items())
        (folder / "m.toml").write_text(
            f'tables.t = "t.csv"\nparameters.level = "normal(0, 5)"\nparameters.a = {{ {keys} }}\n'
            f'terms.t = {{ kind = "rows", data = "t", log_density = "{self.term}" }}\n{extra}'
        )
        return folder / "m.toml"

    def check(self, level):
        assert level.mean == pytest.approx(self.level, abs=0.15 * self.sd)
        assert level.sd == pytest.approx(self.sd, rel=0.1)


def test_a_level_that_trades_against_all_the_effects_mixes_at_once(server):
    case = OneWay(300)
    fit = case.model(server).fit(seed=1, progress=False)
    assert fit.ok and fit.summary.draws == 1000 and fit.parameters["level"].ess_bulk > 1500
    case.check(fit.parameters["level"])
    means = [fit.parameters[f"a[{i}]"].mean for i in range(300)]
    np.testing.assert_allclose(means, case.effects, atol=0.03)
    assert "(297 more)" in repr(fit)


def test_two_modes_of_a_large_model_are_not_passed(server):
    case = OneWay(150, centred=True)
    terms = {"t": rows(case.term), "sign": {"kind": "rows", "log_density": "-200 * (k^2 - 1)^2"}}
    model = model_of(server, case.parameters | {"k": "normal(0, 1)"}, terms, t=case.table)
    for seed in (1, 2, 3):
        fit = model.fit(seed=seed, draws=200, progress=False)
        assert not fit.ok and "different modes: k" in fit.problems[0]


def test_a_narrow_mode_of_a_large_model_is_found(server):
    case = OneWay(150, centred=True)
    density = "logaddexp(normal_lpdf(k, 0, 1), log(7) + normal_lpdf(k, 6, 0.05))"
    terms = {"t": rows(case.term), "k": {"kind": "rows", "log_density": density}}
    model = model_of(server, case.parameters | {"k": "normal(0, 3)"}, terms, t=case.table)
    for seed in range(5):
        assert "different modes: k" in model.fit(seed=seed, draws=200, progress=False).problems[0]


def test_unsaved_members_change_no_draw_and_are_checked(server):
    saved, unsaved = (
        OneWay(20, save=save).model(server).fit(seed=1, progress=False) for save in (True, False)
    )
    assert list(unsaved.draws) == ["level"] and unsaved.ok
    np.testing.assert_array_equal(saved.draws["level"], unsaved.draws["level"])
    assert unsaved.log_evidence == saved.log_evidence
    [line] = unsaved.summary.unsaved
    members = [p for name, p in saved.parameters.items() if name != "level"]
    assert (line.name, line.members) == ("a", 20)
    assert line.r_hat == max(p.r_hat for p in members)


def test_unsaved_members_that_do_not_mix_fail_the_fit(server):
    """Each has two far modes, and so many are judged by their batches alone."""
    parameters = {"m": "normal(0, 1)", "a": by("g", "normal(0, 1)", save=False)}
    term = "-50 * if(g == 7, (a[g]^2 - 1)^2, a[g]^2)"
    model = model_of(server, parameters, term, t={"g": np.arange(3000)})
    fits = (model.fit(seed=seed, draws=300, warmup=60, progress=False) for seed in range(5))
    assert any("disagree about a[7]" in " ".join(fit.problems) for fit in fits)


def test_unsaved_members_that_differ_only_in_their_spread_fail_the_fit(server):
    """Two of them lie in a core or on a ring about it, with the same mean."""
    parameters = {"m": "normal(0, 1)", "a": by("g", "normal(0, 3)", save=False)}
    r = "sqrt(a[7]^2 + a[8]^2)"
    ring = f"logaddexp(2 - {r}^2 / 0.08, -2.5 - ({r} - 4)^2 / 0.245)"
    terms = {
        "t": rows("if(g == 7 or g == 8, 0, -a[g]^2 / 2)"),
        "ring": {"kind": "rows", "log_density": ring},
    }
    model = model_of(server, parameters, terms, t={"g": np.arange(600)})
    assert "disagree about a[" in " ".join(model.fit(seed=1, draws=2000, progress=False).problems)


def test_a_folder_without_the_unsaved_members(cli, tmp_path):
    case = OneWay(700, centred=True, save=False)
    path = case.write(tmp_path, 'derived.first = "a[0] - level"\n')
    out = cli("fit", path, "-o", "out", "--getdist").out
    assert "a is not saved. At worst over its 700 members" in out and "chi" in out
    chain = pd.read_csv(tmp_path / "out/chain_1.csv", comment="#")
    assert list(chain.columns[-3:]) == ["energy__", "level", "first"]
    assert chain["first"].mean() == pytest.approx(case.effects[0], abs=0.03)
    assert np.loadtxt(tmp_path / "out/getdist_1.txt").shape == (1000, 4)
    assert "(696 more)" in cli("check", path).out
    cli("predict", path, "--from", "out", "--formula", "2 * level", "-o", "twice")
    for formula in ("a[g]", "a[3] - a[4]", "a[g] > 3e10"):
        refused = cli("predict", path, "--from", "out", "--formula", formula, "-o", "no", exits=2)
        assert "save = false" in refused.err
    cli("rerun", "out", "-o", "again")
    assert (tmp_path / "again/chain_1.csv").read_text() == (
        tmp_path / "out/chain_1.csv"
    ).read_text()
    assert "save = false" in cli("compare", "out", "again", "-o", "both").out


def test_a_run_of_a_large_model_resumes_bit_for_bit(start_server, tmp_path, wait_until):
    case = OneWay(1200, save=False)
    options = {"seed": 1, "chains": 1, "draws": 600, "warmup": 600}
    with sy.connect(start_server("--data-dir", tmp_path).address) as server:
        model = case.model(server)
        whole = model.fit(progress=False, **options)
        run = model.start_fit(**options)
        for done in (50, 700):
            wait_until(lambda done=done: run.status().chains[0].done > done)
            run.cancel()
            if run.status().state == run.status().CANCELLED:
                run.resume()
        resumed = run.wait(progress=False)
    np.testing.assert_array_equal(resumed.draws["level"], whole.draws["level"])
    assert resumed.summary.unsaved == whole.summary.unsaved


def test_blinding_gives_each_member_an_offset(server):
    case = OneWay(30)
    blinded = case.model(server, {"blind": {"parameters": ["a"], "phrase": "owl"}}).optimize()
    offsets = np.array([blinded.point[f"a[{i}]"] for i in range(30)]) - case.effects
    assert np.abs(offsets).min() > 0.2 and len(set(offsets.round(3))) > 20
    assert blinded.point["level"] == pytest.approx(case.level)


def test_a_profile_of_one_member(server):
    case = OneWay(20)
    centre = case.effects[3]
    profile = case.model(server).profile({"a[3]": (centre - 1.5, centre + 1.5, 7)}, "ml")
    # Without the priors, the level and the other effects make up for any value of it.
    assert max(profile.summary.delta_chi2) < 1e-3


def test_an_optimum_of_thousands_of_parameters(server):
    case = OneWay(5000)
    optimum = case.model(server).optimize()
    level, member = optimum.summary.parameters[:2]
    assert optimum.ok and np.isnan(member.sd)
    assert level.value == pytest.approx(case.level, abs=1e-3 * case.sd)
    assert level.sd == pytest.approx(case.sd, rel=1e-4)
    np.testing.assert_allclose(list(optimum.point.values())[1:], case.effects, atol=1e-4)


@pytest.mark.parametrize(
    ("prior", "term"),
    [("normal(0, s)", "normal_lpdf(y, a[g], 1)"), ("flat()", "normal_lpdf(y, a[g] + log(s), 1)")],
)
def test_a_large_model_without_a_peak_has_no_optimum(server, prior, term):
    table = {"g": np.arange(1100), "y": np.random.default_rng(7).normal(size=1100)}
    scale = {"prior": "flat()", "min": 0}
    assert not model_of(server, {"s": scale, "a": by("g", prior)}, term, t=table).optimize().ok


@pytest.mark.parametrize("mean", ["if(g == 7 or g == 8, a[7] + a[8], a[g])", "if(g == 7, 0, a[g])"])
def test_a_large_optimum_names_a_member_that_is_not_determined(server, mean):
    table = {"g": np.arange(1100), "y": np.random.default_rng(7).normal(size=1100)}
    model = model_of(server, {"a": by("g", "flat()")}, f"normal_lpdf(y, {mean}, 1)", t=table)
    assert any(f"a[{i}] is not determined" in model.optimize().problems[0] for i in (7, 8))


@pytest.mark.parametrize("bounds", [{"min": 0}, {"min": 0, "max": 9}])
def test_members_of_a_large_optimum_may_lie_on_a_bound(server, bounds):
    y = np.random.default_rng(8).normal(size=1100)
    y += 0.1 * np.sign(y)
    parameters = {"a": by("g", "flat()", **bounds)}
    optimum = model_of(
        server, parameters, "-(y - a[g])^2 / 2", t={"g": np.arange(y.size), "y": y}
    ).optimize()
    assert optimum.ok and [p.at_bound for p in optimum.summary.parameters] == list(y < 0)
    np.testing.assert_allclose(list(optimum.point.values()), np.maximum(y, 0), atol=1e-3)


def test_the_likelihood_of_pantheon_with_latent_values(server, shared):
    model = server.model(shared / "models/pantheon_latent.toml")
    values = {"om": 0.3, "M": -19.3, "alpha": 0.14, "beta": 3.1, "step": 0.05}
    values |= {"sigma": 0.1, "sd_x": 1, "sd_c": 0.07}
    point = [values.get(name.partition("[")[0], 0) for name in model.parameter_names]
    assert len(point) == 2067
    assert model.log_likelihood(point) == pytest.approx(-26809.56262023, rel=1e-8)


@pytest.mark.slow
def test_the_posterior_of_pantheon_with_latent_values(server, shared):
    fit = server.model(shared / "models/pantheon_latent.toml").fit(progress=False)
    assert fit.ok and len(fit.draws) == 25
    for name, mean, sd in [("om", 0.316, 0.018), ("alpha", 0.1457, 0.0055), ("beta", 3.1, 0.07)]:
        assert fit.parameters[name].mean == pytest.approx(mean, abs=0.15 * sd)
        assert fit.parameters[name].sd == pytest.approx(sd, rel=0.1)


@pytest.mark.filterwarnings("ignore::steelyard.CautionWarning")
def test_the_optimum_of_a_large_model_lists_its_peak_once(server):
    data = {"g": np.arange(1200), "y": np.random.default_rng(1).normal(size=1200)}
    term = {"kind": "rows", "data": "d", "log_density": "normal_lpdf(y, level + z[g], 1)"}
    parameters = {"level": "normal(0, 1)", "z": {"prior": "normal(0, 1)", "by": "g"}}
    model = server.model({"tables": {"d": data}, "parameters": parameters, "terms": {"t": term}})
    assert [mode.share for mode in model.optimize().summary.modes] == [1]
