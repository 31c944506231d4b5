pkg_check_modules(HIGHWAY REQUIRED IMPORTED_TARGET libhwy)
add_library(steelyard_highway INTERFACE)
target_link_libraries(steelyard_highway INTERFACE PkgConfig::HIGHWAY)
# AVX-512, AVX2, NEON and plain code are enough, and each one more costs build time.
if(HIGHWAY_VERSION VERSION_LESS 1.0.4)
  set(unwanted "(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
else()
  # Later versions keep adding instruction sets, so here the wanted ones are named.
  set(unwanted "(~(HWY_AVX3|HWY_AVX2|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR))")
endif()
target_compile_definitions(steelyard_highway INTERFACE "HWY_DISABLED_TARGETS=${unwanted}")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  # Every such processor has NEON. This turns off Highway's choice at run time, which adds
  # instructions for AES that stop its vectors from being inlined into std::array.
  target_compile_definitions(steelyard_highway INTERFACE TOOLCHAIN_MISS_SYS_AUXV_H)
endif()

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
