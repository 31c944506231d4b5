"""The worked analysis of dark energy, against other programs' answers."""

import shutil

import pytest

SUPERNOVAE = """
[terms.supernovae]
kind       = "gaussian"
data       = "supernovae"
y          = "mb"
mean       = "M + distmod(zcmb, matter, w0, wa, h0 = h0, zhel = zhel, radiation = 1)"
covariance = "sn_cov"
"""


def best(cli, model, *flags):
    return cli("optimize", model, "--objective", "ml", "--json", *flags).json


# With the CMB, the references come from CAMB. The others have no radiation.
@pytest.mark.parametrize(
    ("cmb", "supernovae", "gain"),
    [(False, False, 4.65), (False, True, 10.03), (True, False, 8.02), (True, True, 13.79)],
)
def test_the_chi_square_gained_by_evolving_dark_energy(
    cli, root, request, tmp_path, cmb, supernovae, gain
):
    model = shutil.copytree(root / "examples/dark_energy", tmp_path / "model") / "bao_cmb.toml"
    text, fixed = model.read_text(), []
    if not cmb:
        # Without it, only the product of h0 and the sound horizon is measured.
        text, fixed = text.partition("[terms.cmb]")[0], ["omega_b=0.0222"]
    if supernovae:
        union3 = request.getfixturevalue("shared") / "data/union3"
        tables = f"supernovae = '{union3}/lcparam_full.txt'\n"
        tables += f"sn_cov = {{ matrix = '{union3}/mag_covmat.txt' }}"
        text = text.replace("[tables]", f"[tables]\n{tables}")
        text = text.replace("[parameters]", "[parameters]\nM = 'uniform(-2, 2)'") + SUPERNOVAE
    model.write_text(text if cmb else text.replace("radiation = 1", "radiation = 0"))

    free = best(cli, model, *(["--set", *fixed] if fixed else []))
    constant = best(cli, model, "--set", ",".join([*fixed, "w0=-1", "wa=0"]))
    assert 2 * (free["log_likelihood"] - constant["log_likelihood"]) == pytest.approx(
        gain, abs=0.03
    )
    if cmb and supernovae:
        found = {parameter["name"]: parameter["value"] for parameter in free["parameters"]}
        assert (found["w0"], found["wa"]) == pytest.approx((-0.684, -1.00), abs=0.01)
