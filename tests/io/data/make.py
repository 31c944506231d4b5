"""Writes the tests' sample files with NumPy and Astropy. Run it in this folder."""

import numpy as np
from astropy.io import fits
from astropy.table import MaskedColumn, Table

plain = np.array([[1.5, -2], [3, 400]])
np.save("plain.npy", plain)
np.save("by_columns.npy", np.asfortranarray(plain.astype(">f4")))
np.save("vector.npy", np.array([-1, 2], dtype="i2"))

fields = [("flag", "?"), ("x", "<f8"), ("id", "U4"), ("tag", "S3"), ("v", ">u4", (2,))]
rows = [(True, 0.1, "Ω m", b"007", (1, 2)), (False, np.inf, "€𝄞", b"a", (3, 4_000_000_000))]
np.save("structured.npy", np.array(rows, dtype=np.dtype(fields, align=True)))

table = Table(
    {
        "x": np.array([1.5, np.nan, np.inf], dtype="f4"),
        "n": MaskedColumn([1, 2, 3], mask=[False, True, False], dtype="i4"),
        "count": np.array([0, 1, 65535], dtype="u2"),
        "name": ["SN 1", 'a"b', "c"],
        "good": [True, False, True],
    },
    units={"x": "m"},
)
table.write("astropy.ecsv", overwrite=True)
table["v"] = [[1.0, 2], [3, 4], [5, 6]]
hdus = [fits.PrimaryHDU(), fits.table_to_hdu(table)]
fits.HDUList(hdus).writeto("astropy.fits", overwrite=True)

long = 1237648720693755918
ids = Table(
    {
        "id": MaskedColumn([long, long + 1, 0], mask=[False, False, True]),
        "unsigned": np.array([2**64 - 1, 2**64 - 2, 7], dtype="u8"),
        "code": ["007", "7", "1.10"],
    }
)
ids.write("identifiers.fits", overwrite=True)
times = np.array(["2024-01-09T18:00:00.5", "NaT"], dtype="M8[ms]")
np.save("identifiers.npy", np.rec.fromarrays([[long, -long - 1], times], names="id,time"))

precision = np.linalg.inv([[4.0, 1, 0.5], [1, 3, -1], [0.5, -1, 2]])
np.savez_compressed("survey.npz", nsn=[3], cov=precision[np.triu_indices(3)])
