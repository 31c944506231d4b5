"""Modes, cautions and the evidence, as the command line and Python show them."""

import math
import re

import pytest

import steelyard as sy
from steelyard.v1.service_pb2 import ExportRunRequest, WatchRunRequest, WatchRunResponse
from steelyard.v1.table_pb2 import FileChunk

TWO_MODES = """
[parameters]
x = "uniform(-50, 50)"
far = 20
[terms.t]
kind = "rows"
log_density = "logaddexp(log(0.01) + normal_lpdf(x, -10, 1), log(0.99) + normal_lpdf(x, far, 0.01))"
"""


def model_of(log_density, require=(), **parameters):
    term = {"kind": "rows", "log_density": log_density}
    return {"parameters": parameters, "terms": {"t": term}, "require": list(require)}


def test_modes_fixed_values_and_the_evidence_are_printed(cli, tmp_path):
    (tmp_path / "two.toml").write_text(TWO_MODES)
    out = cli("fit", "two.toml", "--evidence", 0.003).out
    assert "Fixed: far = 20." in out and re.search(r" 0 of [\d,]+ NUTS transitions divergent", out)
    assert "found 2 peaks" in out and "Log-evidence -4.6" in out
    summary = cli("fit", "two.toml", "--json").json
    assert [mode["share"] for mode in summary["modes"]] == pytest.approx([0.99, 0.01], abs=0.002)
    assert summary["fixed"] == {"far": 20}


def test_a_caution_is_shown_and_leaves_the_fit_ok(server):
    model = server.model(model_of("normal_lpdf(0.7, a, 0.22)", a="uniform(-5, -2)"))
    with pytest.warns(sy.CautionWarning, match="bound a = -2"):
        fit = model.fit()
    assert fit.ok and "Caution: The posterior is pressed" in repr(fit)
    with pytest.warns(sy.CautionWarning, match="lies on the bound"):
        assert model.optimize().ok


def test_require_in_a_dict(server):
    model = server.model(model_of("0", ["a < b"], a="uniform(0, 1)", b="uniform(0, 1)"))
    assert model.log_prior([0.1, 0.2]) == pytest.approx(math.log(2), abs=1e-3)
    with pytest.raises(sy.BadInput, match="require"):
        model.prior_transform([0.5, 0.5])


def test_draws_from_before_a_change_of_moves_are_left_out_everywhere(server, tmp_path):
    # A bent ridge, along which NUTS is slow enough for the fit to turn to jumps.
    bent = model_of("normal_lpdf(y, x^2, 0.02)", x="normal(0, 1)", y="normal(0, 10)")
    run = server.model(bent).start_fit()
    fit = run.wait()
    assert fit.ok and fit.summary.discarded_draws > 0
    assert fit.draws["x"].shape == (4, fit.summary.draws)
    assert fit.draws["x"].mean() == pytest.approx(fit.parameters["x"].mean)
    fit.save(tmp_path)
    rows = [row for row in (tmp_path / "chain_1.csv").read_text().splitlines() if row[0] != "#"]
    assert len(rows) == 1 + fit.summary.draws
    assert float(rows[1].split(",")[-2]) == fit.draws["x"][0, 0]

    # As a client of 0.1 asks, which would take them for draws.
    request = WatchRunRequest(id=run.id, draws=True)
    with pytest.raises(sy.Error, match=r"turned out to be warm-up.*upgrade it to"):
        list(server._connection.stream("WatchRun", request, WatchRunResponse))

    # A run that goes on has no summary to say which they are.
    run.resume(draws=1_000_000)
    run.cancel()
    request = ExportRunRequest(id=run.id, formats=[ExportRunRequest.STAN_CSV])
    chunks = server._connection.stream("ExportRun", request, FileChunk)
    text = b"".join(chunk.data for chunk in chunks).decode()
    assert [row for row in text.splitlines() if row[0] != "#"][:2] == rows[:2]
    request = WatchRunRequest(id=run.id, draws=True, drops_discarded=True)
    *_, last = server._connection.stream("WatchRun", request, WatchRunResponse)
    assert last.run.summary.discarded_draws == fit.summary.discarded_draws


def test_a_peak_past_a_pole_is_not_taken_for_one_beyond_the_bound(server):
    """The data allow any large cut-off, and so a large negative one, but none near the bound."""
    term = {"kind": "rows", "log_density": "normal_lpdf(1 / cutoff, 0.03, 0.02)"}
    model = {"parameters": {"cutoff": "log_uniform(3, 300)"}, "terms": {"t": term}}
    fit = server.model(model).fit()
    cutoff = fit.parameters["cutoff"]
    assert cutoff.mean - 3 < 1.3 * cutoff.sd
    assert fit.ok and not any("pressed" in caution for caution in fit.cautions)
