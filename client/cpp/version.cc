#include "client/cpp/version.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/status.h"

namespace steelyard::client {
namespace {

std::pair<int, int> Series(std::string_view version) {
  const std::vector<std::string> parts = absl::StrSplit(std::string(version), '.');
  std::pair<int, int> series;
  const bool read = parts.size() >= 2 && absl::SimpleAtoi(parts[0], &series.first) &&
                    absl::SimpleAtoi(parts[1], &series.second);
  return read ? series : std::pair(0, 0);
}

}  // namespace

std::string_view Version() { return STEELYARD_VERSION; }

absl::Status CheckVersions(const v1::ServerInfo& info, std::string_view server) {
  const auto upgrade = [&](std::string_view what, std::pair<int, int> series) {
    return absl::FailedPreconditionError(
        Cat(server, " is Steelyard ", info.version(), ", and this client is ", Version(),
            ": upgrade ", what, " to ", series.first, ".", series.second, " or later"));
  };
  const auto ours = Series(Version());
  const auto oldest = Series(info.oldest_client().empty() ? info.version() : info.oldest_client());
  if (Series(info.version()) < ours) return upgrade("the server", ours);
  return ours < oldest ? upgrade("this client", oldest) : absl::OkStatus();
}

}  // namespace steelyard::client
