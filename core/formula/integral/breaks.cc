#include "core/formula/integral/breaks.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <span>
#include <tuple>

namespace steelyard {
namespace {

// The search takes this many even steps, and as many that are even in the logarithm.
constexpr size_t kGridSteps = 32;
// Each search can see one level deeper into tests that are nested.
constexpr int kMostSearches = 4;
// Stands for an infinite limit. Its cube is still finite.
constexpr double kFarAway = 1e100;

// Numbers the doubles in their order.
int64_t RankOf(double x) {
  const auto size = std::bit_cast<int64_t>(std::abs(x));
  return x < 0 ? -size : size;
}

double WithRank(int64_t rank) {
  const auto size = std::bit_cast<double>(std::abs(rank));
  return rank < 0 ? -size : size;
}

// The double that is `part` of `whole` of the way from one to another, by rank.
double Between(double low, double high, size_t part, size_t whole) {
  const uint64_t span = static_cast<uint64_t>(RankOf(high)) - static_cast<uint64_t>(RankOf(low));
  const uint64_t step = span / whole * part + span % whole * part / whole;
  return WithRank(static_cast<int64_t>(static_cast<uint64_t>(RankOf(low)) + step));
}

// The place that is `part` of the way between two limits. Towards an infinite one, the steps grow.
double PartWay(double low, double high, double part) {
  const auto outward = [](double from, double t) {
    return std::max(1.0, std::abs(from)) * t / ((1 - t) * (1 - t));
  };
  if (std::isfinite(high - low)) return low + part * (high - low);
  if (std::isfinite(low)) return low + outward(low, part);
  if (std::isfinite(high)) return high - outward(high, 1 - part);
  return std::copysign(outward(0, std::abs(2 * part - 1)), part - 0.5);
}

std::vector<double> SearchGrid(double low, double high) {
  const double first = std::max(WithRank(RankOf(low) + 1), -kFarAway);
  const double last = std::min(WithRank(RankOf(high) - 1), kFarAway);
  if (!(first < last)) return {};
  std::array<double, kGridSteps - 1> even{};
  std::array<double, kGridSteps + 1> by_rank{};
  for (size_t i = 0; i < even.size(); ++i)
    even[i] = std::clamp(PartWay(low, high, (i + 1.0) / kGridSteps), first, last);
  for (size_t i = 0; i < by_rank.size(); ++i) by_rank[i] = Between(first, last, i, kGridSteps);
  std::vector<double> grid(even.size() + by_rank.size());
  std::ranges::merge(even, by_rank, grid.begin());
  return grid;
}

// Narrows a change of sign down to neighbouring doubles. The secant does so at once for a straight
// line, and dividing the ranks bounds the steps for anything else.
Break Narrow(const Integrand::At& integrand, size_t number, std::array<double, 2> ends,
             std::array<double, 2> values) {
  std::vector<double> switches;
  while (RankOf(ends[0]) + 1 < RankOf(ends[1])) {
    const size_t near = std::abs(values[0]) < std::abs(values[1]) ? 0 : 1;
    const double secant =
        ends[near] - values[near] * ((ends[1] - ends[0]) / (values[1] - values[0]));
    const int64_t guess =
        RankOf(std::isfinite(secant) ? std::clamp(secant, ends[0], ends[1]) : ends[0]);
    const auto beside = [&](int64_t steps) {
      return std::clamp(WithRank(guess + steps), ends[0], ends[1]);
    };
    const auto quarter = [&](size_t part) { return Between(ends[0], ends[1], part, 4); };
    std::array<double, kLanes> places{};
    std::ranges::merge(std::array{beside(-2), beside(-1), beside(0), beside(1), beside(2)},
                       std::array{quarter(1), quarter(2), quarter(3)}, places.begin());
    integrand.EvaluateSwitches(places, switches);
    for (size_t i = 0; i < places.size() && places[i] < ends[1]; ++i) {
      const double value = switches[number * places.size() + i];
      const size_t side = (value > 0) == (values[0] > 0) ? 0 : 1;
      if (places[i] > ends[0]) std::tie(ends[side], values[side]) = std::pair(places[i], value);
    }
  }
  return {ends[0], ends[1], values[0] > 0 ? ends[1] : ends[0], number};
}

std::vector<Break> BreaksOnGrid(const Integrand::At& integrand, std::span<const double> grid) {
  std::vector<Break> breaks;
  std::vector<double> switches;
  integrand.EvaluateSwitches(grid, switches);
  for (size_t number = 0; number < integrand.switches(); ++number) {
    const double* const values = switches.data() + number * grid.size();
    for (size_t i = 1; i < grid.size(); ++i) {
      if ((values[i - 1] > 0) == (values[i] > 0)) continue;
      breaks.push_back(
          Narrow(integrand, number, {grid[i - 1], grid[i]}, {values[i - 1], values[i]}));
    }
  }
  std::ranges::sort(breaks, {}, [](const Break& one) { return std::pair(one.below, one.number); });
  const auto repeats = std::ranges::unique(breaks, {}, &Break::below);
  breaks.erase(repeats.begin(), repeats.end());
  return breaks;
}

}  // namespace

// Each break joins the grid. That of abs(m - c) then parts the two of abs(m - c) < w, however
// close.
std::vector<Break> FindBreaks(const Integrand::At& integrand, double low, double high) {
  if (integrand.switches() == 0) return {};
  std::vector<double> grid = SearchGrid(low, high);
  std::vector<Break> breaks;
  for (int search = 0; search < kMostSearches; ++search) {
    const size_t known = breaks.size();
    breaks = BreaksOnGrid(integrand, grid);
    if (breaks.size() == known) break;
    for (const Break& found : breaks) {
      for (const double place : {found.below, found.above})
        grid.insert(std::ranges::upper_bound(grid, place), place);
    }
  }
  return breaks;
}

}  // namespace steelyard
