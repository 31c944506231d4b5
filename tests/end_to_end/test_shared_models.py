"""The reference models, as they are written, against answers computed by other programs."""

import json

import pytest

# The mean and sd of each parameter.
POSTERIORS = {
    "toy_unbinned": {
        "om": (0.2944, 0.0055),
        "MB": (-19.3024, 0.0037),
        "sigma_int": (0.0955, 0.0011),
        "mean_c": (-0.0010, 0.0017),
        "sigma_c": (0.0974, 0.0012),
        "beta": (3.093, 0.017),
    },
    "pantheon_hubble": {"om": (0.2854, 0.0125)},
    "pantheon_colour": {"peak": (-0.088, 0.016), "blue": (0.022, 0.011), "red": (0.140, 0.015)},
    "pantheon_forward": {"om": (0.260, 0.017), "dM": (0.020, 0.008)},
    "feature": {"location": (0.093, 0.043), "sigma": (0.652, 0.052), "gp_scale": (2.86, 1.11)},
}


@pytest.mark.parametrize("name", POSTERIORS)
def test_the_posterior(cli, shared, name):
    summary = cli("fit", shared / f"models/{name}.toml", "--json").json
    found = {parameter["name"]: parameter for parameter in summary["parameters"]}
    for parameter, (mean, sd) in POSTERIORS[name].items():
        assert found[parameter]["mean"] == pytest.approx(mean, abs=0.5 * sd)
        assert found[parameter]["sd"] == pytest.approx(sd, rel=0.15)
    assert ("bank_noise" in summary) == (name not in ("pantheon_hubble", "feature"))


def test_a_bank_that_is_too_small_fails_the_fit(cli, shared):
    verdict = cli("fit", shared / "models/toy_binned.toml", exits=3).out.partition("\n\n")[0]
    assert verdict.startswith("NOT OK") and "sigma_int" in verdict and "rows" in verdict


def test_the_values_and_gradients_of_the_binned_toy(cli, shared):
    references = json.loads((shared / "data/toy/reference.json").read_text())
    rows = [references[0]["at"], *(reference["at"].values() for reference in references)]
    table = "".join(",".join(map(str, row)) + "\n" for row in rows)
    flags = ["--points", "/dev/stdin", "--gradient", "--json"]
    results = cli("eval", shared / "models/toy_binned.toml", *flags, input=table).json_lines
    for result, reference in zip(results, references, strict=True):
        expected = reference["effective"]
        assert result["log_likelihood"] == pytest.approx(expected["log_likelihood"], rel=1e-8)
        assert result["gradient"] == pytest.approx(expected["gradient"], rel=1e-6)
