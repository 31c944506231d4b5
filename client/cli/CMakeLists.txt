find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)

steelyard_library(cli PUBLIC steelyard_client steelyard_ids ZLIB::ZLIB PRIVATE CLI11::CLI11 absl::str_format)
# The server does the work: optimising the commands would only slow the build.
target_compile_options(steelyard_cli PRIVATE -O1)

# What `steelyard example` writes out: the models, their data, and the scripts in Python.
file(GLOB examples CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  ${PROJECT_SOURCE_DIR}/examples/*.* ${PROJECT_SOURCE_DIR}/examples/*/*.*)
list(FILTER examples INCLUDE REGEX "\\.(toml|csv|txt|py)$")
list(FILTER examples EXCLUDE REGEX "^examples/cpp/")
list(TRANSFORM examples PREPEND ${PROJECT_SOURCE_DIR}/)
add_custom_command(
  OUTPUT example_files.inc
  COMMAND ${CMAKE_COMMAND} "-DFILES=${examples}" -DOUTPUT=example_files.inc
          -P ${CMAKE_CURRENT_SOURCE_DIR}/EmbedExamples.cmake
  DEPENDS ${examples} EmbedExamples.cmake
  VERBATIM)
target_sources(steelyard_cli PRIVATE example_files.inc)
target_include_directories(steelyard_cli SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(steelyard main.cc)
target_link_libraries(steelyard PRIVATE steelyard_cli)
