#include "core/io/tables/cell_rules.h"

#include <cmath>
#include <map>

#include "core/base/encoding.h"
#include "core/base/numbers.h"
#include "core/base/text.h"
#include "core/io/cell_text.h"
#include "core/io/tables/column_builder.h"

namespace steelyard {
namespace {

// Gives NA and its like the one empty label, so that they do not pass for identifiers.
void EmptyMissingLabels(std::span<const double> numbers_of_labels, Column& column) {
  std::vector<std::string> labels;
  std::vector<uint32_t> codes;
  const size_t empty =
      std::ranges::count_if(numbers_of_labels, [](double x) { return !std::isnan(x); });
  for (size_t i = 0; i < numbers_of_labels.size(); ++i) {
    const bool missing = std::isnan(numbers_of_labels[i]);
    codes.push_back(missing ? empty : labels.size());
    if (!missing) labels.push_back(std::move(column.labels[i]));
  }
  if (empty < codes.size()) labels.emplace_back();
  for (uint32_t& code : column.codes) code = codes[code];
  column.labels = std::move(labels);
}

}  // namespace

void SettleLabels(Column& column, bool declared) {
  std::vector<double> numbers(column.labels.size(), kNaN);
  for (size_t row = 0; row < column.codes.size(); ++row) {
    numbers[column.codes[row]] = column.numbers[row];
  }
  bool has_words = false;
  std::vector<double> spelled;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const std::string_view label = column.labels[i];
    if (std::isnan(numbers[i])) {
      has_words = has_words || !(IsMissingMark(label) || SpelledNumber(label));
    } else if (!std::isnan(NumberOfWord(label))) {
      has_words = true;
    } else if (!column.has_identifiers) {
      spelled.push_back(numbers[i]);
      column.has_identifiers =
          IsIdentifier(label.substr(label.starts_with('-') ? 1 : 0), std::abs(numbers[i])) ||
          (declared && label != FormatNumber(numbers[i]));
    }
  }
  if (has_words) {
    // Among names, 1.1 and 1.10 are two names.
    std::ranges::sort(spelled);
    if (std::ranges::adjacent_find(spelled) != spelled.end()) column.has_identifiers = true;
  } else if (column.has_identifiers) {
    EmptyMissingLabels(numbers, column);
  } else {
    column.codes = std::vector<uint32_t>();
    column.labels = std::vector<std::string>();
  }
}

void LabelLongIntegers(Column& column, absl::FunctionRef<std::string(size_t row)> spell) {
  if (std::ranges::none_of(column.numbers, [](double x) { return std::abs(x) >= kLongInteger; })) {
    return;
  }
  LabelSet labels;
  column.codes.reserve(column.numbers.size());
  for (size_t row = 0; row < column.numbers.size(); ++row) {
    column.codes.push_back(labels.CodeOf(std::isnan(column.numbers[row]) ? "" : spell(row)));
  }
  column.labels = std::move(labels).Finish();
  column.has_identifiers = true;
}

std::vector<Mask> FindMasks(std::span<const std::string> names) {
  constexpr std::string_view kSuffix = ".mask";
  std::map<std::string_view, size_t> places;
  for (size_t i = 0; i < names.size(); ++i) places.emplace(names[i], i);
  std::vector<Mask> masks;
  for (size_t i = 0; i < names.size(); ++i) {
    // In a column of arrays, v.mask_2 belongs to v_2.
    const size_t at = names[i].rfind(kSuffix);
    if (at == std::string::npos) continue;
    const auto values = places.find(std::string(names[i]).erase(at, kSuffix.size()));
    if (values != places.end()) masks.push_back({values->second, i});
  }
  return masks;
}

void ApplyMask(Mask mask, size_t first, size_t end, Table& table) {
  Column& column = table.columns[mask.values];
  const size_t empty = std::ranges::find(column.labels, "") - column.labels.begin();
  for (size_t row = first; row < end; ++row) {
    if (table.columns[mask.flags].numbers[row] != 1) continue;
    column.numbers[row] = kNaN;
    if (!column.has_text()) continue;
    if (empty == column.labels.size()) column.labels.emplace_back();
    column.codes[row] = empty;
  }
}

void FlagSentinels(Table& table) {
  for (Column& column : table.columns) {
    column.has_sentinels = std::ranges::any_of(
        column.numbers, [](double x) { return x == -9 || x == -99 || x == -999; });
  }
}

void FlagStrayBytes(Table& table) {
  for (Column& column : table.columns) {
    column.garbled =
        HasStrayBytes(column.name) || std::ranges::any_of(column.labels, HasStrayBytes);
  }
}

}  // namespace steelyard
