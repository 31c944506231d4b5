// Passing errors up. Bad input is an absl::Status that names its cause and its place.
#pragma once

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define RETURN_IF_ERROR(expression)                           \
  do {                                                        \
    if (absl::Status failure = (expression); !failure.ok()) { \
      return failure;                                         \
    }                                                         \
  } while (false)

#define STEELYARD_JOIN_TOKENS(a, b) a##b
#define STEELYARD_JOIN(a, b) STEELYARD_JOIN_TOKENS(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define STEELYARD_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                                  \
  if (!result.ok()) return std::move(result).status();         \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define ASSIGN_OR_RETURN(target, expression) \
  STEELYARD_ASSIGN_OR_RETURN(STEELYARD_JOIN(result_, __LINE__), target, expression)

namespace steelyard {

// Debian's Abseil has its own string_view, which std::string_view does not convert to.
inline absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }

namespace internal {
inline absl::string_view Piece(std::string_view text) { return ToAbsl(text); }
template <typename T>
const T& Piece(const T& piece) {
  return piece;  // NOLINT(bugprone-return-const-ref-from-parameter): used within the call.
}
}  // namespace internal

// absl::StrCat that also takes std::string_view.
template <typename... Pieces>
std::string Cat(const Pieces&... pieces) {
  return absl::StrCat(internal::Piece(pieces)...);
}

template <typename... Pieces>
absl::Status BadInput(const Pieces&... pieces) {
  return absl::InvalidArgumentError(Cat(pieces...));
}

template <typename... Pieces>
absl::Status OverLimit(const Pieces&... pieces) {
  return absl::ResourceExhaustedError(Cat(pieces...));
}

// The same error, with "place: " before its message.
inline absl::Status At(std::string_view place, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), Cat(place, ": ", status.message())};
}

}  // namespace steelyard
