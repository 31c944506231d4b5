#include "core/io/tables/decode.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <memory>

#include "core/base/text.h"

namespace steelyard {
namespace {

struct ForeignFormat {
  std::string_view start;
  std::string_view advice;
};

constexpr std::array<ForeignFormat, 9> kForeignFormats = {{
    {"\xFF\xFE", "is UTF-16 text; save it as UTF-8"},
    {"\xFE\xFF", "is UTF-16 text; save it as UTF-8"},
    {"PK\x03\x04", "is a zip archive, such as .xlsx; unpack it, or save the table as CSV"},
    {"\xD0\xCF\x11\xE0", "is an Excel workbook; save the sheet as CSV"},
    {"\x89HDF", "is HDF5; save the table as CSV, FITS or .npy, or pass it from Python"},
    {"PAR1\x15", "is Parquet; save the table as CSV, FITS or .npy, or pass it from Python"},
    {"BZh91AY", "is compressed with bzip2; unpack it, or use gzip"},
    {"\xFD\x37zXZ", "is compressed with xz; unpack it, or use gzip"},
    {"\x28\xB5\x2F\xFD", "is compressed with zstd; unpack it, or use gzip"},
}};

// A gzip file ends with the size of its last member, modulo 2^32.
size_t LikelySize(std::string_view gzip) {
  constexpr size_t kBestDeflateRatio = 1032;
  uint32_t size = 0;
  if (gzip.size() >= sizeof(size)) std::memcpy(&size, gzip.end() - sizeof(size), sizeof(size));
  return std::min<size_t>(size, gzip.size() * kBestDeflateRatio);
}

}  // namespace

bool IsGzip(std::string_view bytes) { return bytes.starts_with("\x1F\x8B"); }

absl::StatusOr<std::string> Gunzip(std::string_view bytes, size_t most_bytes,
                                   const Execution& execution) {
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  constexpr size_t kStep = size_t{256} << 10;
  z_stream stream = {};
  if (inflateInit2(&stream, kGzipWindow) != Z_OK) return OverLimit("no memory to decompress it");
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> end_stream(&stream, inflateEnd);
  std::string content;
  content.reserve(std::min(LikelySize(bytes), most_bytes));
  std::string piece(kStep, '\0');
  while (!execution.stopped()) {
    const size_t offered = std::min(bytes.size(), kStep);
    stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = kStep;
    const int result = inflate(&stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END) {
      return BadInput("the gzip data are ", result == Z_BUF_ERROR ? "cut short" : "damaged");
    }
    bytes.remove_prefix(offered - stream.avail_in);
    if (content.size() + kStep - stream.avail_out > most_bytes) {
      return OverLimit("unpacks to more than the ", FormatBytes(most_bytes), " that it may hold");
    }
    content.append(piece, 0, kStep - stream.avail_out);
    if (result != Z_STREAM_END) continue;
    if (bytes.find_first_not_of('\0') == std::string_view::npos) return content;
    inflateReset(&stream);
  }
  return execution.status();
}

absl::StatusOr<std::string_view> PlainText(std::string_view bytes, std::string& storage) {
  for (const ForeignFormat& format : kForeignFormats) {
    if (bytes.starts_with(format.start)) return BadInput("this file ", format.advice);
  }
  // Binary data show a zero byte long before this, so a large file need not be searched.
  constexpr size_t kSniffedBytes = size_t{1} << 20;
  const std::string_view top = bytes.substr(0, kSniffedBytes);
  if (top.find('\0') != std::string_view::npos) {
    return BadInput("this file is binary, and not in a format that Steelyard reads");
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());

  // Excel for Mac ends lines with a carriage return alone.
  const size_t line_end =
      bytes.find_first_not_of('\r', bytes.substr(0, bytes.find('\n')).find('\r'));
  if (line_end == std::string_view::npos || bytes[line_end] == '\n') return bytes;
  std::string text(bytes);
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] != '\n') text[i] = '\n';
  }
  storage = std::move(text);
  return storage;
}

}  // namespace steelyard
