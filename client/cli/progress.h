#pragma once

#include <chrono>
#include <string_view>

namespace steelyard::cli {

// A bar on standard error, which is wiped at the end. A log gets a line now and then in its place.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // A `total` of 0 is unknown.
  void Update(std::string_view stage, double done, double total);
  double seconds() const;

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool terminal_;
  double next_update_;
};

}  // namespace steelyard::cli
