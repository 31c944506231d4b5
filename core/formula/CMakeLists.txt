if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  find_package(xbyak REQUIRED)
endif()

steelyard_library(formula
  PUBLIC steelyard_simd absl::inlined_vector absl::flat_hash_map
  PRIVATE $<TARGET_NAME_IF_EXISTS:xbyak::xbyak>)
# Xbyak's names are many and short.
set_source_files_properties(jit/machine_code.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
