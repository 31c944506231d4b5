#include "client/cli/text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "core/io/message_json.h"

namespace steelyard::cli {
namespace {

// In characters of UTF-8.
size_t Width(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

int Exponent(double value) { return static_cast<int>(std::floor(std::log10(std::abs(value)))); }

}  // namespace

void Print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

void Note(std::string_view line) {
  // Keeps the order where both streams go to one log.
  std::fflush(stdout);
  std::fprintf(stderr, "%.*s\n", static_cast<int>(line.size()), line.data());
}

std::string Json(const google::protobuf::Message& message) {
  return MessageJson(message, /*indented=*/false) + "\n";
}

std::string InFull(double value) {
  char text[32];
  return {text, std::to_chars(text, text + sizeof text, value).ptr};
}

std::string Decimals(double value, int decimals) {
  if (std::isnan(value)) return "-";
  const std::string text = absl::StrFormat("%.*f", decimals, value);
  const bool minus_zero = text.find_first_not_of("-0.") == std::string::npos && text[0] == '-';
  return text.substr(minus_zero ? 1 : 0);
}

std::string Digits(double value, int digits) {
  return std::isnan(value) ? "-" : absl::StrFormat("%.*g", digits, value);
}

std::string RoundedLike(double value, double error) {
  if (!std::isfinite(value) || !std::isfinite(error) || error <= 0) return Digits(value, 8);
  const int last = Exponent(error) - 1;
  const int first = Exponent(std::max(std::abs(value), error));
  if (first >= -4 && last <= 4 && first - last < 17) return Decimals(value, std::max(0, -last));
  if (value == 0) return "0";
  return absl::StrFormat("%.*e", std::clamp(Exponent(value) - last, 0, 16), value);
}

std::string Count(double count) {
  std::string text = Decimals(count, 0);
  if (!std::isfinite(count)) return text;
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string Bytes(double bytes) {
  for (const char* unit : {"B", "kB", "MB", "GB"}) {
    if (bytes < 999.5) return absl::StrFormat("%.3g %s", bytes, unit);
    bytes /= 1000;
  }
  return absl::StrFormat("%.1f TB", bytes);
}

void ForEachShown(size_t count, absl::FunctionRef<std::string_view(size_t)> name_of,
                  absl::FunctionRef<double(size_t)> concern,
                  absl::FunctionRef<void(size_t)> add_row,
                  absl::FunctionRef<void(std::string)> add_note) {
  constexpr size_t kLongTable = 100, kManyMembers = 16, kFirstShown = 3;
  const auto stem_of = [&](size_t i) { return name_of(i).substr(0, name_of(i).find('[')); };
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && stem_of(end) == stem_of(first)) ++end;
    const bool many = count > kLongTable && end - first > kManyMembers;
    const size_t rest = many ? first + kFirstShown : end;
    for (size_t i = first; i < rest; ++i) add_row(i);
    if (!many) continue;
    size_t worst = rest;
    for (size_t i = rest; i < end; ++i) worst = concern(i) > concern(worst) ? i : worst;
    add_row(worst);
    add_note(Cat("(", Count(end - rest - 1), " more)"));
  }
}

TextTable::TextTable(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    left_.push_back(heading.starts_with('<'));
    if (left_.back()) heading.erase(0, 1);
  }
  Add(std::move(headings));
}

void TextTable::Add(std::vector<std::string> row) {
  row.resize(left_.size());
  // A name from a data file must not drive the terminal.
  for (std::string& cell : row) std::ranges::replace_if(cell, absl::ascii_iscntrl, ' ');
  rows_.push_back(std::move(row));
}

std::string TextTable::Render() const {
  std::vector<size_t> widths(left_.size());
  for (size_t column = 0; column < widths.size(); ++column) {
    for (size_t row = 1; row < rows_.size(); ++row) {
      widths[column] = std::max(widths[column], Width(rows_[row][column]));
    }
    if (widths[column] > 0) widths[column] = std::max(widths[column], Width(rows_[0][column]));
  }
  std::string text;
  for (const std::vector<std::string>& row : rows_) {
    for (size_t column = 0; column < widths.size(); ++column) {
      if (widths[column] == 0) continue;
      const std::string padding(widths[column] - Width(row[column]), ' ');
      text += (left_[column] ? row[column] + padding : padding + row[column]) + "  ";
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace steelyard::cli
