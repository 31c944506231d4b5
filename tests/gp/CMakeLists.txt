steelyard_test(gp steelyard_gp Eigen3::Eigen)
