#include "client/cpp/retry.h"

#include "absl/strings/str_split.h"
#include "gtest/gtest.h"
#include "tests/support/paths.h"

namespace steelyard::client {
namespace {

TEST(Retry, KeepsToTheListOfCases) {
  const std::string cases = testing::ReadFile(testing::SourcePath("tests/client/retry_cases.tsv"));
  for (const absl::string_view line : absl::StrSplit(cases, '\n', absl::SkipEmpty())) {
    if (line[0] == '#') continue;
    const std::vector<std::string> cells = absl::StrSplit(line, '\t');
    auto code = absl::StatusCode::kUnauthenticated;
    while (code != absl::StatusCode::kOk && absl::StatusCodeToString(code) != cells[0]) {
      code = static_cast<absl::StatusCode>(static_cast<int>(code) - 1);
    }
    const absl::Status failure(code, cells[1]);
    ASSERT_FALSE(failure.ok()) << line;
    const auto pause = PauseBeforeRetry(failure, cells[2] == "private", std::stoi(cells[3]));
    const std::string if_transient = pause ? std::to_string(pause->count()) : "lost";
    EXPECT_EQ(IsTransient(failure) ? if_transient : "error", cells[4]) << line;
  }
}

}  // namespace
}  // namespace steelyard::client
