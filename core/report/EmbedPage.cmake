# Joins the assets and Vega into one page, and writes it to OUTPUT as a C++ string literal.

set(assets ${CMAKE_CURRENT_LIST_DIR}/assets)

# Debian ships Vega as separate modules. Each of these needs only those before it.
file(READ ${assets}/modules.js VEGA)
foreach(module util time format canvas loader dataflow scale scenegraph expression selection
        statistics functions event-selector parser runtime view view-transforms encode transforms
        projection geo)
  file(READ ${VEGA_DIR}/vega-${module}.min.js code)
  string(REGEX REPLACE "//# sourceMappingURL=[^\n]*" "" code "${code}")
  string(APPEND VEGA "define.next = 'vega-${module}';\n${code}\n")
endforeach()

foreach(script text tex plot layout density page table figure corner traces histograms series audit
        fit scan prediction calibration comparison main)
  file(READ ${assets}/${script}.js code)
  string(APPEND SCRIPT "${code}\n")
endforeach()

if(VEGA_LICENCE)
  file(READ ${VEGA_LICENCE} LICENCE)
endif()
file(READ ${assets}/style.css STYLE)
file(READ ${assets}/page.html page)
string(CONFIGURE "${page}" page @ONLY)
file(WRITE ${OUTPUT} "R\"steelyard_page(${page})steelyard_page\"\n")
