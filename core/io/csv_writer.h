// Writes rows of numbers and text to a sink, a piece at a time.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/io/file_sink.h"

namespace steelyard {

class CsvWriter {
 public:
  CsvWriter(std::string name, const FileSink& sink, char separator = ',')
      : name_(std::move(name)), sink_(sink), separator_(separator) {}

  // A whole line behind `# `.
  void Comment(std::string_view text);

  // In the fewest digits that read back as the same bits.
  void Numbers(std::span<const double> values);
  void Number(double value) { Numbers({&value, 1}); }
  // Quoted and guarded as far as it must be to stay one cell of text.
  void Text(std::string_view text);

  absl::Status EndRow();
  absl::Status Finish() { return Send(); }

 private:
  absl::Status Send();

  std::string name_;
  const FileSink& sink_;
  char separator_;
  // Within a row, it ends in a separator.
  std::string buffer_;
};

}  // namespace steelyard
