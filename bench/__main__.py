"""Runs the named benchmarks, or all. Exits with 1 if one misses a target."""

import importlib
import os
import sys

NAMES = [
    "banks",
    "models",
    "models_avx2",
    "populations",
    "astronomy",
    "planets",
    "gaussian",
    "scaling",
    "sampling",
    "hierarchies",
    "curved",
    "false_alarms",
    "profiles",
    "big_banks",
    "calls",
    "reading",
    "lab",
    "verdicts",
]


def main() -> int:
    names = sys.argv[1:] or NAMES
    if unknown := [name for name in names if name not in NAMES]:
        print(f"no benchmark {unknown[0]!r}; there are: {', '.join(NAMES)}", file=sys.stderr)
        return 2
    # Where these are set, they keep the peers' OpenBLAS from its best kernels.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    if len(names) == 1:
        return 0 if importlib.import_module(f"bench.{names[0]}").main() else 1
    # A process for each, since libraries size their thread pools once.
    command = [sys.executable, "-m", "bench"]
    return max(os.spawnv(os.P_WAIT, sys.executable, [*command, name]) for name in names)


if __name__ == "__main__":
    sys.exit(main())
