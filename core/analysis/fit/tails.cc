#include "core/analysis/fit/tails.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "core/base/median.h"
#include "core/infer/evidence/ridge.h"

namespace steelyard {
namespace {

// A far tail begins this many times as far from the median as the 5% or 95% quantile lies. A
// normal has 2e-5 there, and an exponential 1.6e-3.
constexpr double kFarTailRatio = 2.5;
// Sound chains enter it this often, or this part as often as independent draws would.
constexpr double kEnoughEntries = 10, kLeastEntryRate = 0.5;
// Chains that stuck there, or never went far in, are off in its share by over this factor.
constexpr double kMostShareFactor = 2;
// A ridge this far below the peak, in the log, holds about 1e-4 of the probability in each sd.
constexpr double kDeepestRidge = 9;
// A thin tail needs steps this many times shorter than the bulk does. The mouth of a funnel, which
// NUTS crosses slowly but surely, has under 2.
constexpr double kLeastNarrowing = 2.5;
// Each component slows the proposal, and a curved tail is found again for each of its parameters.
constexpr size_t kMostRidgeComponents = 12;

double FarBeyond(double median, double quantile) {
  return std::lerp(median, quantile, kFarTailRatio);
}

// How many times shorter a step must be there than in the bulk, as a root mean square over the
// bulk's axes.
double Narrowing(const Metric& there, const Metric& bulk) {
  const std::vector<double> origin(bulk.size());
  std::vector<double> axis(bulk.size());
  double sum = 0;
  for (size_t k = 0; k < axis.size(); ++k) {
    for (size_t i = 0; i < axis.size(); ++i) axis[i] = bulk.at(i, k);
    sum += there.SquaredDistance(axis, origin);
  }
  return std::sqrt(sum / axis.size());
}

void CountVisits(const DrawTable& draws, FarTail& tail) {
  const ChainShape shape = draws.shape();
  const std::vector<double> column = draws.Gather(draws.statistics + tail.parameter);
  for (size_t row = 0; row < column.size(); ++row) {
    if (!tail.Holds(column[row])) continue;
    tail.share += 1.0 / column.size();
    if (row % shape.per_chain() < shape.walkers || !tail.Holds(column[row - shape.walkers]))
      ++tail.entries;
  }
}

}  // namespace

bool FarTail::Misjudged(double probability, size_t draws) const {
  const double expected = probability * draws;
  return entries < std::min(kEnoughEntries, std::round(kLeastEntryRate * expected)) ||
         share * draws > std::max(kMostShareFactor * expected, kEnoughEntries) ||
         expected > kMostShareFactor * std::max(share * draws, kEnoughEntries);
}

// An edge must be far both in the user's parameter and in the sampler's coordinate. A tail that is
// long only in the first is easy to sample, and one that is long only in the second is pressed
// against a bound, where it changes no figure.
std::vector<FarTail> FindFarTails(const Posterior& posterior, const DrawTable& draws,
                                  const v1::FitSummary& summary) {
  const Parameters& parameters = posterior.model().parameters();
  std::vector<FarTail> tails;
  std::vector<double> medians(posterior.size()), quantiles(posterior.size());
  for (const double sign : {-1, 1}) {
    for (size_t i = 0; i < medians.size(); ++i) {
      const v1::ParameterSummary& entry = summary.parameters(i);
      medians[i] = entry.median();
      quantiles[i] = sign < 0 ? entry.q05() : entry.q95();
    }
    std::vector<double> edges = posterior.Unconstrained(medians);
    std::ranges::transform(edges, posterior.Unconstrained(quantiles), edges.begin(), FarBeyond);
    edges = posterior.Constrained(edges);
    for (size_t i = 0; i < medians.size(); ++i) {
      const double edge =
          sign * std::max(sign * edges[i], sign * FarBeyond(medians[i], quantiles[i]));
      if (parameters.is_periodic(i) || !(parameters.min(i) < edge && edge < parameters.max(i)))
        continue;
      tails.push_back({i, sign, edge});
      CountVisits(draws, tails.back());
    }
  }
  return tails;
}

ThinTails FindThinTails(const Posterior& posterior, const LogDensity& density,
                        const DrawTable& draws, const v1::FitSummary& summary,
                        const Component& bulk, const Execution& execution) {
  // A normal peaks half its size above its typical draw.
  const double lowest = Median(draws.Statistic("lp__")) + posterior.size() / 2.0 - kDeepestRidge;

  const std::vector<FarTail> tails = FindFarTails(posterior, draws, summary);
  std::vector<std::vector<Component>> ridges(tails.size());
  execution.For(tails.size(), [&](size_t k) {
    const size_t i = tails[k].parameter;
    std::vector<double> point = posterior.Constrained(bulk.centre);
    point[i] = tails[k].edge;
    ridges[k] = FollowRidge(density, bulk, i, posterior.Unconstrained(point)[i], lowest, execution);
  });

  ThinTails thin;
  for (size_t k = 0; k < tails.size(); ++k) {
    const auto narrow = [&](const Component& component) {
      return Narrowing(component.metric, bulk.metric) > kLeastNarrowing;
    };
    if (std::ranges::none_of(ridges[k], narrow)) continue;
    thin.tails.push_back(tails[k]);
    if (thin.components.size() + ridges[k].size() <= kMostRidgeComponents)
      std::ranges::move(ridges[k], std::back_inserter(thin.components));
  }

  return thin;
}

}  // namespace steelyard
