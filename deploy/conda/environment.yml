# What a build needs where you are not root. build.sh and scripts/wheel use it.
name: steelyard
channels: [conda-forge, nodefaults]
dependencies:
  # The same GCC as Debian 12's, so the same code comes out, for the oldest glibc that there is.
  - gxx 12.*
  - sysroot_linux-64 2.17
  - binutils
  - cmake
  - ninja
  - pkg-config
  - libarchive
  - patchelf
  - python 3.12.*
  - pip

  - cfitsio
  - cli11
  - eigen 3.4.*
  - fast_float
  - libboost-devel
  - libgrpc 1.83.*
  - libhwy 1.4.*
  - libzip
  - nlohmann_json
  - openssl
  - prometheus-cpp
  - sleef
  - spdlog
  - tomlplusplus
  - xbyak
  - yaml-cpp
  - zlib
  # Later builds of these two bring in ICU, which is half as large as all the rest.
  - libcurl <8.21
  - libsqlite <3.50
