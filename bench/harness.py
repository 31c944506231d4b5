"""Timing and reporting for every benchmark."""

import os
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
CORES = sorted(os.sched_getaffinity(0))


@contextmanager
def cores(count: int) -> Iterator[None]:
    """Keeps this thread, and the threads and servers that it starts, on `count` cores.

    Enter it before a peer first computes, so that its thread pool is confined too.
    """
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES[-count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@dataclass(frozen=True)
class Timing:
    """Seconds for one call: the median of some rounds, and their quartiles' half-spread."""

    median: float
    spread: float

    def __truediv__(self, count: float) -> "Timing":
        return Timing(self.median / count, self.spread / count)

    def __str__(self) -> str:
        return f"{duration(self.median)} ±{100 * self.spread / self.median:.0f}%"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}" if seconds < 999 else f"{seconds:.0f} s"
    return f"{seconds * 1e9:.3g} ns"


def resident_bytes(pid: int | None, field: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024


def _await_idle(nap: float = 0.002, most_naps: int = 500) -> None:
    """JAX frees memory in the background for up to 0.1 s, which would slow the next contender."""
    for _ in range(most_naps):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 4:
            return


def time_together(
    calls: Mapping[str, Callable[[], object]], rounds: int = 9, round_seconds: float = 0.04
) -> dict[str, Timing]:
    """Times the calls in turns, so that a change in the machine's speed touches them alike.

    Each is first called once untimed, which leaves out compilation.
    """
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for call in calls.values():
        call()
    for _ in range(rounds):
        for name, call in calls.items():
            _await_idle()
            start, count = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < round_seconds:
                call()
                count += 1
            samples[name].append(elapsed / count)
    quartiles = {name: statistics.quantiles(times, n=4) for name, times in samples.items()}
    return {name: Timing(q[1], (q[2] - q[0]) / 2) for name, q in quartiles.items()}


class Table:
    """Prints a Markdown table a row at a time, and remembers whether every target was met."""

    def __init__(self, title: str, *columns: str) -> None:
        self.met = True
        print(f"\n## {title}\n")
        self.row(*columns)
        print("|---" * len(columns) + "|")

    def row(self, *cells: object) -> None:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)

    def at_least(self, ratio: float, target: float) -> str:
        return self._judge(ratio, ratio >= target, f"{target:g}x")

    def at_most(self, ratio: float, target: float) -> str:
        return self._judge(ratio, ratio <= target, f"at most {target:g}x")

    def briefly(self, ratio: float, least: float) -> str:
        """For a table with one target throughout. A miss is in bold."""
        self.met &= ratio >= least
        return f"{ratio:.2f}x" if ratio >= least else f"**{ratio:.2f}x**"

    def _judge(self, ratio: float, met: bool, target: str) -> str:
        self.met &= met
        shown = f"{ratio:.3g}" if ratio < 1000 else f"{ratio:.0f}"
        return f"{shown}x ({'target' if met else '**misses**'} {target})"
