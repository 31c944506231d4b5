#include "client/cli/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>

#include "absl/strings/str_format.h"
#include "client/cli/text.h"

namespace steelyard::cli {
namespace {

constexpr int kBarWidth = 24;
constexpr double kSecondsBetweenLogLines = 15;
constexpr char kWipeLine[] = "\r\x1b[K";

}  // namespace

ProgressBar::ProgressBar()
    : terminal_(isatty(STDERR_FILENO)), next_update_(terminal_ ? 0 : kSecondsBetweenLogLines) {}

ProgressBar::~ProgressBar() {
  if (terminal_) std::fputs(kWipeLine, stderr);
}

void ProgressBar::Update(std::string_view stage, double done, double total) {
  const double now = seconds();
  if (now < next_update_) return;
  std::string line = absl::StrFormat("%-10s ", std::string(stage));
  if (total > 0) {
    const int filled = static_cast<int>(kBarWidth * std::min(done / total, 1.0));
    line += "[" + std::string(filled, '#') + std::string(kBarWidth - filled, '.') + "] ";
    line += Count(done) + " of " + Count(total);
  } else if (done > 0) {
    line += Count(done);
  }
  line += absl::StrFormat("  %.0f s", now);
  if (terminal_) {
    std::fputs((kWipeLine + line).c_str(), stderr);
  } else {
    Note(line);
    next_update_ = now + kSecondsBetweenLogLines;
  }
}

double ProgressBar::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

}  // namespace steelyard::cli
