#include "core/io/tables/arrays/npz.h"

#include <zip.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/base/text.h"

namespace steelyard {
namespace {

constexpr std::string_view kNpySuffix = ".npy";

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

absl::Status DamagedNpz() { return BadInput("the .npz file is damaged or cut short"); }

absl::StatusOr<size_t> FindArray(zip_t* archive, const std::string& key) {
  constexpr size_t kMostListed = 20;
  std::vector<std::string> keys;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    const char* name = zip_get_name(archive, i, 0);
    if (name == nullptr) return DamagedNpz();
    std::string& known = keys.emplace_back(name);
    if (known.ends_with(kNpySuffix)) known.resize(known.size() - kNpySuffix.size());
    if (known == key) return i;
  }
  if (key.empty() && keys.size() == 1) return 0;
  keys.resize(std::min(keys.size(), kMostListed));
  std::ranges::transform(keys, keys.begin(), Quoted);
  return BadInput(key.empty() ? "needs a `key`" : Cat("has no array ", Quoted(key)),
                  "; its arrays are ", absl::StrJoin(keys, ", "));
}

}  // namespace

// The name of the first member follows a header of 30 bytes, which holds its length.
bool IsNpz(std::string_view bytes) {
  if (bytes.size() < 30 || !bytes.starts_with("PK\x03\x04")) return false;
  const size_t length = static_cast<uint8_t>(bytes[26]) | static_cast<uint8_t>(bytes[27]) << 8;
  return bytes.substr(30, length).ends_with(kNpySuffix);
}

absl::StatusOr<std::string> ArrayOfNpz(std::string_view bytes, const std::string& key,
                                       size_t most_bytes) {
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
  const Archive archive(zip_open_from_source(source, ZIP_RDONLY, nullptr), zip_discard);
  if (archive == nullptr) {
    zip_source_free(source);  // Only an archive that opens takes it over.
    return DamagedNpz();
  }
  ASSIGN_OR_RETURN(const size_t index, FindArray(archive.get(), key));
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive.get(), index, 0), zip_fclose);
  zip_stat_t about;
  if (file == nullptr || zip_stat_index(archive.get(), index, 0, &about) != 0) return DamagedNpz();
  if (about.size > most_bytes) {
    return OverLimit("unpacks to more than the ", FormatBytes(most_bytes), " that it may hold");
  }
  // The stated size may be false, so memory grows only as bytes arrive. The last read, which
  // returns no bytes, tests the checksum.
  std::string content;
  std::string piece(size_t{256} << 10, '\0');
  while (const zip_int64_t count = zip_fread(file.get(), piece.data(), piece.size())) {
    if (count < 0 || content.size() + count > about.size) return DamagedNpz();
    content.append(piece, 0, count);
  }
  return content;
}

}  // namespace steelyard
