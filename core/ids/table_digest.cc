#include "core/ids/table_digest.h"

namespace steelyard {

void TableDigest::Add(const v1::FileChunk& chunk) {
  if (parts_.empty() || parts_.back().name != chunk.name()) {
    parts_.push_back({.name = chunk.name(), .kind = "file"});
  }
  parts_.back().content.Bytes(chunk.data());
}

absl::Status TableDigest::Add(const v1::ColumnChunk& chunk) {
  const auto [place, is_new] = columns_.try_emplace(chunk.name(), parts_.size());
  if (is_new) parts_.push_back({.name = chunk.name()});
  Part& part = parts_[place->second];
  if (chunk.texts().empty() && chunk.numbers().empty() && chunk.float64().empty()) {
    return absl::OkStatus();
  }
  const std::string_view kind = chunk.texts().empty() ? "numbers" : "texts";
  if (!part.kind.empty() && part.kind != kind) {
    return BadInput("column '", chunk.name(), "' was sent as both numbers and texts");
  }
  part.kind = kind;
  part.content.Bytes(BytesOf(std::span(chunk.numbers().data(), chunk.numbers_size())))
      .Bytes(chunk.float64());
  for (const std::string& text : chunk.texts()) part.content.Text(text);
  return absl::OkStatus();
}

std::string TableDigest::Finish(const v1::TableFormat& format) {
  Sha256 hash;
  hash.Text("steelyard table 1");
  hash.Integer(format.matrix() ? 1 : 0).Integer(format.add_source() ? 1 : 0);
  hash.Integer(format.names_size());
  for (const std::string& name : format.names()) hash.Text(name);
  if (!format.hdu().empty()) hash.Text("hdu").Text(format.hdu());
  if (!format.key().empty()) hash.Text("key").Text(format.key());
  if (format.packed() != v1::TableFormat::WHOLE) hash.Text("packed").Integer(format.packed());
  if (format.inverse()) hash.Text("inverse");
  for (Part& part : parts_) {
    hash.Text(part.kind.empty() ? "numbers" : part.kind).Text(part.name);
    hash.Bytes(part.content.Digest());
  }
  return hash.HexDigest();
}

}  // namespace steelyard
