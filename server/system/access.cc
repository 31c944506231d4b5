#include "server/system/access.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/ids/sha256.h"

namespace steelyard::server {
namespace {

constexpr size_t kShortestToken = 16;

std::vector<std::string> Words(absl::string_view text) {
  return absl::StrSplit(text, absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
}

absl::Status CheckTokenLine(const std::vector<std::string>& words) {
  if (words.size() != 2 && (words.size() != 3 || words[2] != "admin")) {
    return BadInput("expected NAME TOKEN, or NAME TOKEN admin");
  }
  if (!std::ranges::all_of(words[0] + words[1], absl::ascii_isgraph)) {
    return BadInput("names and tokens must be printable ASCII");
  }
  if (words[1].size() < kShortestToken) {
    return BadInput("a token needs at least ", kShortestToken,
                    " characters; `openssl rand -hex 24` makes a good one");
  }
  return absl::OkStatus();
}

std::string TokenOf(std::string_view authorization) {
  const std::vector<std::string> words = Words(ToAbsl(authorization));
  if (words.size() != 2) return "";
  if (absl::EqualsIgnoreCase(words[0], "bearer")) return words[1];
  std::string credentials;
  if (!absl::EqualsIgnoreCase(words[0], "basic") || !absl::Base64Unescape(words[1], &credentials)) {
    return "";
  }
  return credentials.substr(credentials.find(':') + 1);
}

}  // namespace

absl::StatusOr<Access> Access::Parse(std::string_view text) {
  Access access;
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(ToAbsl(text), '\n')) {
    const std::string place = Cat("line ", ++number);
    std::vector<std::string> words = Words(line);
    words.erase(std::ranges::find_if(words, [](const auto& word) { return word[0] == '#'; }),
                words.end());
    if (words.empty()) continue;
    RETURN_IF_ERROR(At(place, CheckTokenLine(words)));
    User user = {.name = words[0], .admin = words.size() == 3};
    if (!access.users_.emplace(Sha256().Bytes(words[1]).Digest(), std::move(user)).second) {
      return BadInput(place, ": an earlier line has the same token");
    }
  }
  // An empty list would let everyone in.
  if (access.users_.empty()) return BadInput("there are no tokens");
  return access;
}

absl::StatusOr<const User*> Access::Identify(std::string_view authorization) const {
  if (!needs_token()) return &local_;
  if (authorization.empty()) {
    return absl::UnauthenticatedError("this server needs a token: set STEELYARD_TOKEN");
  }
  const auto found = users_.find(Sha256().Bytes(TokenOf(authorization)).Digest());
  if (found == users_.end()) return absl::UnauthenticatedError("the token is not a known one");
  return &found->second;
}

}  // namespace steelyard::server
