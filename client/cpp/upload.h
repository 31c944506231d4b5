// Sends a table, unless the server has it. docs/api.md gives the layout behind a table's id.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/connection.h"

namespace steelyard::client {

// A file, or a column of numbers.
struct UploadPart {
  bool is_file = false;
  std::string name;
  // Gives the content to its argument in pieces of at most kPieceBytes, until that returns false.
  std::function<absl::Status(const std::function<bool(std::string_view)>&)> read;
  // False for a pipe, which can be neither hashed first nor sent again.
  bool repeatable = true;
};

absl::StatusOr<v1::TableInfo> Upload(const Connection& connection, const v1::TableFormat& format,
                                     const std::vector<UploadPart>& parts);

}  // namespace steelyard::client
