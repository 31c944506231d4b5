// A key of a model's spec, such as terms.hubble.axes[0].on, which knows where it was written.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "core/base/status.h"
#include "core/formula/language/syntax.h"

namespace steelyard {

namespace v1 {
class SourceMap;
}

class Key {
 public:
  // The top of the file. `source` must outlive every key made from this one.
  explicit Key(const v1::SourceMap& source) : source_(&source) {}

  Key operator/(std::string_view child) const {
    return {source_, Cat(path_, path_.empty() ? "" : ".", child)};
  }
  Key operator[](size_t index) const { return {source_, Cat(path_, "[", index, "]")}; }

  // As in "toy.toml:12: define.M".
  std::string place() const;

  template <typename... Pieces>
  absl::Status Error(const Pieces&... pieces) const {
    return BadInput(place(), ": ", pieces...);
  }

  // The formula that this key holds. An empty text means that the key is missing.
  absl::StatusOr<Formula> Parse(const std::string& text) const;

 private:
  Key(const v1::SourceMap* source, std::string path) : source_(source), path_(std::move(path)) {}

  const v1::SourceMap* source_;
  std::string path_;
};

}  // namespace steelyard
