pkg_check_modules(HIGHWAY REQUIRED IMPORTED_TARGET libhwy)
add_library(steelyard_highway INTERFACE)
target_link_libraries(steelyard_highway INTERFACE PkgConfig::HIGHWAY)
# AVX-512, AVX2, NEON and plain code are enough, and each one more costs build time.
target_compile_definitions(steelyard_highway INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

add_subdirectory(base)
add_subdirectory(ids)
add_subdirectory(simd)
add_subdirectory(gp)
add_subdirectory(formula)
add_subdirectory(astro)
add_subdirectory(model)
add_subdirectory(terms)
add_subdirectory(infer)
add_subdirectory(io)
add_subdirectory(analysis)
add_subdirectory(report)
