"""Wrong models must not say OK, and the checks must show wherever a result does."""

import numpy as np
import pytest
from scipy import stats

import steelyard as sy

# The check that each model must fail.
WRONG = {
    "bank_too_narrow": "coverage",
    "bank_one_sided": "coverage",
    "events_beyond_bank": "coverage",
    "wrong_proposal": "proposal",
    "misfit": "misfit",
    "errors_too_small": "misfit",
}


@pytest.fixture
def verdicts(root):
    return root / "tests/end_to_end/verdicts"


def failed(result):
    return {check["name"] for check in result["checks"] if check["failed"]}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_model_fails(cli, verdicts, name):
    assert WRONG[name] in failed(cli("optimize", verdicts / f"{name}.toml", "--json", exits=3).json)


@pytest.mark.slow
@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_model_fails_with_any_seed(cli, verdicts, name):
    for seed in range(10):
        result = cli("fit", verdicts / f"{name}.toml", "--seed", seed, "--json", exits=3).json
        assert WRONG[name] in failed(result)


def test_data_beyond_the_bank_are_named_and_counted(cli, verdicts):
    text = " ".join(cli("optimize", verdicts / "events_beyond_bank.toml", exits=3).out.split())
    assert ", ".join(f"row {row}" for row in range(1001, 1009)) in text
    assert "8 of the 1008 rows of table 'd' are left out" in text


def test_accept_makes_a_problem_a_caution(cli, verdicts, tmp_path):
    model = tmp_path / "model.toml"
    text = (verdicts / "errors_too_small.toml").read_text()
    assert (
        "misfit FAILED: chi-square" in cli("fit", verdicts / "errors_too_small.toml", exits=3).out
    )
    model.write_text(text + 'accept = ["misfit"]\n')
    summary = cli("fit", model, "--json").json
    assert summary["checks"][0]["accepted"] and "`accept`" in summary["cautions"][0]
    model.write_text(text + 'accept = ["misfti"]\n')
    assert "did you mean 'misfit'" in cli("check", model, exits=2).err


def test_chi_square_is_that_of_generalised_least_squares(server, tmp_path):
    rng = np.random.default_rng(1)
    x = np.linspace(0, 10, 80)
    covariance = np.exp(-np.abs(x - x[:, None])) + 0.25 * np.eye(80)
    y = rng.multivariate_normal(1 + 2 * x, covariance)
    np.savetxt(tmp_path / "d.csv", np.c_[x, y], delimiter=",", header="x,y", comments="")
    np.savetxt(tmp_path / "c.txt", covariance)
    root = np.linalg.cholesky(covariance)
    design = np.linalg.solve(root, np.c_[np.ones(80), x])
    chi_square = np.linalg.lstsq(design, np.linalg.solve(root, y), rcond=None)[1][0]
    for noise in ['covariance = "c"', 'x = ["x"]\nkernel = "matern12(1)"\nvariance = "0.25"']:
        (tmp_path / "model.toml").write_text(
            '[tables]\nd = "d.csv"\nc = { matrix = "c.txt" }\n'
            '[parameters]\na = "uniform(-9, 9)"\nb = "uniform(-9, 9)"\n'
            f'[terms.t]\nkind = "gaussian"\ndata = "d"\ny = "y"\nmean = "a + b * x"\n{noise}'
        )
        model = server.model(tmp_path / "model.toml")
        check = model.optimize().checks[0]
        assert check.statistic == pytest.approx(chi_square, rel=1e-6)
        assert check.p_value == pytest.approx(stats.chi2.sf(chi_square, 78), rel=1e-4)
    assert "t, misfit: chi-square" in repr(model.fit())


def test_python_warns_of_a_misfit(server, verdicts):
    with pytest.warns(sy.FailedChecksWarning, match="fails its misfit check"):
        server.model(verdicts / "errors_too_small.toml").optimize()
