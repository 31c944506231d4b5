find_package(OpenSSL REQUIRED)

# The client links this too, so it needs nothing else of core but a header.
steelyard_library(ids PUBLIC steelyard_messages absl::status PRIVATE absl::strings OpenSSL::Crypto)
