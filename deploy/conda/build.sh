#!/usr/bin/env bash
# Builds Steelyard without root, and installs it into the active conda environment:
#   conda env create -f deploy/conda/environment.yml && conda activate steelyard
#   deploy/conda/build.sh [FOLDER]
#
# conda-forge lacks two header libraries and Vega. Debian 12's packages of them hold no machine
# code, so they serve on any system. FOLDER holds those .deb files; on Debian it may be left out.
set -euo pipefail
packages=(liblbfgspp-dev libjs-vega librandom123-dev)
source=$(realpath "$(dirname "$0")/../..")
build=$source/build/conda
debs=$(realpath -m "${1:-$build/debs}")
: "${CONDA_PREFIX:?activate the environment first}"

mkdir -p "$debs" "$build/debian"
for package in "${packages[@]}"; do
  if ! compgen -G "$debs/${package}_*.deb" >/dev/null && ! (cd "$debs" && apt-get download "$package"); then
    echo "Put Debian 12's packages ${packages[*]} in $debs." >&2
    exit 1
  fi
  bsdtar -xOf "$debs/${package}"_*.deb 'data.tar*' | bsdtar -xf - -C "$build/debian"
done

cmake -S "$source" -B "$build" -G Ninja -DSTEELYARD_TESTS=OFF -DCMAKE_UNITY_BUILD=ON \
  -DCMAKE_PREFIX_PATH="$CONDA_PREFIX" -DCMAKE_INSTALL_PREFIX="$CONDA_PREFIX" \
  -DCMAKE_CXX_FLAGS="-isystem $CONDA_PREFIX/include -isystem $build/debian/usr/include" \
  -DVEGA_DIR="$build/debian/usr/share/javascript/vega" \
  -DVEGA_LICENCE="$build/debian/usr/share/doc/libjs-vega/copyright"
cmake --build "$build" --parallel "$(nproc)"
cmake --install "$build" --component programs
