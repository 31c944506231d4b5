"""The table of `models`, with Steelyard and every peer held to AVX2."""

import os
import subprocess
import sys

WITHOUT_AVX512 = {
    "STEELYARD_NO_AVX512": "1",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
}


def main() -> bool:
    script = "import sys, bench.models; sys.exit(not bench.models.main())"
    return subprocess.call([sys.executable, "-c", script], env=os.environ | WITHOUT_AVX512) == 0
