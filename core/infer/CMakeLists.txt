steelyard_library(infer PUBLIC steelyard_base PRIVATE Eigen3::Eigen)
