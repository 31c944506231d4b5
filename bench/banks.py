"""The toy's bank likelihood beside NumPy, JAX and Numba; on two cores; and its audit."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import steelyard as sy
from bench import toy_peers as toy
from bench.contenders import peers_of, race, steelyard_batch
from bench.harness import CORES, ROOT, SHARED, Table, Timing, cores, duration, time_together

SIZES = (70_000, 1_000_000)


def in_plain_numpy(model: sy.Model, rows: int) -> Timing:
    plain = toy.plain_numpy(toy.observed(), toy.flat_bank(rows))
    np.testing.assert_allclose(plain(toy.TRUTH), model.log_likelihood(toy.TRUTH), rtol=1e-6)
    return time_together({"": partial(plain, toy.TRUTH)}, rounds=3)[""]


def one_core() -> bool:
    columns = ("Steelyard", "ns a row", "JAX", "Numba", "Plain NumPy", "Against the best peer")
    table = Table("The binned toy on one core", "Bank rows", "What", *columns)
    with cores(1), sy.connect("", threads=1) as server:
        for rows in SIZES:
            problem = toy.problem(rows)
            model = server.model(problem.model)
            for gradient, target in ((False, 8), (True, 6)):
                batch = steelyard_batch(model, problem.at, gradient)
                times = race({"ours": batch}, peers_of(problem, model, gradient), rounds=9)
                ours = times.pop("ours")
                table.row(
                    f"{rows:,}",
                    "with gradient" if gradient else "value",
                    ours,
                    f"{ours.median / rows * 1e9:.2f}",
                    times["JAX"],
                    times.get("Numba", ""),
                    "" if gradient else in_plain_numpy(model, rows),
                    table.at_least(min(t.median for t in times.values()) / ours.median, target),
                )
    return table.met


def simulated_toy(rows: int, folder: Path) -> Path:
    """The binned example, with about `rows` rows kept in its bank."""
    text = (ROOT / "examples" / "toy_binned.toml").read_text()
    path = folder / "toy.toml"
    path.write_text(text.replace("400_000", str(int(rows / 0.685))))
    return path


def two_cores(folder: Path) -> bool:
    if len(CORES) < 2:
        return True
    table = Table("One point of 1e6 rows on two cores", "What", "One thread", "Two threads", "Gain")
    path = simulated_toy(SIZES[-1], folder)

    def seconds(threads: int) -> list[float]:
        command = ["time_evaluation", str(path), str(threads), *map(str, toy.TRUTH)]
        return [float(word) for word in subprocess.check_output(command).split()]

    with cores(2):
        one, two = np.median([[seconds(1), seconds(2)] for _ in range(5)], axis=0)
    for i, what in enumerate(("value", "with gradient")):
        table.row(what, duration(one[i]), duration(two[i]), table.at_least(one[i] / two[i], 1.8))
    return table.met


def audit() -> bool:
    table = Table(
        "The checks and the audit, in CPU time", "Model", "Fit", "Checks", "With, against without"
    )
    names = ("toy_binned", "pantheon_colour", "pantheon_forward")
    paths = [ROOT / "examples" / "toy.toml", *(SHARED / "models" / f"{n}.toml" for n in names)]
    for path in filter(Path.exists, paths):
        whole, part = map(float, subprocess.check_output(["time_audit", path]).split())
        table.row(
            path.stem,
            duration(whole - part),
            duration(part),
            table.at_most(whole / (whole - part), 1.2),
        )
    return table.met


def main() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        return all([one_core(), two_cores(Path(folder)), audit()])
