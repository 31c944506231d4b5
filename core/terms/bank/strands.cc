#include "core/terms/bank/strands.h"

#include <algorithm>

#include "core/model/blocks.h"
#include "core/terms/bank/bank_term.h"

namespace steelyard {
namespace {

struct Strand {
  uint32_t bin = 0;
  // Its place among its bin's.
  uint32_t part = 0;
  size_t length = 0;
};

// Longest first.
std::vector<Strand> CutIntoStrands(std::span<const Bin> bins, size_t longest) {
  std::vector<Strand> strands;
  for (uint32_t bin = 0; bin < bins.size(); ++bin) {
    for (uint32_t part = 0; part * longest < bins[bin].bank; ++part) {
      strands.push_back({bin, part, std::min(longest, bins[bin].bank - part * longest)});
    }
  }
  std::ranges::stable_sort(strands, std::greater(), &Strand::length);
  return strands;
}

}  // namespace

size_t Strands::bytes() const {
  return starts.size() * sizeof(size_t) + size() * (sizeof(double) + 2 * sizeof(uint32_t));
}

Strands MakeStrands(std::span<const Bin> bins, std::span<const uint32_t> bin_of_row,
                    std::span<const uint32_t> rows, std::vector<uint32_t>& order) {
  size_t total = 0;
  for (const Bin& bin : bins) total += bin.bank;
  // The padding is under kLanes of the longest strands: 3% of the rows.
  const size_t block_rows = RowsOfABlock(total);
  const size_t longest = std::clamp<size_t>(total / 256, 1, block_rows / kLanes);
  std::vector<Strand> cut = CutIntoStrands(bins, longest);

  Strands strands;
  strands.leaders.resize(bins.size());
  std::vector<std::vector<uint32_t>> of_bin(bins.size());
  for (uint32_t i = 0; i < cut.size(); ++i) {
    (cut[i].part == 0 ? strands.leaders[cut[i].bin] : strands.followers.emplace_back()) = i;
    of_bin[cut[i].bin].push_back(i);
  }
  cut.resize(RoundUp(cut.size(), kLanes));
  strands.starts = {0};
  strands.blocks = {0};
  for (size_t i = 0; i < cut.size(); ++i) {
    strands.lengths.push_back(cut[i].length);
    strands.bins.push_back(cut[i].bin);
    if (i % kLanes != 0) continue;
    if (strands.starts.back() - strands.starts[strands.blocks.back()] >= block_rows)
      strands.blocks.push_back(i / kLanes);
    strands.starts.push_back(strands.starts.back() + cut[i].length * kLanes);
  }
  strands.blocks.push_back(cut.size() / kLanes);

  order.assign(strands.starts.back(), kPadding);
  std::vector<size_t> placed(bins.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    const uint32_t bin = bin_of_row[i];
    if (bin == kNoBin) continue;
    const size_t number = placed[bin]++;
    const size_t strand = of_bin[bin][number / longest];
    order[strands.starts[strand / kLanes] + number % longest * kLanes + strand % kLanes] = rows[i];
  }
  return strands;
}

}  // namespace steelyard
