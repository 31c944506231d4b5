#include "core/terms/bank/checks/interleaving.h"

#include <algorithm>
#include <cmath>

#include "core/terms/bank/binning.h"

namespace steelyard {

Interleaving::Interleaving(std::vector<double> data) {
  // Few enough marks to stay in the cache. The outermost data are all marked, as gaps are likeliest
  // there.
  constexpr size_t kOutermostMarks = 128;
  constexpr size_t kInnerMarks = 700;
  std::erase_if(data, [](double value) { return !std::isfinite(value); });
  std::ranges::sort(data);
  const size_t stride = data.size() / kInnerMarks + 1;
  edges_ = {-kInfinity};
  slots_.emplace_back();
  for (size_t i = 0, end = 0; i < data.size(); i = end) {
    while (end < data.size() && data[end] == data[i]) ++end;
    const bool outermost = i < kOutermostMarks || end + kOutermostMarks > data.size();
    if (!outermost && slots_.back().data + (end - i) < stride) {
      slots_.back().data += end - i;
      continue;
    }
    edges_.push_back(data[i]);
    slots_.insert(slots_.end(), {{.data = end - i}, {}});
  }
  edges_.push_back(kInfinity);
}

void Interleaving::Add(double value, double count) {
  if (!std::isfinite(value)) return;
  const size_t bin = FindBin(edges_, value);
  Slot& slot = slots_[2 * bin - (value == edges_[bin] ? 1 : 0)];
  ++slot.rows;
  slot.heaviest = std::max(slot.heaviest, std::abs(count));
}

// Where the model fits badly, the data beside the rows say more than their weights do.
double Interleaving::ChanceOfADatum(ptrdiff_t first, ptrdiff_t step) const {
  // The heaviest of this many rows is seldom lighter than a typical one, however weights scatter.
  constexpr size_t kNeighbours = 20;
  Slot near;
  for (ptrdiff_t i = first; i >= 0 && i < std::ssize(slots_) && near.rows < kNeighbours;
       i += step) {
    near.data += slots_[i].data;
    near.rows += slots_[i].rows;
    near.heaviest = std::max(near.heaviest, slots_[i].heaviest);
  }
  const double count = std::max(near.heaviest, static_cast<double>(near.data) / near.rows);
  return count / (1 + count);
}

// Data that tie only because they were rounded are one piece of evidence, not many.
std::pair<size_t, size_t> Interleaving::CountData(size_t first, size_t last, bool discrete) const {
  size_t data = 0;
  for (size_t i = first; i < last; ++i) data += slots_[i].data;
  return {data, discrete ? data : last / 2 - first / 2};
}

bool Interleaving::IsDiscrete() const {
  ptrdiff_t on_marks_less_between = 0;
  for (size_t i = 0; i < slots_.size(); ++i)
    on_marks_less_between += (i % 2 == 1 ? 1 : -1) * static_cast<ptrdiff_t>(slots_[i].rows);
  return on_marks_less_between > 0;
}

Interleaving::Gap Interleaving::Outer() const {
  size_t first = 0;
  size_t last = slots_.size();
  while (first < last && slots_[first].rows == 0) ++first;
  while (first < last && slots_[last - 1].rows == 0) --last;
  if (first == last) return {};
  const bool discrete = IsDiscrete();
  const auto [below, evidence_below] = CountData(0, first, discrete);
  const auto [above, evidence_above] = CountData(last, slots_.size(), discrete);
  // They could have been shared between the two ends in any way.
  const double chance = (evidence_below + evidence_above + 1) *
                        std::pow(ChanceOfADatum(first, 1), evidence_below) *
                        std::pow(ChanceOfADatum(last - 1, -1), evidence_above);
  return {.outer = true,
          .low = edges_[first / 2],
          .high = MarkOf(last),
          .data = below + above,
          .chance = std::min(chance, 1.0)};
}

Interleaving::Gap Interleaving::Inner() const {
  const bool discrete = IsDiscrete();
  const size_t marks = edges_.size() - 2;
  Gap least_likely;
  // Past the latest slot with rows, or 0 before the first.
  size_t first = 0;
  for (size_t last = 0; last < slots_.size(); ++last) {
    if (slots_[last].rows == 0) continue;
    const auto [data, evidence] = CountData(first, last, discrete);
    if (first > 0 && evidence > 1) {
      const double of_one = std::max(ChanceOfADatum(first - 1, -1), ChanceOfADatum(last, 1));
      // A run could begin at any mark, and then has its first datum for certain.
      const double chance = marks * std::pow(of_one, evidence - 1);
      if (chance < least_likely.chance)
        least_likely = {false, MarkOf(first), edges_[last / 2], data, chance};
    }
    first = last + 1;
  }
  return least_likely;
}

}  // namespace steelyard
