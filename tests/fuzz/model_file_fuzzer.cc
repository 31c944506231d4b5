// Any bytes give a spec that can be sent, or an error.

#include <cstdint>
#include <cstdlib>

#include "core/io/model_file/model_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  auto spec = steelyard::ParseModelFile("fuzz.toml", {reinterpret_cast<const char*>(data), size});
  if (spec.ok() && !spec->ParseFromString(spec->SerializeAsString())) std::abort();
  return 0;
}
