steelyard_library(gp PUBLIC steelyard_formula PRIVATE Eigen3::Eigen)

# The recursion is scalar code whose short loops must unroll and fuse.
set_source_files_properties(recursion_simd.cc PROPERTIES COMPILE_OPTIONS
  "-O3;-ffp-contract=fast;-fno-tree-vectorize")

# Interleaves independent chains of instructions, which GCC does not do by default on x86.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set_source_files_properties(pairs_simd.cc PROPERTIES COMPILE_OPTIONS "-fschedule-insns")
endif()
