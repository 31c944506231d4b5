pkg_check_modules(SLEEF REQUIRED IMPORTED_TARGET GLOBAL sleef)
find_package(Boost 1.74 REQUIRED CONFIG)

steelyard_library(simd PUBLIC steelyard_base steelyard_highway PkgConfig::SLEEF PRIVATE Boost::headers)
