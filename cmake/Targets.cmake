# One target a folder, with the folders inside it.

# Sets `result` to the folder's sources. A unity build compiles each inner folder as one unit.
# Highway includes a *_simd.cc file once for each instruction set, so those cannot join one.
function(steelyard_sources result)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  foreach(source ${sources})
    get_filename_component(folder ${source} DIRECTORY)
    get_filename_component(folder ${folder} NAME)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
    if(source MATCHES "_simd\\.cc$")
      set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
  endforeach()
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# steelyard_library(NAME [PUBLIC libraries...] [PRIVATE libraries...])
# Builds the folder, less any main.cc, as steelyard_NAME.
function(steelyard_library name)
  steelyard_sources(sources)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(steelyard_${name} STATIC ${sources})
  set_target_properties(steelyard_${name} PROPERTIES UNITY_BUILD_MODE GROUP)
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
  set_target_properties(${name}_test PROPERTIES
    UNITY_BUILD_MODE GROUP RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  set(seconds 600)
  if(CMAKE_CROSSCOMPILING)
    # Emulated arithmetic is up to 400 times slower.
    set(seconds 7200)
  endif()
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES TIMEOUT ${seconds})
endfunction()
