find_package(OpenSSL REQUIRED)

steelyard_library(client
  PUBLIC steelyard_messages absl::status absl::statusor
  PRIVATE steelyard_stubs absl::strings OpenSSL::Crypto)
