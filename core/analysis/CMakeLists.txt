steelyard_library(analysis PUBLIC steelyard_messages steelyard_model steelyard_infer PRIVATE Eigen3::Eigen)
