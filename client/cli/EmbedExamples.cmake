# Writes FILES to OUTPUT as the rows of a C++ table: each one's name, and its text.

set(rows "")
foreach(path ${FILES})
  get_filename_component(name ${path} NAME)
  file(READ ${path} text)
  string(APPEND rows "{\"${name}\", R\"example_file(${text})example_file\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${rows}")
