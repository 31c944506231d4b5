steelyard_library(astro PUBLIC steelyard_formula)

steelyard_interleave(orbit_kernels_simd.cc)
