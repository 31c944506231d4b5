#include "core/infer/modes/jumps.h"

#include <cmath>
#include <utility>

namespace steelyard {

double Jumps::Move(const LogDensity& density, Random& random, const Execution& execution,
                   Point& point) const {
  if (count == 0) return 0;
  std::vector<Point> offers(count);
  for (Point& offer : offers) offer.position = proposal.Draw(random);
  density.EvaluateTogether(offers, execution);
  double accepted = 0;
  double log_weight = point.log_density - proposal.LogDensity(point.position);
  for (Point& offer : offers) {
    if (!offer.possible()) continue;
    const double offered = offer.log_density - proposal.LogDensity(offer.position);
    if (!(std::log(random.Uniform()) < offered - log_weight)) continue;
    point = std::move(offer);
    log_weight = offered;
    ++accepted;
  }
  return accepted / count;
}

Transition ModalNuts::Move(Nuts& nuts, Random& random, const Execution& execution,
                           Point& point) const {
  std::vector<double> shares(regions.count());
  regions.LogDensity(point.position, shares);
  const size_t mode = DrawIndex(shares, random);
  const double share_at_start = shares[mode];
  Point end = point;
  const Transition transition =
      nuts.Move(tunings[mode].metric, tunings[mode].step_size, random, execution, end);
  regions.LogDensity(end.position, shares);
  if (random.Uniform() * share_at_start < shares[mode]) point = std::move(end);
  return transition;
}

}  // namespace steelyard
