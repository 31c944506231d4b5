#include "core/report/page.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "core/base/text.h"
#include "core/io/message_json.h"
#include "core/report/report.h"

namespace steelyard {
namespace {

constexpr char kPageText[] =
#include "page_template.inc"
    ;
constexpr std::string_view kPage(kPageText, sizeof(kPageText) - 1);
constexpr std::string_view kContentMark = "%CONTENT%";

// Without `<`, no text can end the script element or open a comment in it.
std::string ScriptSafeJson(const Json& value) {
  return absl::StrReplaceAll(value.dump(-1, ' ', false, Json::error_handler_t::replace),
                             {{"<", "\\u003c"}});
}

}  // namespace

size_t PageRoom() { return kLargestPage - kPage.size(); }

size_t JsonBytes(const Json& value) { return ScriptSafeJson(value).size(); }

absl::Status WritePage(std::string_view name, const Json& content, const FileSink& sink) {
  const std::string json = ScriptSafeJson(content);
  if (json.size() > PageRoom()) {
    return OverLimit(name, " would be larger than ", FormatBytes(kLargestPage));
  }
  const size_t mark = kPage.find(kContentMark);
  RETURN_IF_ERROR(WriteBytes(name, kPage.substr(0, mark), sink));
  RETURN_IF_ERROR(WriteBytes(name, json, sink));
  return WriteBytes(name, kPage.substr(mark + kContentMark.size()), sink);
}

Json ToJson(const google::protobuf::Message& message) {
  return Json::parse(MessageJson(message, /*indented=*/false), nullptr, /*allow_exceptions=*/false);
}

Json Packed(std::span<const double> values) {
  std::vector<double> finite;
  std::ranges::copy_if(values, std::back_inserter(finite),
                       [](double x) { return std::isfinite(x); });
  double offset = 0;
  double scale = 0;
  if (!finite.empty()) {
    std::ranges::nth_element(finite, finite.begin() + finite.size() / 2);
    offset = finite[finite.size() / 2];
    // Values that reach down to zero need no offset, which would only blur the small ones.
    if (std::ranges::any_of(finite, [&](double x) { return std::abs(x) < std::abs(offset) / 2; }))
      offset = 0;
    for (const double x : finite) scale = std::max(scale, std::abs(x - offset));
  }
  // The widest value becomes 1e30, which leaves the most of float32's range to the narrow ones.
  scale = std::max(scale * 1e-30, 1e-300);
  std::vector<float> floats;
  floats.reserve(values.size());
  for (const double x : values) floats.push_back(static_cast<float>((x - offset) / scale));
  const absl::string_view bytes(reinterpret_cast<const char*>(floats.data()),
                                floats.size() * sizeof(float));
  return {{"offset", offset}, {"scale", scale}, {"float32", absl::Base64Escape(bytes)}};
}

Json PackedColumns(const Table& table) {
  Json columns = Json::object();
  for (const Column& column : table.columns) columns[column.name] = Packed(column.numbers);
  return columns;
}

std::string Clipped(std::string_view text) {
  constexpr size_t kLongest = 120;
  if (text.size() <= kLongest) return std::string(text);
  // The members of a `by` parameter often differ only at their ends.
  return Cat(text.substr(0, kLongest / 2), "...", text.substr(text.size() - kLongest / 2));
}

std::string NameOfModel(const v1::ModelSpec& spec) {
  return Clipped(std::filesystem::path(spec.source().file()).stem().string());
}

}  // namespace steelyard
