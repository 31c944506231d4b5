#include "tests/support/paths.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace steelyard::testing {

std::string SourcePath(const std::string& relative) { return STEELYARD_SOURCE_DIR "/" + relative; }
std::string ProgramPath(const std::string& name) {
  const char* build = std::getenv("STEELYARD_BUILD");
  return std::string(build == nullptr ? STEELYARD_BINARY_DIR : build) + "/bin/" + name;
}
std::string SharedPath(const std::string& relative) { return SourcePath("../shared/" + relative); }

bool HaveSharedData() {
  if (std::filesystem::exists(SharedPath("data"))) return true;
  const char* ci = std::getenv("CI");
  if (ci != nullptr && std::string_view(ci) == "true") {
    throw std::runtime_error("CI needs the reference data in ../shared");
  }
  return false;
}

std::string ReadFile(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot open " + path);
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

}  // namespace steelyard::testing
