#include "client/cli/columns.h"

#include <algorithm>
#include <cstring>

#include "client/cli/text.h"

namespace steelyard::cli {

void Columns::Add(const v1::ColumnChunk& chunk) {
  auto column = std::ranges::find(columns_, chunk.name(), &v1::ColumnChunk::name);
  if (column == columns_.end()) {
    column = columns_.emplace(columns_.end());
    column->set_name(chunk.name());
  }
  column->MergeFrom(chunk);
  column->clear_float64();
  for (size_t at = 0; at + sizeof(double) <= chunk.float64().size(); at += sizeof(double)) {
    std::memcpy(column->mutable_numbers()->Add(), chunk.float64().data() + at, sizeof(double));
  }
}

const v1::ColumnChunk* Columns::Find(const std::string& name) const {
  const auto column = std::ranges::find(columns_, name, &v1::ColumnChunk::name);
  return column == columns_.end() ? nullptr : &*column;
}

std::vector<std::string> Columns::names() const {
  std::vector<std::string> names(columns_.size());
  std::ranges::transform(columns_, names.begin(), &v1::ColumnChunk::name);
  return names;
}

std::string Columns::ToJson() const {
  std::string json = R"({"columns":[)";
  for (const v1::ColumnChunk& column : columns_) {
    json += Json(column);
    json.back() = ',';
  }
  if (!columns_.empty()) json.pop_back();
  return json + "]}\n";
}

}  // namespace steelyard::cli
