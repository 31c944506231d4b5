steelyard_library(analysis PUBLIC steelyard_messages steelyard_terms steelyard_infer PRIVATE Eigen3::Eigen)
