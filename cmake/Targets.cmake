# One target a folder.

# Sets `result` to the folder's sources. Highway includes a *_simd.cc file once for each
# instruction set, so those cannot join a unity build.
function(steelyard_sources result)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  file(GLOB simd_sources *_simd.cc)
  set_source_files_properties(${simd_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# steelyard_library(NAME [PUBLIC libraries...] [PRIVATE libraries...])
# Builds the folder, less any main.cc, as steelyard_NAME.
function(steelyard_library name)
  steelyard_sources(sources)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(steelyard_${name} STATIC ${sources})
  target_include_directories(steelyard_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_link_libraries(steelyard_${name} ${ARGN})
endfunction()

# Interleaves independent chains of instructions in a file, which GCC does not do by default on x86.
function(steelyard_interleave file)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    set_source_files_properties(${file} PROPERTIES COMPILE_OPTIONS -fschedule-insns)
  endif()
endfunction()

# steelyard_test(NAME libraries...)
# Builds the folder as the GoogleTest program NAME_test.
function(steelyard_test name)
  steelyard_sources(sources)
  add_executable(${name}_test ${sources})
  # Tests spend their time in the libraries: optimising them would only slow the build.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE steelyard_test_support GTest::gmock_main ${ARGN})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)
endfunction()
