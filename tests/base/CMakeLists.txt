steelyard_test(base)
