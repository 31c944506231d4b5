pkg_check_modules(SIMD REQUIRED IMPORTED_TARGET GLOBAL libhwy sleef)
find_package(Boost 1.74 REQUIRED CONFIG)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  find_package(xbyak REQUIRED)
endif()

steelyard_library(formula
  PUBLIC steelyard_base PkgConfig::SIMD absl::inlined_vector absl::flat_hash_map
  PRIVATE Boost::headers $<TARGET_NAME_IF_EXISTS:xbyak::xbyak>)
# Xbyak's names are many and short.
set_source_files_properties(machine_code.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# AVX-512, AVX2, NEON and plain code are enough, and each one more costs build time.
target_compile_definitions(steelyard_formula PUBLIC
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
