steelyard_library(client
  PUBLIC steelyard_messages absl::status absl::statusor
  PRIVATE steelyard_ids steelyard_stubs absl::strings)
target_compile_definitions(steelyard_client PRIVATE STEELYARD_VERSION="${PROJECT_VERSION}")

# The CMake package: cmake --install build --component development
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Steelyard)
set(header_folder ${CMAKE_INSTALL_INCLUDEDIR}/steelyard)

target_compile_features(steelyard_client PUBLIC cxx_std_20)
set_target_properties(steelyard_client PROPERTIES EXPORT_NAME client)
write_basic_package_version_file(SteelyardConfigVersion.cmake COMPATIBILITY SameMinorVersion)

install(TARGETS steelyard_client steelyard_ids steelyard_stubs steelyard_messages
  EXPORT SteelyardTargets
  ARCHIVE COMPONENT development
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} ${header_folder})
install(EXPORT SteelyardTargets NAMESPACE Steelyard::
  DESTINATION ${package_folder} COMPONENT development)
install(FILES SteelyardConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/SteelyardConfigVersion.cmake
  DESTINATION ${package_folder} COMPONENT development)
install(FILES steelyard.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} COMPONENT development)
install(FILES client.h model.h options.h record.h
  DESTINATION ${header_folder}/client/cpp COMPONENT development)
install(DIRECTORY ${PROJECT_BINARY_DIR}/proto/steelyard/v1
  DESTINATION ${header_folder} COMPONENT development FILES_MATCHING PATTERN "*.h")
