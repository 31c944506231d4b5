#include "core/model/key.h"

#include "steelyard/v1/model.pb.h"

namespace steelyard {

std::string Key::place() const {
  if (source_->file().empty()) return path_;
  // A key that is missing is placed at the nearest key around it.
  for (size_t end = path_.size(); end != std::string::npos && end > 0;
       end = path_.find_last_of(".[", end - 1)) {
    const auto line = source_->lines().find(path_.substr(0, end));
    if (line != source_->lines().end()) return Cat(source_->file(), ":", line->second, ": ", path_);
  }
  return Cat(source_->file(), ": ", path_);
}

absl::StatusOr<Formula> Key::Parse(const std::string& text) const {
  if (text.empty()) return Error("needs a formula");
  return Formula::Parse(text, place());
}

}  // namespace steelyard
