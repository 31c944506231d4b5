// Assertions on absl::Status and absl::StatusOr.
#pragma once

#include <gmock/gmock.h>

#include <stdexcept>
#include <string>

#include "core/base/status.h"

namespace steelyard::testing {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// The value, or a failed test that shows the error.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

// Expects an error with this code, whose message holds every one of the pieces.
template <typename Result, typename... Pieces>
void ExpectError(const Result& result, absl::StatusCode code, const Pieces&... pieces) {
  const absl::Status status = StatusOf(result);
  EXPECT_EQ(status.code(), code) << status;
  EXPECT_THAT(std::string(status.message()), ::testing::AllOf(::testing::HasSubstr(pieces)...));
}

template <typename Result, typename... Pieces>
void ExpectBadInput(const Result& result, const Pieces&... pieces) {
  ExpectError(result, absl::StatusCode::kInvalidArgument, pieces...);
}

}  // namespace steelyard::testing
