find_package(Boost 1.74 REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(spdlog REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-core)
find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
find_program(PROTOC protoc REQUIRED)

set(health health.pb.cc health.grpc.pb.cc)
add_custom_command(
  OUTPUT ${health} health.pb.h health.grpc.pb.h
  COMMAND ${PROTOC} -I ${PROJECT_SOURCE_DIR} --cpp_out ${PROJECT_BINARY_DIR}
          --grpc_out ${PROJECT_BINARY_DIR} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}
          ${CMAKE_CURRENT_SOURCE_DIR}/health.proto
  DEPENDS health.proto)
add_library(steelyard_health STATIC ${health})
target_include_directories(steelyard_health SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
target_link_libraries(steelyard_health PUBLIC steelyard_stubs)
target_compile_options(steelyard_health PRIVATE -O1 -w)
set_target_properties(steelyard_health PROPERTIES UNITY_BUILD OFF)

steelyard_library(server
  PUBLIC steelyard_analysis steelyard_ids steelyard_io steelyard_stubs
  PRIVATE steelyard_health steelyard_report absl::cleanup absl::str_format ${GRPC_REFLECTION}
          Boost::headers nlohmann_json::nlohmann_json OpenSSL::SSL PkgConfig::PROMETHEUS
          spdlog::spdlog SQLite::SQLite3 ZLIB::ZLIB)
target_compile_definitions(steelyard_server PUBLIC STEELYARD_VERSION="${PROJECT_VERSION}")
# The time goes in core and in gRPC. Optimising harder here would only slow the build.
target_compile_options(steelyard_server PRIVATE -O1)

add_executable(steelyard-server main.cc)
target_compile_options(steelyard-server PRIVATE -O0)
target_link_libraries(steelyard-server PRIVATE steelyard_server)
