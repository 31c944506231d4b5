find_package(ZLIB REQUIRED)
steelyard_test(io steelyard_io steelyard_highway ZLIB::ZLIB)
