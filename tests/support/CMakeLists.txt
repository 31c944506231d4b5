steelyard_library(test_support PUBLIC steelyard_io GTest::gmock)
target_compile_options(steelyard_test_support PRIVATE -O0)
set_source_files_properties(paths.cc PROPERTIES COMPILE_DEFINITIONS
  "STEELYARD_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";STEELYARD_BINARY_DIR=\"${PROJECT_BINARY_DIR}\"")
