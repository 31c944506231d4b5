find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)

steelyard_library(cli PUBLIC steelyard_client steelyard_ids ZLIB::ZLIB PRIVATE CLI11::CLI11 absl::str_format)
target_compile_definitions(steelyard_cli PRIVATE STEELYARD_VERSION="${PROJECT_VERSION}")
# The server does the work: optimising the commands would only slow the build.
target_compile_options(steelyard_cli PRIVATE -O1)

add_executable(steelyard main.cc)
target_link_libraries(steelyard PRIVATE steelyard_cli)
