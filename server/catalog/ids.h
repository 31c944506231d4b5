// Ids that come from content. docs/api.md defines their layouts, which must never change:
// clients compute them, and stores hold them.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "server/system/sha256.h"
#include "steelyard/v1/model.pb.h"
#include "steelyard/v1/table.pb.h"

namespace steelyard::server {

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

// Leaves out the spec's `source`. Fails on a field that this release does not know, since to
// ignore it would be to compute some other model.
absl::StatusOr<std::string> ModelId(const v1::ModelSpec& spec);

}  // namespace steelyard::server
