#!/usr/bin/env bash
# Builds the two programs without root, and installs them into the active conda environment:
#   conda env create -f deploy/conda/environment.yml && conda activate steelyard
#   deploy/conda/build.sh [DEBS]
# settings.sh says what DEBS is.
set -euo pipefail
source=$(realpath "$(dirname "$0")/../..")
build=$source/build/conda/cmake
: "${CONDA_PREFIX:?activate the environment first}"
# shellcheck source=deploy/conda/settings.sh
. "$source/deploy/conda/settings.sh"

use_conda "$CONDA_PREFIX" "$source/build/conda" "${1:+$(realpath -m "$1")}"
cmake -S "$source" -B "$build" -G Ninja --no-warn-unused-cli -DSTEELYARD_TESTS=OFF \
  -DCMAKE_UNITY_BUILD=ON -DCMAKE_INSTALL_PREFIX="$CONDA_PREFIX" "${definitions[@]}"
cmake --build "$build" --parallel "$(nproc)"
cmake --install "$build" --component programs
