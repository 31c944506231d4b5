# pip cannot install a system's packages, so this names all that are missing, where CMake's own
# searches would stop at the first.

option(STEELYARD_CHECK_PACKAGES "Expect the libraries to come from the system's packages" ON)
if(NOT STEELYARD_CHECK_PACKAGES)
  return()
endif()

file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/../scripts/packages-build.txt missing)
cmake_host_system_information(RESULT processor QUERY OS_PLATFORM)
if(processor STREQUAL "x86_64")
  file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/../scripts/packages-x86.txt more)
  list(APPEND missing ${more})
endif()
# pip brings two of these, and the other two only save time.
list(REMOVE_ITEM missing cmake ninja-build ccache mold)

set(other_ways "Without root, `./run wheel` in a clone builds a wheel with conda-forge's packages. \
The folder client/python is the client alone, and needs no compiler.")
if(NOT CMAKE_HOST_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "Steelyard's server needs Linux. Install the folder client/python instead.")
endif()
find_program(DPKG_QUERY dpkg-query)
if(NOT DPKG_QUERY)
  list(JOIN missing " " names)
  message(NOTICE "The build needs this system's equivalents of Debian's ${names}. ${other_ways}")
  return()
endif()

execute_process(COMMAND ${DPKG_QUERY} -W "-f=\${Package}=\${db:Status-Status};" ${missing}
  OUTPUT_VARIABLE installed ERROR_QUIET)
list(FILTER installed INCLUDE REGEX "=installed$")
list(TRANSFORM installed REPLACE "=installed$" "")
list(REMOVE_ITEM missing "" ${installed})
if(missing)
  list(JOIN missing " " names)
  message(FATAL_ERROR "The build lacks some packages. Install them, and try again:\n"
    "  sudo apt-get install --no-install-recommends ${names}\n${other_ways}")
endif()
