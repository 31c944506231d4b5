// Where tests find their files.
#pragma once

#include <string>

namespace steelyard::testing {

std::string SourcePath(const std::string& relative);
std::string ProgramPath(const std::string& name);

// Reference data that may not be redistributed lies in ../shared, if anywhere.
std::string SharedPath(const std::string& relative);
// In CI, where no test may skip for want of it, its absence throws and so fails the test.
bool HaveSharedData();

std::string ReadFile(const std::string& path);

}  // namespace steelyard::testing

#define SKIP_WITHOUT_SHARED_DATA()             \
  if (!::steelyard::testing::HaveSharedData()) \
  GTEST_SKIP() << "needs the reference data in ../shared"
