# libFuzzer targets, for `./run fuzz`.
if(NOT CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  return()
endif()

function(steelyard_fuzzer name library)
  add_executable(${name}_fuzzer ${name}_fuzzer.cc)
  target_link_libraries(${name}_fuzzer PRIVATE ${library})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
endfunction()

steelyard_fuzzer(formula steelyard_terms)
steelyard_fuzzer(model_file steelyard_io)
steelyard_fuzzer(table steelyard_io)
