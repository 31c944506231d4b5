#include "core/io/tables/column_builder.h"

#include <cmath>

#include "core/base/buffer.h"
#include "core/base/text.h"
#include "core/io/cell_text.h"
#include "core/io/tables/cell_rules.h"

namespace steelyard {

absl::Status CheckTableBytes(std::string_view file, double bytes, const TableLimits& limits) {
  if (bytes <= static_cast<double>(limits.bytes)) return absl::OkStatus();
  return OverLimit(file, ": the table needs more than the ",
                   FormatBytes(static_cast<double>(limits.bytes)), " that one may hold");
}

void AllocateNumbers(std::vector<double>& numbers, size_t rows) {
  ReserveLarge(numbers, rows);
  numbers.resize(rows);
}

uint32_t LabelSet::CodeOf(const std::string& label) {
  const auto [entry, added] = codes_.try_emplace(label, codes_.size());
  if (added) bytes_ += sizeof(std::string) + entry->first.size();
  return entry->second;
}

std::vector<std::string> LabelSet::Finish() && {
  std::vector<std::string> labels(codes_.size());
  for (auto entry = codes_.begin(); entry != codes_.end();) {
    auto node = codes_.extract(entry++);
    labels[node.mapped()] = std::move(node.key());
  }
  return labels;
}

size_t ColumnBuilder::bytes() const {
  return column_.numbers.size() * sizeof(double) + column_.codes.size() * sizeof(uint32_t) +
         labels_.bytes();
}

void ColumnBuilder::AddNumbers(std::span<const double> numbers) {
  column_.numbers.insert(column_.numbers.end(), numbers.begin(), numbers.end());
  if (!labels_.empty()) LabelNumbers();
}

void ColumnBuilder::AddText(std::string_view text) {
  LabelNumbers();
  has_declared_text_ = true;
  const std::optional<double> number = SpelledNumber(text);
  has_text_ = has_text_ || (!number && !IsMissingMark(text));
  column_.numbers.push_back(number ? *number : NumberOfWord(text));
  column_.codes.push_back(labels_.CodeOf(ValidUtf8(text)));
}

void ColumnBuilder::Append(const Column& other) {
  column_.has_identifiers = column_.has_identifiers || other.has_identifiers;
  column_.has_sentinels = column_.has_sentinels || other.has_sentinels;
  if (other.has_text()) {
    LabelNumbers();
    has_text_ = true;
    std::vector<uint32_t> codes;
    codes.reserve(other.labels.size());
    for (const std::string& label : other.labels) codes.push_back(labels_.CodeOf(label));
    for (const uint32_t code : other.codes) column_.codes.push_back(codes[code]);
  }
  AddNumbers(other.numbers);
}

void ColumnBuilder::LabelNumbers() {
  for (const double number : std::span(column_.numbers).subspan(column_.codes.size())) {
    column_.codes.push_back(labels_.CodeOf(std::isnan(number) ? "" : FormatNumber(number)));
  }
}

Column ColumnBuilder::Finish(Edition edition) && {
  if (has_declared_text_ && edition != Edition::kFirst) {
    column_.labels = std::move(labels_).Finish();
    SettleLabels(column_, /*declared=*/true);
  } else if (has_text_) {
    column_.labels = std::move(labels_).Finish();
  } else {
    column_.codes = std::vector<uint32_t>();
  }
  return std::move(column_);
}

}  // namespace steelyard
