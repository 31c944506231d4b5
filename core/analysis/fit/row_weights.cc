#include "core/analysis/fit/row_weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/text.h"

namespace steelyard {

const Column* FindWeights(const Table& chain) {
  return chain.Find("lp__") == nullptr ? chain.Find("weight") : nullptr;
}

bool HasMinusLogPosterior(const Table& chain) { return chain.Find("minuslogpost") != nullptr; }

absl::Status CheckWeights(const Table& chain, const Column& weights) {
  const auto bad =
      std::ranges::find_if(weights.numbers, [](double w) { return !std::isfinite(w) || w < 0; });
  if (bad != weights.numbers.end()) {
    const size_t row = bad - weights.numbers.begin();
    return BadInput(chain.Locate(row), ": the `weight` is ", Quoted(weights.Cell(row)),
                    ", but must be a finite number and not negative");
  }
  if (std::ranges::any_of(weights.numbers, [](double w) { return w > 0; })) return absl::OkStatus();
  return BadInput("no draw has a positive `weight`");
}

std::optional<double> CountRepeats(std::span<const double> weights) {
  if (std::ranges::any_of(weights, [](double w) { return w != std::floor(w); }))
    return std::nullopt;
  return std::accumulate(weights.begin(), weights.end(), 0.0);
}

std::vector<uint32_t> Resample(std::span<const double> weights, size_t count) {
  const double step = std::accumulate(weights.begin(), weights.end(), 0.0) / count;
  std::vector<uint32_t> rows;
  double below = 0;
  for (size_t row = 0; row < weights.size(); ++row) {
    below += weights[row];
    while (rows.size() < count && (rows.size() + 0.5) * step <= below) rows.push_back(row);
  }
  return rows;
}

}  // namespace steelyard
