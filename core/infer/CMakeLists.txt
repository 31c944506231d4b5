steelyard_library(infer PUBLIC steelyard_simd PRIVATE Eigen3::Eigen)
