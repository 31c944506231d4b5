steelyard_library(base PUBLIC absl::status absl::statusor absl::strings absl::time absl::str_format Threads::Threads)
