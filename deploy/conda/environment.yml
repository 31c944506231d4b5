# What a build needs, for machines where you are not root. build.sh uses it.
name: steelyard
channels: [conda-forge, nodefaults]
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake
  - ninja
  - pkg-config
  - libarchive
  - cfitsio
  - cli11
  - eigen >=3.4,<4
  - fast_float
  - libboost-devel
  - libgrpc
  - libhwy
  - libsqlite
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
