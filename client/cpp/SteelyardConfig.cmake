# find_package(Steelyard) gives the target Steelyard::client.

include(CMakeFindDependencyMacro)
find_dependency(absl)
find_dependency(OpenSSL)
find_dependency(PkgConfig)
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_dependency(Protobuf)
endif()
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++)

include(${CMAKE_CURRENT_LIST_DIR}/SteelyardTargets.cmake)
