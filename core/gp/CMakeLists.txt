steelyard_library(gp PUBLIC steelyard_simd PRIVATE Eigen3::Eigen)

# The recursion's short loops must unroll and fuse.
set_source_files_properties(linear/recursion_simd.cc PROPERTIES COMPILE_OPTIONS
  "-O3;-ffp-contract=fast;-fno-tree-vectorize")

steelyard_interleave(kernels/pairs_simd.cc)
