// Typed access to the tables of a TOML file, for the model file's parser alone.
//
// Reading never fails midway: the first error is kept, and later reads give defaults. Every key
// that is read has its line recorded, and a key that its section does not list is an error.
#pragma once

#include <toml++/toml.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "steelyard/v1/model.pb.h"

namespace steelyard {

struct TomlFile {
  v1::SourceMap* source;
  absl::Status error = {};
};

// A value and its path, such as `terms.hubble.axes[0].on`.
class TomlValue {
 public:
  TomlValue(const toml::node& node, std::string path, size_t line, TomlFile& file);

  bool is_string() const { return node_->is_string(); }
  bool is_number() const { return node_->is_number(); }
  bool is_list() const { return node_->is_array(); }
  bool is_table() const { return node_->is_table(); }

  std::string String() const;
  // A string or a number.
  std::string Formula() const;
  double Number() const;
  bool Boolean() const;
  // 1e6 counts as a whole number.
  int64_t Whole(int64_t min, int64_t max) const;
  // The place of a string among `words`, in any letter case.
  size_t Choice(const std::vector<std::string>& words) const;

  // Anything but a list stands for a list of itself.
  std::vector<TomlValue> Items() const;
  // A table's keys and values, in the file's order.
  std::vector<std::pair<std::string, TomlValue>> Entries() const;
  // A bare value can be short for a table of one key. This records and returns it under that key.
  TomlValue As(std::string_view key) const;

  void Fail(std::string_view message) const;
  void FailType(std::string_view expected) const;

 private:
  const toml::node* node_;
  std::string path_;
  size_t line_;
  TomlFile* file_;
};

// A table with a fixed set of keys.
class TomlSection {
 public:
  // `what` completes "... is not a key of", as in "a parameter".
  TomlSection(const TomlValue& value, std::string_view what, const std::vector<std::string>& keys);

  std::optional<TomlValue> Find(std::string_view key) const;
  // As Find, but an absent key is an error.
  std::optional<TomlValue> Need(std::string_view key) const;

 private:
  TomlValue value_;
  std::string what_;
  std::vector<std::pair<std::string, TomlValue>> entries_;
};

}  // namespace steelyard
