cmake_minimum_required(VERSION 3.25)
if(SKBUILD)
  # Before the search for a compiler, which may be among them.
  include(cmake/NameMissingPackages.cmake)
endif()
project(Steelyard VERSION 0.2.0 LANGUAGES C CXX)

option(STEELYARD_TESTS "Build the tests and benchmarks" ON)
option(STEELYARD_WERROR "Treat warnings as errors" OFF)

include(cmake/Settings.cmake)
include(cmake/Targets.cmake)

find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(PkgConfig REQUIRED)

add_subdirectory(proto)
add_subdirectory(core)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(deploy)

if(STEELYARD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
