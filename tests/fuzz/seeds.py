"""Writes each fuzzer's first inputs into FOLDER/NAME."""

import gzip
import io
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]

FORMULAS = [
    "normal_lpdf(x - distmod(z, a, w0 = -b), 0, 1e-1) + skew_normal_lcdf(x, a, b, 2)",
    "if(s == 'p' and not x < 0 or `z` >= 1, -x^2 ** a, logaddexp(a, b) / pi)",
    "interp(z, [0, 1, 2], [a, b, 3]) * atan2(x, a) - min(abs(b), erfc(x)) + lgamma(z)",
    "poisson_lpdf(2, exp(a)) + power_law_lpdf(z, a, 0.01, 3) + student_t_lpdf(x, 3, a, b)",
    "comoving_volume_element(z, a, ok = b, wa = 1) + beta_lcdf(a, 2, 3) + gamma_lpdf(z, a, b)",
]


def fits() -> bytes:
    def header(**cards: object) -> bytes:
        lines = [f"{key:8}= {value!s:>20}".ljust(80) for key, value in cards.items()]
        return ("".join(lines) + "END").ljust(2880).encode()

    primary = header(SIMPLE="T", BITPIX=8, NAXIS=0, EXTEND="T")
    shape = {"BITPIX": 8, "NAXIS": 2, "NAXIS1": 12, "NAXIS2": 2, "PCOUNT": 0, "GCOUNT": 1}
    columns = {"TFIELDS": 2, "TTYPE1": "'x'", "TFORM1": "'D'", "TTYPE2": "'s'", "TFORM2": "'4A'"}
    return primary + header(XTENSION="'BINTABLE'", **shape, **columns) + bytes(2880)


def npy(array: np.typing.NDArray[np.generic]) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def tables() -> list[bytes]:
    return [
        b'x,"a ""name""",s\r\n1,2e3,"p,q"\r\n,nan,True\r\n',
        b"A title\n\nx;y\n1,5;2\n",
        b"# x y z\n1 2\n3\t4\n",
        b"# note\nVARNAMES: CID z\nSN: a1 0.5\nSN: 7 -9\n",
        b"# %ECSV 1.0\n# ---\n# datatype:\n# - {name: x, datatype: float64}\nx\n1\n",
        b"2\n1\n0\n0\n1\n",
        "x\ty\n1\t2\n".encode("utf-16"),
        gzip.compress(b"x,y\n1,2\n"),
        npy(np.eye(2)),
        npy(np.zeros(2, dtype=[("x", "<f4"), ("s", "<U2")])),
        fits(),
    ]


def main() -> None:
    seeds = {
        "formula": [formula.encode() for formula in FORMULAS],
        "model_file": [path.read_bytes() for path in (ROOT / "examples").rglob("*.toml")],
        "table": tables(),
    }
    for name, inputs in seeds.items():
        folder = Path(sys.argv[1], name)
        folder.mkdir(parents=True, exist_ok=True)
        for number, data in enumerate(inputs):
            (folder / f"seed-{number}").write_bytes(data)


if __name__ == "__main__":
    main()
