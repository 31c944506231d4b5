// docs/api.md defines the layout behind a table's id. It must never change: clients compute it,
// and stores hold it.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/ids/sha256.h"
#include "steelyard/v1/table.pb.h"

namespace steelyard {

// The id of a table, from the pieces of its upload.
class TableDigest {
 public:
  void Add(const v1::FileChunk& chunk);
  // Fails if the column would mix numbers and texts, which the layout cannot tell apart.
  absl::Status Add(const v1::ColumnChunk& chunk);

  // Files or columns so far.
  size_t parts() const { return parts_.size(); }

  std::string Finish(const v1::TableFormat& format);

 private:
  struct Part {
    std::string name;
    // Empty until the part has content.
    std::string_view kind = {};
    Sha256 content = {};
  };

  std::vector<Part> parts_;
  std::map<std::string, size_t> columns_;
};

}  // namespace steelyard
