#include "core/base/dates.h"

#include <algorithm>
#include <string>

#include "absl/time/time.h"
#include "core/base/status.h"

namespace steelyard {

std::optional<double> ModifiedJulianDate(std::string_view text) {
  constexpr double kMjdOfUnixEpoch = 40'587;
  const std::string_view date = text.substr(0, text.find_first_of("T "));
  // With fewer digits, as in 01-02-03, the order of the fields would be a guess.
  const bool compact = date.size() == 8 && date.find_first_not_of("0123456789") == date.npos;
  if (!compact && (date.size() != 10 || date[0] == '-')) return std::nullopt;
  std::string spelled(text);
  if (compact) spelled.insert(6, "-").insert(4, "-");
  std::replace(spelled.begin(), spelled.begin() + 10, '/', '-');

  std::string format = "%E4Y-%m-%d";
  if (date.size() < text.size()) {
    const std::string_view time = text.substr(date.size() + 1);
    const size_t zone = time.find_first_of("Z+-");
    const bool seconds = std::ranges::count(time.substr(0, zone), ':') == 2;
    format += Cat(text.substr(date.size(), 1), "%H:%M", seconds ? ":%E*S" : "",
                  zone == time.npos ? "" : " %Ez");
  }
  absl::Time time;
  if (!absl::ParseTime(format, spelled, &time, nullptr)) return std::nullopt;
  return kMjdOfUnixEpoch + absl::FDivDuration(time - absl::UnixEpoch(), absl::Hours(24));
}

}  // namespace steelyard
