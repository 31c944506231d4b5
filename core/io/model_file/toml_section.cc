#include "core/io/model_file/toml_section.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/base/text.h"

namespace steelyard {
namespace {

std::string_view TypeName(const toml::node& node) {
  if (node.is_string()) return "text";
  if (node.is_number()) return "a number";
  if (node.is_array()) return "a list";
  if (node.is_table()) return "a table";
  return node.is_boolean() ? "true or false" : "a date or time";
}

// The nearest of the known words, or else all of them.
std::string Alternatives(std::string_view word, const std::vector<std::string>& known) {
  const std::string nearest = Suggestion(word, known);
  return nearest.empty() ? Cat("; choose from ", absl::StrJoin(known, ", ")) : nearest;
}

}  // namespace

TomlValue::TomlValue(const toml::node& node, std::string path, size_t line, TomlFile& file)
    : node_(&node), path_(std::move(path)), line_(line), file_(&file) {
  if (!path_.empty()) (*file.source->mutable_lines())[path_] = static_cast<int32_t>(line);
}

void TomlValue::Fail(std::string_view message) const {
  file_->error.Update(BadInput(file_->source->file(), ":", line_, ": ", path_, ": ", message));
}

void TomlValue::FailType(std::string_view expected) const {
  Fail(Cat("expected ", expected, ", but found ", TypeName(*node_)));
}

std::string TomlValue::String() const {
  if (!is_string()) FailType("text in quotes");
  return node_->value_or(std::string());
}

std::string TomlValue::Formula() const {
  if (is_number()) return FormatNumber(Number());
  if (!is_string()) FailType("a formula in quotes, or a number");
  return node_->value_or(std::string());
}

double TomlValue::Number() const {
  if (const auto* whole = node_->as_integer()) return static_cast<double>(whole->get());
  if (!is_number()) FailType("a number");
  const double number = node_->value_or(0.0);
  if (std::isnan(number)) Fail("expected a number, but found nan");
  return number;
}

bool TomlValue::Boolean() const {
  if (!node_->is_boolean()) FailType("true or false, without quotes");
  return node_->value_or(false);
}

int64_t TomlValue::Whole(int64_t min, int64_t max) const {
  const double number = Number();
  std::optional<int64_t> whole = node_->value_exact<int64_t>();
  if (!whole && number == std::floor(number) && std::abs(number) < 0x1p63) {
    whole = static_cast<int64_t>(number);
  }
  if (whole && *whole >= min && *whole <= max) return *whole;
  Fail(Cat("expected a whole number ",
           number > static_cast<double>(max) ? "of at most " : "of at least ",
           number > static_cast<double>(max) ? max : min, ", but found ", FormatNumber(number)));
  return min;
}

size_t TomlValue::Choice(const std::vector<std::string>& words) const {
  const std::string word = String();
  const auto found = std::ranges::find(words, absl::AsciiStrToLower(word));
  if (found != words.end()) return found - words.begin();
  Fail(Cat(Quoted(word), " is unknown", Alternatives(word, words)));
  return 0;
}

std::vector<TomlValue> TomlValue::Items() const {
  if (!is_list()) return {TomlValue(*node_, Cat(path_, "[0]"), line_, *file_)};
  std::vector<TomlValue> items;
  for (const toml::node& item : *node_->as_array()) {
    items.emplace_back(item, Cat(path_, "[", items.size(), "]"), item.source().begin.line, *file_);
  }
  return items;
}

std::vector<std::pair<std::string, TomlValue>> TomlValue::Entries() const {
  constexpr size_t kLongestKey = 200;
  if (!is_table()) {
    FailType("a table of keys");
    return {};
  }
  // toml++ sorts keys by name.
  std::vector<std::pair<const toml::key*, const toml::node*>> pairs;
  for (const auto& [key, node] : *node_->as_table()) pairs.emplace_back(&key, &node);
  std::ranges::sort(pairs, [](const auto& a, const auto& b) {
    return a.first->source().begin < b.first->source().begin;
  });
  std::vector<std::pair<std::string, TomlValue>> entries;
  for (const auto& [key, node] : pairs) {
    const std::string_view name = key->str();
    const TomlValue value(*node, Cat(path_, path_.empty() ? "" : ".", name.substr(0, kLongestKey)),
                          key->source().begin.line, *file_);
    if (name.size() > kLongestKey)
      value.Fail(Cat("a key may have at most ", kLongestKey, " bytes"));
    entries.emplace_back(name, value);
  }
  return entries;
}

TomlValue TomlValue::As(std::string_view key) const {
  return {*node_, Cat(path_, ".", key), line_, *file_};
}

TomlSection::TomlSection(const TomlValue& value, std::string_view what,
                         const std::vector<std::string>& keys)
    : value_(value), what_(what), entries_(value.Entries()) {
  for (const auto& [key, entry] : entries_) {
    if (std::ranges::find(keys, key) != keys.end()) continue;
    entry.Fail(Cat(Quoted(key), " is not a key of ", what, Alternatives(key, keys)));
    break;
  }
}

std::optional<TomlValue> TomlSection::Find(std::string_view key) const {
  for (const auto& [name, value] : entries_) {
    if (name == key) return value;
  }
  return std::nullopt;
}

std::optional<TomlValue> TomlSection::Need(std::string_view key) const {
  std::optional<TomlValue> value = Find(key);
  if (!value) value_.Fail(Cat(what_, " needs the key '", key, "'"));
  return value;
}

}  // namespace steelyard
