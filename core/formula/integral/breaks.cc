#include "core/formula/integral/breaks.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <tuple>

namespace steelyard {
namespace {

// The search looks at this many places that are evenly spaced, and as many that are evenly spaced
// in their logarithms.
constexpr size_t kGridPlaces = 32;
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

std::vector<double> SearchGrid(double low, double high) {
  const double first = std::max(WithRank(RankOf(low) + 1), -kFarAway);
  const double last = std::min(WithRank(RankOf(high) - 1), kFarAway);
  if (!(first < last)) return {};
  std::vector<double> grid = {first, last};
  for (size_t i = 1; i < kGridPlaces; ++i) {
    const double part = static_cast<double>(i) / kGridPlaces;
    // Towards an infinite limit, the steps grow.
    const auto outward = [](double from, double t) {
      return std::max(1.0, std::abs(from)) * t / ((1 - t) * (1 - t));
    };
    grid.push_back(std::isfinite(high - low) ? low + part * (high - low)
                   : std::isfinite(low)      ? low + outward(low, part)
                   : std::isfinite(high)
                       ? high - outward(high, part)
                       : std::copysign(outward(0, std::abs(2 * part - 1)), part - 0.5));
    grid.back() = std::clamp(grid.back(), first, last);
    grid.push_back(Between(first, last, i, kGridPlaces));
  }
  std::ranges::sort(grid);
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
    std::array<double, kLanes> places{};
    for (size_t i = 0; i < places.size(); ++i) {
      places[i] = i < 5
                      ? std::clamp(WithRank(guess + static_cast<int64_t>(i) - 2), ends[0], ends[1])
                      : Between(ends[0], ends[1], i - 4, 4);
    }
    std::ranges::sort(places);
    integrand.EvaluateSwitches(places, switches);
    for (size_t i = 0; i < places.size() && places[i] < ends[1]; ++i) {
      const double value = switches[number * places.size() + i];
      const size_t side = places[i] == ends[0] || (value > 0) == (values[0] > 0) ? 0 : 1;
      if (places[i] > ends[0]) std::tie(ends[side], values[side]) = std::pair(places[i], value);
    }
  }
  return {ends[0], ends[1], values[0] > 0 ? ends[1] : ends[0], number};
}

}  // namespace

std::vector<Break> FindBreaks(const Integrand::At& integrand, double low, double high) {
  std::vector<Break> breaks;
  if (integrand.switches() == 0) return breaks;
  const std::vector<double> grid = SearchGrid(low, high);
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

}  // namespace steelyard
