// Printing: numbers with the digits that they deserve, aligned tables, and JSON.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "google/protobuf/message.h"

namespace steelyard::cli {

// To standard output, as it is.
void Print(std::string_view text);
// A line to standard error.
void Note(std::string_view line);

// One line of protobuf's JSON, with the schema's field names, default values, and sorted maps.
std::string Json(const google::protobuf::Message& message);

// The shortest text that reads back as the same double.
std::string InFull(double value);
// These print NaN as "-".
std::string Decimals(double value, int decimals);
std::string Digits(double value, int digits);
// Rounded where `error` has its second significant digit: 0.29441 with 0.00553 is "0.2944".
std::string RoundedLike(double value, double error);
// As in "1,500,000" and "1.5 MB".
std::string Count(double count);
std::string Bytes(double bytes);

// Which rows a table of parameters shows, if it would be long: of a `by` with many members, the
// first few and the one with the greatest `concern`. Calls add_row(index) for those, and then
// add_note(text) for the rest.
void ForEachShown(size_t count, absl::FunctionRef<std::string_view(size_t)> name_of,
                  absl::FunctionRef<double(size_t)> concern,
                  absl::FunctionRef<void(size_t)> add_row,
                  absl::FunctionRef<void(std::string)> add_note);

class TextTable {
 public:
  // A heading that starts with '<' aligns its column on the left.
  explicit TextTable(std::vector<std::string> headings);
  void Add(std::vector<std::string> row);
  // Leaves out the columns in which every cell is empty.
  std::string Render() const;

 private:
  std::vector<bool> left_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace steelyard::cli
