#include "core/infer/ensemble/ensemble.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "core/base/random.h"

namespace steelyard {
namespace {

// Each of these moves `position`, and returns the log of the proposal's Hastings ratio.

double StretchMove(std::span<const Point> others, Random& random, std::vector<double>& position) {
  const std::vector<double>& anchor = others[random.Below(others.size())].position;
  const double root = 1 + random.Uniform();
  const double stretch = root * root / 2;
  for (size_t i = 0; i < position.size(); ++i) {
    position[i] = anchor[i] + stretch * (position[i] - anchor[i]);
  }
  return static_cast<double>(position.size() - 1) * std::log(stretch);
}

double DifferentialMove(std::span<const Point> others, Random& random,
                        std::vector<double>& position) {
  const size_t first = random.Below(others.size());
  const size_t second = (first + 1 + random.Below(others.size() - 1)) % others.size();
  // The best length for a normal density (ter Braak 2006), and now and then the whole way, which
  // can change mode.
  constexpr double kBestLength = 2.38, kWholeWayShare = 0.05;
  const double length =
      random.Uniform() < kWholeWayShare ? 1 : kBestLength / std::sqrt(2.0 * position.size());
  const double scale = length * (0.9 + 0.2 * random.Uniform());
  for (size_t i = 0; i < position.size(); ++i) {
    position[i] += scale * (others[first].position[i] - others[second].position[i]);
  }
  return 0;
}

}  // namespace

std::optional<std::vector<double>> AdvanceEnsemble(const LogDensity& density,
                                                   const EnsembleOptions& options,
                                                   const Execution& execution,
                                                   EnsembleState& state) {
  Random random(options.seed, Purpose::kSampling, options.chain, state.iteration);
  const size_t half = state.walkers.size() / 2;
  std::vector<Point> next = state.walkers;
  std::vector<double> acceptance(next.size());
  std::vector<double> log_ratios(half);
  for (const size_t first : {size_t{0}, half}) {
    const std::span<Point> moving = std::span(next).subspan(first, half);
    const std::span<const Point> others = std::span(next).subspan(half - first, half);
    for (size_t k = 0; k < half; ++k) {
      const auto move = random.Uniform() < options.stretch_share ? StretchMove : DifferentialMove;
      log_ratios[k] = move(others, random, moving[k].position);
    }
    execution.For(half, [&](size_t k) {
      moving[k].log_density = density.Evaluate(moving[k].position, {}, execution);
    });
    if (execution.stopped()) return std::nullopt;
    for (size_t k = 0; k < half; ++k) {
      const Point& before = state.walkers[first + k];
      acceptance[first + k] =
          std::min(1.0, std::exp(log_ratios[k] + moving[k].log_density - before.log_density));
      if (random.Uniform() >= acceptance[first + k]) moving[k] = before;
    }
  }
  for (Point& walker : next) options.jumps.Move(density, random, execution, walker);
  if (execution.stopped()) return std::nullopt;
  state = {state.iteration + 1, std::move(next)};
  return acceptance;
}

}  // namespace steelyard
