#include "core/infer/stand_in/prefetcher.h"

#include <algorithm>
#include <utility>

namespace steelyard {

const Point* Prefetcher::Find(std::span<const double> position, bool with_gradient) const {
  const auto found = std::ranges::find_if(points_, [&](const Point& point) {
    return point.gradient.empty() != with_gradient && std::ranges::equal(point.position, position);
  });
  return found == points_.end() ? nullptr : &*found;
}

double Prefetcher::Evaluate(std::span<const double> position, std::span<double> gradient,
                            const Execution& execution) const {
  const Point* const known = Find(position, !gradient.empty());
  if (known == nullptr) return density_.Evaluate(position, gradient, execution);
  std::ranges::copy(known->gradient, gradient.begin());
  return known->log_density;
}

void Prefetcher::Prefetch(std::vector<Point> points, const Execution& execution) {
  points_ = std::move(points);
  density_.EvaluateTogether(points_, execution);
  if (execution.stopped()) points_.clear();
}

}  // namespace steelyard
