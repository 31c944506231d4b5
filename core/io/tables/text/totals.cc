#include "core/io/tables/text/totals.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "core/base/text.h"

namespace steelyard {
namespace {

bool NamesATotal(const std::string& label) {
  constexpr std::array<std::string_view, 6> kWords = {"total", "totals", "grand total",
                                                      "sum",   "mean",   "average"};
  const std::string word = absl::AsciiStrToLower(label.substr(0, label.find(':')));
  return std::ranges::find(kWords, word) != kWords.end();
}

// A spreadsheet may show a total to only three digits.
constexpr double kTotalTolerance = 5e-3;

bool EndsInTotal(std::span<const double> numbers) {
  double sum = 0;
  double count = 0;
  for (const double number : numbers.first(numbers.size() - 1)) {
    if (std::isnan(number)) continue;
    sum += number;
    ++count;
  }
  const auto is_last = [&](double x) {
    return std::abs(x - numbers.back()) < kTotalTolerance * std::abs(x);
  };
  return count > 1 && (is_last(sum) || is_last(sum / count));
}

absl::Status RefuseTotalsOfFile(const Table& table, size_t first, size_t end) {
  const auto marked = std::ranges::find_if(table.columns, [&](const Column& column) {
    return column.has_text() && NamesATotal(column.Cell(end - 1));
  });
  if (marked == table.columns.end()) return absl::OkStatus();
  for (const Column& column : table.columns) {
    if (!EndsInTotal(std::span(column.numbers).subspan(first, end - first))) continue;
    return BadInput(
        table.Locate(end - 1), ": the row ", Quoted(marked->Cell(end - 1)), " sums up the column ",
        Quoted(column.name),
        ", so it is no measurement; delete it, or put # before it. If it is one, move it up");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RefuseTotals(const Table& table) {
  size_t first = 0;
  for (size_t i = 0; i < table.origins.size(); ++i) {
    const bool last = i + 1 == table.origins.size();
    if (!last && table.origins[i + 1].file == table.origins[i].file) continue;
    const size_t end = last ? table.rows() : table.origins[i + 1].first_row;
    RETURN_IF_ERROR(RefuseTotalsOfFile(table, first, end));
    first = end;
  }
  return absl::OkStatus();
}

}  // namespace steelyard
