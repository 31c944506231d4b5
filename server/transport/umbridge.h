// UM-Bridge, protocol 1.0, apart from HTTP. A model takes one vector, its free parameters, and
// gives one number: the log-posterior, or what `quantity` in the request's `config` names.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "server/service/service.h"

namespace steelyard::server {

inline constexpr std::array<std::string_view, 8> kUmBridgeCalls = {
    "Info",     "ModelInfo", "InputSizes",    "OutputSizes",
    "Evaluate", "Gradient",  "ApplyJacobian", "ApplyHessian"};

// The JSON that answers one of kUmBridgeCalls.
absl::StatusOr<std::string> AnswerUmBridge(Service& service, const Caller& caller,
                                           std::string_view call, std::string_view body);

struct HttpError {
  int status;
  std::string json;
};

// In the protocol's form.
HttpError ToHttpError(const absl::Status& status);

}  // namespace steelyard::server
