find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(support)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
list(TRANSFORM suites REPLACE "/CMakeLists.txt$" "")
list(FILTER suites EXCLUDE REGEX "/support$")
foreach(suite ${suites})
  add_subdirectory(${suite})
endforeach()
