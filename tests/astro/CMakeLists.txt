steelyard_test(astro steelyard_astro)
