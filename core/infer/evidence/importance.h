// Importance sampling: independent draws from a mixture, each weighted by the density over the
// mixture's. The mean weight is the density's integral, and the weights show where a mixture that
// was fitted to a chain has too little probability.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/infer/evidence/mixture.h"

namespace steelyard {

// What a set of weights says of the integral.
struct Integral {
  double log_value = -kInfinity;
  // One standard error of `log_value`.
  double error = kInfinity;
  size_t draws = 0;
  // (sum w)^2 / sum w^2.
  double effective_draws = 0;
  // The weights' variance is finite below 0.5, and can still be estimated below 0.7.
  double pareto_shape = kInfinity;

  double efficiency() const { return effective_draws / draws; }
  // Whether `error` can be believed.
  bool reliable() const;
};

Integral Integrate(std::span<const double> log_weights);

struct ImportanceSample {
  std::vector<Point> points = {};
  std::vector<double> log_weights = {};
  // They sum to 1, unless the density vanished at every point.
  std::vector<double> weights = {};
  Integral integral = {};
};

// Every sample that it gives is independent of those before.
class ImportanceSampler {
 public:
  // `stream` keeps apart samplers of one seed. The density must outlive it.
  ImportanceSampler(const LogDensity& density, uint64_t seed, uint64_t stream,
                    const Execution& execution)
      : density_(density), seed_(seed), stream_(stream), execution_(execution) {}

  ImportanceSample Sample(const Mixture& proposal, size_t count);

  // A better proposal than the one that gave `sample`. It is refitted to the weighted points, and
  // gains components at the heaviest, shaped by the curvature there (Fasiolo et al. 2018).
  // Repeated, that follows a curved tail outwards.
  Mixture Improve(const Mixture& proposal, const ImportanceSample& sample) const;

  uint64_t drawn() const { return drawn_; }

 private:
  const LogDensity& density_;
  const uint64_t seed_;
  const uint64_t stream_;
  const Execution& execution_;
  uint64_t drawn_ = 0;
};

// Moves weight towards the light components, whose probability is the least well measured.
Mixture Flattened(const Mixture& mixture);

}  // namespace steelyard
