find_package(nlohmann_json REQUIRED)
find_path(VEGA_DIR vega-view.min.js PATHS /usr/share/javascript/vega REQUIRED)
find_file(VEGA_LICENCE copyright PATHS /usr/share/doc/libjs-vega NO_DEFAULT_PATH)

file(GLOB assets CONFIGURE_DEPENDS assets/*)
set(page ${CMAKE_CURRENT_BINARY_DIR}/page_template.inc)
add_custom_command(
  OUTPUT ${page}
  COMMAND ${CMAKE_COMMAND} -DVEGA_DIR=${VEGA_DIR} -DVEGA_LICENCE=${VEGA_LICENCE} -DOUTPUT=${page}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/EmbedPage.cmake
  DEPENDS ${assets} EmbedPage.cmake)

steelyard_library(report
  PUBLIC steelyard_io steelyard_analysis
  PRIVATE nlohmann_json::nlohmann_json)
target_sources(steelyard_report PRIVATE ${page})
target_include_directories(steelyard_report SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
