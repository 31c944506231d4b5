"""Reading large text tables, beside pandas.read_csv."""

import io
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import steelyard as sy
from bench.harness import CORES, ROOT, Table, cores, duration

ROWS = 10_000_000
# A file repeats this many distinct rows, which is quick to write and too long to predict.
DISTINCT = 100_000
ROUNDS = 5


def write_repeated(path: Path, header: str, values: np.ndarray, row: str, rows: int) -> Path:
    block = io.StringIO()
    np.savetxt(block, values, fmt=row)
    with path.open("w") as file:
        file.write(header + "\n")
        file.writelines([block.getvalue()] * (rows // DISTINCT))
    return path


def write_csv(path: Path, number: str) -> Path:
    values = np.random.default_rng(1).normal([0, 0, 22, 0.5], [1, 0.1, 2, 0.1], (DISTINCT, 4))
    return write_repeated(path, "x1,c,mb,z", values, ",".join([number] * 4), ROWS)


def write_fitres(path: Path) -> Path:
    """46 columns in SNANA's mix of forms, two of which hold text."""
    random = np.random.default_rng(2)
    forms = ["SN%d", "F%d", *(["%d", "%.5f", "%.4f", "%.5e"] * 11)]
    values = random.normal(0, 3, (DISTINCT, len(forms)))
    values[:, 0] = np.arange(DISTINCT)
    header = " ".join(["VARNAMES: CID FIELD", *(f"V{i}" for i in range(len(forms) - 2))])
    return write_repeated(path, header, values, " ".join(["SN:", *forms]), ROWS // 10)


def pandas_seconds(path: Path, separator: str) -> float:
    start = time.perf_counter()
    pd.read_csv(path, sep=separator)
    return time.perf_counter() - start


def reader_seconds(path: Path, threads: int) -> float:
    """From the file's name to a table, in one process, as pandas is timed."""
    command = [str(ROOT / "build/bin/read_table"), str(path), str(threads)]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def upload_seconds(path: Path, threads: int) -> float:
    """The same through a server, which adds the transfer and a SHA-256 of the file."""
    with sy.connect("", threads=threads) as server:
        start = time.perf_counter()
        server.upload(path)
        return time.perf_counter() - start


def medians(*timers: Callable[[], float]) -> list[float]:
    rounds = [[timer() for timer in timers] for _ in range(ROUNDS)]
    return [float(median) for median in np.median(rounds, axis=0)]


def main() -> bool:
    table = Table(
        f"Reading tables, beside pandas {pd.__version__}",
        "File",
        "Cores",
        "pandas",
        "Reader",
        "Ratio",
        "Through a server",
        "Ratio",
    )
    cases: list[tuple[str, Callable[[Path], Path], str, float]] = [
        ("CSV, 1e7 x 4, 17 digits", partial(write_csv, number="%.17g"), ",", 2),
        ("CSV, 1e7 x 4, 6 decimals", partial(write_csv, number="%.6f"), ",", 2),
        ("FITRES, 1e6 x 46", write_fitres, r"\s+", 1),
    ]
    threads = len(CORES)
    with tempfile.TemporaryDirectory() as folder, cores(threads):
        for name, write, separator, target in cases:
            path = write(Path(folder) / "table")
            peer, reader, upload = medians(
                partial(pandas_seconds, path, separator),
                partial(reader_seconds, path, threads),
                partial(upload_seconds, path, threads),
            )
            megabytes = path.stat().st_size / 1e6
            table.row(
                f"{name}, {megabytes:.0f} MB",
                threads,
                duration(peer),
                f"{duration(reader)} ({megabytes / reader:.0f} MB/s)",
                table.at_least(peer / reader, target),
                duration(upload),
                table.at_least(peer / upload, target),
            )
    return table.met
