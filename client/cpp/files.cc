#include "client/cpp/files.h"

#include <glob.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <locale>
#include <memory>
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "core/base/status.h"

namespace steelyard::client {

namespace fs = std::filesystem;

namespace {

// Such a file travels in one message, of at most 4 MiB.
constexpr size_t kSmallFileBytes = 4'000'000;

absl::Status Unreadable(const fs::path& path, int error) {
  return BadInput("cannot read ", path.string(), ": ", std::strerror(error));
}

std::vector<std::string> Glob(const fs::path& folder, const std::string& pattern) {
  const fs::path literal = absl::StrReplaceAll(
      folder.string(), {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}});
  glob_t found = {};
  glob((literal / pattern).c_str(), GLOB_NOSORT, nullptr, &found);
  std::vector<std::string> matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  std::ranges::sort(matches);
  return matches;
}

// The last `depth` parts of a path.
std::string Tail(const fs::path& path, size_t depth) {
  const std::vector<fs::path> parts(path.begin(), path.end());
  fs::path tail;
  for (size_t i = parts.size() - std::min(depth, parts.size()); i < parts.size(); ++i) {
    tail /= parts[i];
  }
  return tail.string();
}

}  // namespace

absl::Status RequireUtf8(const std::string& name) {
  const std::u8string bytes(name.begin(), name.end());
  std::mbstate_t state = {};
  const size_t valid =
      std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic())
          .length(state, bytes.data(), bytes.data() + bytes.size(), bytes.size());
  if (valid == bytes.size()) return absl::OkStatus();
  return BadInput("'", absl::CHexEscape(name), "' is not UTF-8");
}

absl::Status ReadPieces(const fs::path& path, const std::function<bool(std::string_view)>& take) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) return Unreadable(path, errno);
  const auto buffer = std::make_unique_for_overwrite<char[]>(kPieceBytes);
  while (true) {
    const size_t count = std::fread(buffer.get(), 1, kPieceBytes, file.get());
    if (std::ferror(file.get())) return Unreadable(path, errno);
    if (!take({buffer.get(), count}) || count < kPieceBytes) return absl::OkStatus();
  }
}

absl::StatusOr<std::string> ReadSmallFile(const fs::path& path) {
  std::string text;
  RETURN_IF_ERROR(ReadPieces(
      path, [&](std::string_view piece) { return text.append(piece).size() <= kSmallFileBytes; }));
  if (text.size() > kSmallFileBytes) {
    return BadInput(path.string(), " is over 4 MB, more than any model file: is it a table?");
  }
  return text;
}

absl::StatusOr<std::vector<fs::path>> FindFiles(const fs::path& folder,
                                                const std::string& pattern) {
  if (const char* home = std::getenv("HOME"); home && pattern.starts_with("~/")) {
    return FindFiles(home, pattern.substr(2));
  }
  const fs::path path = folder / pattern;
  std::error_code error;
  if (fs::exists(fs::status(path, error))) return std::vector{path};
  if (pattern.find_first_of("*?[") == std::string::npos) return Unreadable(path, error.value());
  const std::vector<std::string> matches = Glob(folder, pattern);
  if (matches.empty()) return BadInput("no file matches ", path.string());
  return std::vector<fs::path>(matches.begin(), matches.end());
}

std::vector<fs::path> FilesOfChain(const fs::path& path) {
  if (path.extension() != ".txt") return {path};
  // As in root.txt, root_1.txt or root.1.txt.
  const std::string stem = path.stem();
  const size_t mark = stem.find_last_not_of("0123456789");
  const bool numbered = mark < stem.size() - 1 && (stem[mark] == '_' || stem[mark] == '.');
  for (const std::string& root : {stem, numbered ? stem.substr(0, mark) : stem}) {
    const fs::path names = path.parent_path() / (root + ".paramnames");
    if (std::error_code error; fs::exists(names, error)) return {path, names};
  }
  return {path};
}

absl::StatusOr<std::vector<std::string>> DistinctNames(const std::vector<fs::path>& paths) {
  std::set<fs::path> seen;
  std::vector<fs::path> whole;
  for (const fs::path& path : paths) {
    std::error_code error;
    whole.push_back(fs::absolute(path, error).lexically_normal());
    if (!seen.insert(whole.back()).second) {
      return BadInput(path.string(), " is named twice, so its rows would count twice");
    }
  }
  for (size_t depth = 1;; ++depth) {
    std::vector<std::string> names;
    names.reserve(whole.size());
    for (const fs::path& path : whole) names.push_back(Tail(path, depth));
    if (std::set(names.begin(), names.end()).size() == names.size()) return names;
  }
}

}  // namespace steelyard::client
