#include "core/analysis/checks/modes.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/median.h"
#include "core/base/status.h"

namespace steelyard {
namespace {

// Chains in different modes have a far larger R-hat than this.
constexpr double kLeastRHatOfModes = 1.05;
// One chain has settled if its halves agree this well, and hold this many effective draws.
constexpr double kMostSettledRHat = 1.1, kLeastSettledEss = 30;
// Two chains are apart if their means are this many times the sum of their sds apart.
constexpr double kSdsApart = 2;
// A walker is stuck if it moves this part as often as the rest, or if its best log-posterior is
// this far below their typical one. In fewer draws, chance could do that.
constexpr double kLeastMoveRate = 0.05, kMostLag = 1;
constexpr size_t kLeastWalkerDraws = 100;

struct Settled {
  size_t chain;
  double mean;
  double sd;
};
using Mode = std::vector<Settled>;

// The chains, grouped by where they lie in one column. Empty if one of them is still drifting.
std::vector<Mode> GroupChains(std::span<const double> values, const ChainShape& shape) {
  const Diagnostician alone({1, shape.draws, shape.walkers});
  std::vector<Settled> chains;
  for (size_t chain = 0; chain < shape.chains; ++chain) {
    const Diagnostics own =
        alone.Diagnose(values.subspan(chain * shape.per_chain(), shape.per_chain()));
    if (!(own.r_hat < kMostSettledRHat && own.ess_bulk > kLeastSettledEss)) return {};
    chains.push_back({chain, own.mean, own.sd});
  }
  std::ranges::stable_sort(chains, {}, &Settled::mean);
  std::vector<Mode> modes;
  for (size_t i = 0; i < chains.size(); ++i) {
    if (i == 0 ||
        chains[i].mean - chains[i - 1].mean > kSdsApart * (chains[i].sd + chains[i - 1].sd)) {
      modes.emplace_back();
    }
    modes.back().push_back(chains[i]);
  }
  return modes;
}

std::string DescribeMode(Mode mode, std::span<const double> heights, size_t per_chain) {
  constexpr size_t kChainsShown = 8;
  std::ranges::sort(mode, {}, &Settled::chain);
  std::vector<std::string> numbers;
  double mean = 0;
  double height = 0;
  for (const Settled& own : mode) {
    if (numbers.size() < kChainsShown) numbers.push_back(Cat(own.chain + 1));
    mean += own.mean / mode.size();
    if (heights.empty()) continue;
    const auto first = heights.begin() + own.chain * per_chain;
    height += std::accumulate(first, first + per_chain, 0.0) / (per_chain * mode.size());
  }
  return Cat("near ", mean, " in chain", mode.size() > 1 ? "s " : " ", absl::StrJoin(numbers, ", "),
             mode.size() > kChainsShown ? ", ..." : "",
             heights.empty() ? "" : absl::StrFormat(" (mean log-posterior %.1f)", height));
}

}  // namespace

std::string DescribeModes(const DrawTable& draws, const v1::FitSummary& summary) {
  constexpr size_t kModesShown = 4;
  const ChainShape shape = draws.shape();
  // The summary may also have entries that the draws lack.
  size_t next_column = draws.statistics;
  for (int index = 0; index < summary.parameters_size() && next_column < draws.columns.size();
       ++index) {
    if (summary.parameters(index).name() != draws.columns[next_column]) continue;
    const size_t column = next_column++;
    if (!(summary.parameters(index).r_hat() > kLeastRHatOfModes)) continue;
    const std::vector<Mode> modes = GroupChains(draws.Gather(column), shape);
    if (modes.size() < 2) continue;
    const std::vector<double> heights = draws.Statistic("lp__");
    std::vector<std::string> parts;
    for (size_t i = 0; i < std::min(kModesShown, modes.size()); ++i) {
      parts.push_back(DescribeMode(modes[i], heights, shape.per_chain()));
    }
    return Cat("The chains settled in ", modes.size(),
               " different modes: ", summary.parameters(index).name(), " is ",
               absl::StrJoin(parts, "; "),
               ". The summary mixes them in proportions that mean nothing, and more draws will "
               "not help. Keep one mode with `min` and `max`, or fit each apart.");
  }
  return "";
}

std::string DescribeStuckWalkers(const DrawTable& draws) {
  const ChainShape shape = draws.shape();
  const std::vector<double> heights = draws.Statistic("lp__");
  if (heights.empty() || shape.draws < kLeastWalkerDraws) return "";
  if (!std::ranges::all_of(heights, [](double height) { return std::isfinite(height); })) return "";
  const std::vector<double> first_parameter = draws.Gather(draws.statistics);
  std::vector<double> moves(shape.chains * shape.walkers);
  std::vector<double> highest(moves.size(), -kInfinity);
  for (size_t row = 0; row < heights.size(); ++row) {
    const size_t walker = row / shape.per_chain() * shape.walkers + row % shape.walkers;
    highest[walker] = std::max(highest[walker], heights[row]);
    if (row % shape.per_chain() < shape.walkers) continue;
    moves[walker] += first_parameter[row] != first_parameter[row - shape.walkers] ? 1 : 0;
  }
  const double typical_height = Median(heights);
  const double typical_moves = Median(moves);
  std::vector<size_t> stuck;
  for (size_t walker = 0; walker < moves.size(); ++walker) {
    if (moves[walker] < kLeastMoveRate * typical_moves ||
        highest[walker] < typical_height - kMostLag) {
      stuck.push_back(walker);
    }
  }
  if (stuck.empty()) return "";
  return Cat(stuck.size(), " of ", moves.size(), " walkers are stuck, such as walker ",
             stuck.front() % shape.walkers + 1, " of ensemble ", stuck.front() / shape.walkers + 1,
             ": they hardly move, or stay far below the rest. Use a longer warm-up, a `start` "
             "near the main peak, or NUTS.");
}

}  // namespace steelyard
