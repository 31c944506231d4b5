"""Results as a notebook shows them."""

import pickle

import numpy as np
import pytest

import steelyard as sy

LINE = {"kind": "gaussian", "data": "d", "y": "y", "mean": "a + b * x", "variance": 0.25}


@pytest.fixture
def model(server, line):
    parameters = dict.fromkeys("ba", "normal(0, 3)")
    tables = {"d": {"x": line.x, "y": line.y}}
    return server.model({"tables": tables, "parameters": parameters, "terms": {"t": LINE}})


def test_an_optimum_reads_like_a_fit(model, line):
    optimum = model.optimize()
    lines = repr(optimum).splitlines()
    assert lines[0].startswith("OK") and len(lines) < 10
    assert optimum.parameters["b"] == optimum.parameters[0]
    assert optimum.to_dataframe()["value"].to_numpy() == pytest.approx(line.mean)
    assert pickle.loads(pickle.dumps(optimum)) == optimum
    assert model.predict(at=optimum)["mean"] == pytest.approx(line.design @ line.mean)


def test_results_are_tables_and_figures(server, model):
    fit = model.fit()
    scan = model.scan({"b": (1, 3, 4), "a": (0, 2, 3)})
    for result, column, rows in [
        (fit, "r_hat", 2),
        (scan, "log_likelihood", 12),
        (model.profile({"b": (1, 3, 5)}), "delta_chi2", 5),
        (model.predict(fit=fit), "q95", 20),
        (server.compare([fit, fit]), "elpd", 2),
    ]:
        assert result.to_dataframe()[column].notna().sum() == rows
        assert "<table>" in result._repr_html_() and "<iframe sandbox" in result._repr_html_()
    assert fit.to_dataframe(draws=True).loc[(1, 5), "a"] == fit.draws["a"][1, 5]
    assert scan.to_dataframe().iloc[5].tolist() == pytest.approx([5 / 3, 2, scan[1, 2]])
    assert type(scan - scan.max()) is np.ndarray and isinstance(scan.max(), float)
    assert "<iframe" not in pickle.loads(pickle.dumps(fit))._repr_html_()


def test_names_stay_text(server):
    term = {"kind": "rows", "data": "d", "log_density": "normal_lpdf(0, m[g], 1)"}
    parameters = {"m": {"prior": "normal(0, 1)", "by": "g"}}
    model = {
        "tables": {"d": {"g": ['"><img src=x>']}},
        "parameters": parameters,
        "terms": {"t": term},
    }
    assert "<img" not in server.model(model).fit()._repr_html_()


def test_a_start_replaces_the_model_s_own(server):
    term = {"kind": "rows", "log_density": "normal_lpdf(x^2, 4, 0.1)"}
    model = server.model({"parameters": {"x": "uniform(-5, 5)"}, "terms": {"t": term}})
    for start in (-1.5, 1.5):
        found = model.optimize(start=[start], starts=1).point["x"]
        assert found == pytest.approx(2 * np.sign(start))
    with pytest.raises(sy.BadInput, match="start of 'x' is outside"):
        model.fit(start={"x": 6})
    with pytest.raises(sy.BadInput, match="no free parameter 'y'"):
        model.fit(start={"y": 1})
