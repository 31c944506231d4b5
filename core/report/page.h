// A page is the embedded template with one JSON value in it, from which the scripts in assets/
// build all that is seen. Users' text reaches a page only inside that value.
#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/base/table.h"
#include "core/io/file_sink.h"

namespace google::protobuf {
class Message;
}

namespace steelyard {

using Json = nlohmann::json;

// The bytes of JSON that a page has room for.
size_t PageRoom();
size_t JsonBytes(const Json& value);

// `content.kind` names the script that draws it.
absl::Status WritePage(std::string_view name, const Json& content, const FileSink& sink);

// With the schema's own field names. NaN and the infinities become text.
Json ToJson(const google::protobuf::Message& message);

// Numbers to plot, in 5.3 bytes each: float32 in base 64, measured from their median if they lie
// far from zero.
Json Packed(std::span<const double> values);
inline constexpr double kPackedBytes = 16.0 / 3;

// Each column of numbers, packed, by name.
Json PackedColumns(const Table& table);

// A name or label, without its middle if it is too long to show.
std::string Clipped(std::string_view text);

}  // namespace steelyard
