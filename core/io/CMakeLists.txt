find_package(FastFloat REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET GLOBAL yaml-cpp)
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET GLOBAL libzip)
pkg_check_modules(CFITSIO REQUIRED IMPORTED_TARGET GLOBAL cfitsio)

steelyard_library(io
  PUBLIC steelyard_base steelyard_messages absl::flat_hash_map
  PRIVATE steelyard_highway FastFloat::fast_float tomlplusplus::tomlplusplus ZLIB::ZLIB
          Eigen3::Eigen PkgConfig::CFITSIO PkgConfig::YAML PkgConfig::ZIP)
