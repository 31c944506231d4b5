steelyard_test(infer steelyard_infer)
