#include "core/io/csv_writer.h"

#include <charconv>
#include <cmath>

#include "absl/strings/str_replace.h"
#include "core/base/numbers.h"
#include "core/io/cell_text.h"

namespace steelyard {

void CsvWriter::Comment(std::string_view text) {
  buffer_ += Cat("# ", absl::StrReplaceAll(ToAbsl(text), {{"\n", " "}, {"\r", " "}}), "\n");
}

void CsvWriter::Numbers(std::span<const double> values) {
  // As in -1.2345678901234567e-308, and a separator.
  constexpr size_t kLongestNumber = 25;
  const size_t start = buffer_.size();
  buffer_.resize(start + values.size() * kLongestNumber);
  char* next = buffer_.data() + start;
  for (const double value : values) {
    // The sign of a NaN means nothing, and R cannot read it.
    next = std::to_chars(next, next + kLongestNumber, std::isnan(value) ? kNaN : value).ptr;
    *next++ = separator_;
  }
  buffer_.resize(next - buffer_.data());
}

void CsvWriter::Text(std::string_view text) {
  const std::string cell = SpelledNumber(text) ? std::string(text) : GuardFormula(text);
  if (cell.empty() || cell.find_first_of("\",;|#` \t\r\n") != std::string::npos) {
    buffer_ += Cat("\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\"");
  } else {
    buffer_ += cell;
  }
  buffer_ += separator_;
}

absl::Status CsvWriter::EndRow() {
  if (buffer_.ends_with(separator_)) buffer_.pop_back();
  buffer_ += '\n';
  return buffer_.size() < kLargestFilePiece / 2 ? absl::OkStatus() : Send();
}

absl::Status CsvWriter::Send() {
  absl::Status status = WriteBytes(name_, buffer_, sink_);
  buffer_.clear();
  return status;
}

}  // namespace steelyard
