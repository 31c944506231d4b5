#pragma once

#include <string>
#include <vector>

#include "steelyard/v1/table.pb.h"

namespace steelyard::cli {

// A table that the server streamed, put together again.
class Columns {
 public:
  void Add(const v1::ColumnChunk& chunk);

  // Null if there is none. Its cells are in `numbers` or `texts`.
  const v1::ColumnChunk* Find(const std::string& name) const;
  std::vector<std::string> names() const;

  // {"columns": [{"name": ..., "numbers": [...], "texts": [...]}, ...]}
  std::string ToJson() const;

 private:
  std::vector<v1::ColumnChunk> columns_;
};

}  // namespace steelyard::cli
