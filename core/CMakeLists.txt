add_subdirectory(base)
add_subdirectory(infer)
add_subdirectory(io)
add_subdirectory(analysis)
