# shellcheck shell=bash
# use_conda PREFIX WORK [DEBS]: exports what makes CMake build with an environment made from
# environment.yml, and sets the array `definitions` to CMake's arguments.
#
# conda-forge lacks two header libraries and Vega. Debian 12's packages of them hold no machine
# code, so they serve on any system. DEBS holds those .deb files; on Debian it may be left out.
use_conda() {
  local prefix=$1 debian=$2/debian debs=${3:-$2/debs} package
  local packages=(liblbfgspp-dev libjs-vega librandom123-dev)
  export PATH=$prefix/bin:$PATH

  mkdir -p "$debs" "$debian"
  for package in "${packages[@]}"; do
    [[ ! -d $debian/usr/share/doc/$package ]] || continue
    if ! compgen -G "$debs/${package}_*.deb" >/dev/null &&
      ! (cd "$debs" && apt-get download -qq "$package"); then
      echo "Put Debian 12's packages ${packages[*]} in $debs." >&2
      return 1
    fi
    bsdtar -xOf "$debs/${package}"_*.deb 'data.tar*' | bsdtar -xf - -C "$debian"
  done

  # These replace conda's own flags, so that the code is what any other build makes.
  local host
  host=$(uname -m)-conda-linux-gnu
  unset CFLAGS CPPFLAGS CMAKE_ARGS LD_LIBRARY_PATH
  export CC=$host-gcc CXX=$host-g++ CMAKE_PREFIX_PATH=$prefix
  export PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig:$prefix/share/pkgconfig
  export CXXFLAGS="-isystem $prefix/include -isystem $debian/usr/include"
  export LDFLAGS="-L$prefix/lib -Wl,-rpath,$prefix/lib"
  # shellcheck disable=SC2034
  definitions=(-Wno-dev  -DSTEELYARD_CHECK_PACKAGES=OFF -DHAVE_MOLD=OFF
    -DVEGA_DIR="$debian/usr/share/javascript/vega"
    -DVEGA_LICENCE="$debian/usr/share/doc/libjs-vega/copyright")
}
