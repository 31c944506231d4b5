#include "core/analysis/search/initial_point.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"

namespace steelyard {
namespace {

constexpr int kDrawsCompared = 8;
constexpr int kMostInitialDraws = 400;
// `require` may leave a small part of the prior, and a draw outside it costs next to nothing.
constexpr int kMostRedraws = 2000;

// Every fourth draw, and any parameter without a proper prior, lies about the origin of the
// unconstrained space instead, since a very wide prior says nothing of scale. Later attempts
// reach further.
std::vector<double> DrawPosition(const Posterior& posterior, bool use_starts, int attempt,
                                 Random& random) {
  const Model& model = posterior.model();
  const Parameters& parameters = model.parameters();
  std::vector<double> cube(parameters.size());
  std::vector<double> point(parameters.size());
  const double margin = attempt < kDrawsCompared ? 0.02 : 0;
  for (double& share : cube) share = std::lerp(margin, 1 - margin, random.Uniform());
  parameters.FromUnitCube(cube, point);
  const auto started = [&](size_t i) {
    return use_starts && model.info().parameters(i).has_start();
  };
  for (size_t i = 0; i < point.size(); ++i) {
    if (started(i)) point[i] = model.info().parameters(i).start();
  }
  std::vector<double> position = posterior.Unconstrained(point);

  for (size_t i = 0; i < position.size(); ++i) {
    if (started(i)) {
      // A start on a bound moves far enough inside it for the gradient to show the way.
      if (point[i] == parameters.min(i) || point[i] == parameters.max(i))
        position[i] = std::copysign(7.0, position[i] + posterior.offset(i)) - posterior.offset(i);
    } else if (!std::isfinite(position[i]) || attempt % 4 == 3) {
      const bool bounded = parameters.is_bounded(i);
      const double widening = std::min(16.0, 1 + attempt / 16.0) * random.Uniform();
      const double reach = attempt < kDrawsCompared ? 2 : bounded ? widening : std::exp(widening);
      position[i] = reach * (2 * cube[i] - 1);
    }
  }
  return position;
}

std::string Blame(const Posterior& posterior, std::span<const double> position) {
  const Model& model = posterior.model();
  const std::vector<double> point = posterior.Constrained(position);
  const std::string place = Cat("At ", DescribePoint(model, point), ": ");
  if (posterior.Excludes(position)) return place + "a condition of `require` fails";
  if (!std::isfinite(model.parameters().LogPrior(point, {}))) return place + "the prior vanishes";
  if (std::isfinite(model.LogLikelihood(point, {}))) {
    return place + "the gradient is not finite (look for a root, a log or a power of 0)";
  }
  return place + model.Explain(point);
}

}  // namespace

size_t CountStarts(const Model& model) {
  return std::ranges::count_if(model.info().parameters(), &v1::ParameterInfo::has_start);
}

std::string DescribePoint(const Model& model, std::span<const double> point) {
  constexpr size_t kShown = 8;
  std::vector<std::string> parts;
  for (size_t i = 0; i < std::min(kShown, point.size()); ++i) {
    parts.push_back(Cat(model.info().parameters(i).name(), " = ", point[i]));
  }
  return Cat(absl::StrJoin(parts, ", "), point.size() > kShown ? ", ..." : "");
}

std::vector<double> DrawFromPrior(const Posterior& posterior, Random& random) {
  // Without a proper prior, most draws lie within a few units, and some a thousand away.
  constexpr double kMostLogReach = 7;
  std::vector<double> cube(posterior.size()), point(posterior.size());
  for (double& share : cube) share = random.Uniform();
  const Parameters& parameters = posterior.model().parameters();
  parameters.FromUnitCube(cube, point);
  std::vector<double> position = posterior.Unconstrained(point);
  for (size_t i = 0; i < position.size(); ++i) {
    if (std::isfinite(position[i])) continue;
    const double log_reach = kMostLogReach * random.Uniform();
    position[i] = (parameters.is_bounded(i) ? log_reach : std::exp(log_reach)) * (2 * cube[i] - 1);
  }
  return position;
}

Metric InitialScales(const Posterior& posterior, std::span<const double> position) {
  constexpr double kUsualSizes = 1e3;
  const Model& model = posterior.model();
  std::vector<double> scales(position.size(), 1.0);
  for (size_t i = 0; i < scales.size(); ++i) {
    // A `start` says what size its parameter is.
    const bool told = model.info().parameters(i).has_start() && !model.parameters().is_bounded(i);
    const double size = std::abs(position[i]);
    if (size > 0 && (told || size > kUsualSizes || size < 1 / kUsualSizes)) scales[i] = size;
  }
  return {scales.size(), std::move(scales)};
}

absl::StatusOr<Point> InitialPoint(const Posterior& posterior, bool use_starts, Random& random,
                                   const Execution& execution) {
  const Model& model = posterior.model();
  const bool given = use_starts && CountStarts(model) == posterior.size();
  const int attempts = given ? 1 : kMostInitialDraws;
  std::vector<double> first;
  Point best;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    Point point{.position = DrawPosition(posterior, use_starts, attempt, random)};
    for (int redraw = 0; !given && redraw < kMostRedraws && posterior.Excludes(point.position);
         ++redraw) {
      point.position = DrawPosition(posterior, use_starts, attempt, random);
    }
    if (attempt == 0) first = point.position;
    point.log_density = posterior.Evaluate(point.position, {}, execution);
    if (point.log_density > best.log_density) best = std::move(point);
    const bool choose = best.possible() && (given || attempt + 1 >= kDrawsCompared);
    if (choose) best.Evaluate(posterior, execution);
    RETURN_IF_ERROR(execution.status());
    if (choose && best.possible()) return best;
  }
  if (given)
    return BadInput("the posterior vanishes at the `start` values. ", Blame(posterior, first));
  return BadInput("no starting point: the posterior vanishes at all of ", attempts,
                  " draws from the prior. Mend the cause, or give the parameters a `start`. ",
                  Blame(posterior, first));
}

}  // namespace steelyard
