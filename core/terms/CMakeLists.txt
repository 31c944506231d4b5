steelyard_library(terms PUBLIC steelyard_model steelyard_gp)
steelyard_interleave(bank/weights_simd.cc)
